import numpy as np
import pytest
import torch
from rich.progress import Progress
from torch.testing import assert_close

from endcap.histories import LiveHistory
from endcap.pipeline.answer import answer
from endcap.pipeline.request import Options, Query
from endcap.release.release import Release
from endcap.release.repository import LocalRepository
from endcap_models.common.head_items import TAIL_SCALE, Head
from endcap_models.registry import MODELS
from endcap_training.config import TrainConfig
from endcap_training.jobs.train import train
from logs import dataset_of, fitted, log_of, tastes

# The items 1, 2 and 4 are liked most, and the users 0 and 2 like most of them.
TOY = [[1, 0, 2, 4], [3, 4], [2, 1, 4], [1, 2, 5], [6]]


def test_a_small_log_has_no_head():
    assert Head.select(log_of(TOY), max_items=7, max_events=13) is None


def test_the_head_is_the_most_popular_items_and_the_busiest_users():
    interactions = log_of(TOY)
    part = Head.select(interactions, max_items=3, max_events=5).restrict(interactions)
    assert (part.users, part.items) == (3, 3)
    assert part.user.tolist() == [0, 0, 0, 1, 1, 1]
    assert part.item.tolist() == [0, 1, 2, 1, 0, 2]
    assert part.basket.tolist() == list(range(6))


def test_a_tail_item_gets_the_mean_of_its_neighbours_in_histories():
    head = Head.select(log_of(TOY), max_items=3, max_events=5)
    wanted = torch.tensor([[1, 1, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1], [1, 1, 0], [0, 0, 0.0]])
    wanted[[0, 3, 5]] *= TAIL_SCALE / torch.tensor([[3], [1], [2]])
    assert_close(head.expand(torch.eye(3)), wanted)
    assert_close(head.expand(torch.eye(3), slice(2, 5)), wanted[2:5])
    between = torch.tensor([[1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
    assert head.proxy_items(between)[[0, 1, 2, 3, 4, 6]].tolist() == [1, 0, 1, 2, 2, -1]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    data_dir = LocalRepository(tmp_path_factory.mktemp("home"))
    settings = {"core_items": 48, "core_events": 700, "epochs": 15}
    config = TrainConfig(list(MODELS), settings=dict.fromkeys(MODELS, settings))
    train(data_dir, dataset_of(tastes()), config, Progress(disable=True))
    return Release(data_dir.folder(data_dir.current()))


@pytest.mark.parametrize("name", MODELS)
def test_every_model_serves_the_users_and_items_outside_its_head(release, name):
    def shelves(queries):
        results = answer(release, queries, [LiveHistory()] * len(queries))
        assert {entry["source"] for result in results for entry in result.items} == {name}
        return np.array([[int(entry["item_id"]) // 20 for entry in result.items] for result in results])

    users = shelves([Query(Options(model=name), 3, f"{user:06}") for user in range(200)])
    assert np.mean(users == np.arange(200)[:, None] % 4) > 0.95
    rarest = np.argsort(release.catalogue.counts)[:20]
    guests = shelves([Query(Options(model=name), 3, item_ids=[f"{item:06}"]) for item in rarest])
    assert np.mean(guests == rarest[:, None] // 20) > 0.9


def test_an_item_first_seen_in_the_held_out_events_gets_its_neighbours_after_the_refit():
    histories = tastes(users=400)
    histories[0][-1] = 80
    result = fitted("lightgcn", dataset_of(histories, "timestamp"), core_items=79, epochs=1)
    before, after = (each.head.expand(each.items)[80] for each in (result.validation, result.final))
    rows = result.final.head.item_rows[histories[0][-3:-1]]
    assert not before.any()
    assert_close(after, TAIL_SCALE * result.final.items[rows].mean(0))
