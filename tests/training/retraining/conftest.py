"""A tiny shop, and workers in this process, for the tests that train many times."""

import shutil
from contextlib import ExitStack

import pytest

import shop
from endcap.events.event import parse_events
from endcap.live.recommender import LiveRecommender
from endcap.live.user_export import export_user
from endcap.pipeline.request import Options, Query
from endcap.private_loop import PrivateLoop
from endcap.release.repository import open_repository
from endcap.stores import open_store


class Worker:
    """What `endcap serve` does with a folder and a store, called from plain code."""

    def __init__(self, folder, store_url, loop):
        repository = open_repository(folder)
        self.run = loop.run
        self.store = open_store(store_url, repository.store_folder)
        self.recommender = LiveRecommender(repository, self.store, timeout=60)
        self.run(self.recommender.check_store())

    def record(self, *events):
        return self.run(self.recommender.record(parse_events(events)))

    def export(self, user_id):
        self.run(self.recommender.releases.follow())
        return self.run(export_user(self.recommender, user_id))["events"]

    def trending(self):
        self.run(self.recommender.releases.follow())
        (result,) = self.run(self.recommender.answer([Query(Options(task="trending"), k=3)]))
        return {entry["item_id"]: entry["score"] for entry in result.items}

    def logged(self):
        return len(self.run(self.store.scan({})))


@pytest.fixture
def start_worker():
    with PrivateLoop() as loop, ExitStack() as stack:

        def start(folder, store_url=""):
            worker = Worker(folder, store_url, loop)
            stack.callback(lambda: loop.run(worker.store.close()))
            return worker

        yield start


@pytest.fixture(scope="session")
def tiny_release(tmp_path_factory):
    rows = [
        {"user_id": f"u{user}", "item_id": f"i{item}", "timestamp": shop.START + user + item}
        for user in range(5)
        for item in range(user + 1)
    ]
    return shop.trained(tmp_path_factory.mktemp("tiny"), rows, models=["popular"])


@pytest.fixture
def tiny(tiny_release, tmp_path):
    """A folder with 15 events of the items `i0` to `i4`."""
    return shutil.copytree(tiny_release, tmp_path / "tiny")


@pytest.fixture
def retrain():
    """Trains bestsellers in a folder, and gives the manifest."""
    from endcap_training.config import TrainConfig
    from endcap_training.jobs.train import read_inputs, train
    from endcap_training.reading import ReadOptions

    def run(folder, store_url="", *events, items=None, force=True, **options):
        repository = open_repository(folder)
        dataset, saved = read_inputs(repository, events, items, None, ReadOptions())
        return train(repository, dataset, TrainConfig(models=["popular"]), None, store_url, saved, force, **options)

    return run
