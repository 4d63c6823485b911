"""`endcap train`, from files to a release."""

import json
import os
import random

import pytest

import shop
from endcap.manifest import Manifest
from endcap.release.repository import LocalRepository
from endcap_training.jobs.train import read_inputs
from endcap_training.reading import ReadOptions
from harness import endcap, write_csv


def current(data_dir):
    return Manifest.read(LocalRepository(data_dir).folder(LocalRepository(data_dir).current()))


def test_a_log_shuffled_across_three_files_gives_the_same_release(shop_release, tmp_path):
    rows = random.Random(0).sample(shop.events(), len(shop.events()))
    files = [write_csv(tmp_path / f"{part}.csv", rows[part::3]) for part in range(3)]
    done = endcap(
        "train",
        *files,
        "--items",
        shop_release / "items.csv",
        "--dir",
        tmp_path,
        "--models",
        "auto,lightgcn,sasrec",
        "--json",
    )
    shuffled, ordered = current(tmp_path), current(shop_release)
    assert json.loads(done.stdout)["id"] == shuffled.id
    for name in ("lightgcn", "sasrec"):
        assert shuffled.sources[name].scores == ordered.sources[name].scores
    assert {"history/events.npy", "sources/sasrec/items.npy", "sources/lightgcn/items.npy"} <= {
        name for name, checksum in shuffled.checksums.items() if ordered.checksums.get(name) == checksum
    }


def test_the_first_log_settles_whether_seen_items_come_back(tmp_path):
    weekly = [
        {"user_id": f"u{n}", "item_id": f"milk{n % 3}", "timestamp": shop.START + week * 604800}
        for n in range(20)
        for week in range(5)
    ]
    assert current(shop.trained(tmp_path, items=shop.items(), models=["popular"])).seen == "hide"
    assert current(shop.trained(tmp_path, weekly, models=["popular"])).seen == "allow"
    assert current(shop.trained(tmp_path, shop.events(), models=["popular"])).seen == "allow"
    assert current(shop.trained(tmp_path, shop.events(), models=["popular"], seen="hide")).seen == "hide"


def test_mistakes_get_one_message_and_leave_no_release(tmp_path):
    events = write_csv(tmp_path / "events.csv", [{"user_id": "u", "item_id": item} for item in "ab"])
    for arguments, message in [
        (["--models", "sasrec"], "needs a timestamp or a position"),
        (["--models", "bert"], "no model 'bert'"),
    ]:
        done = endcap("train", events, "--dir", tmp_path, *arguments, check=False)
        assert (done.returncode, message in done.stderr) == (1, True)
    assert "endcap train" in endcap("serve", "--dir", tmp_path, check=False).stderr
    assert not list(tmp_path.glob("releases/*"))


@pytest.mark.parametrize("given", ["catalogue/items.csv", "catalogue", "catalogue/item*.csv"])
def test_a_catalogue_is_as_new_as_its_file_however_it_is_named(given, tmp_path):
    (tmp_path / "catalogue").mkdir()
    items = write_csv(tmp_path / "catalogue/items.csv", [{"item_id": "a", "price": 1}])
    os.utime(items, (shop.START, shop.START))
    _, saved_at = read_inputs(LocalRepository(tmp_path / "shop"), [], tmp_path / given, None, ReadOptions())
    assert saved_at == shop.START
