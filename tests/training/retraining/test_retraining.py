"""Learning from live events, and deciding whether the result goes live."""

import asyncio
import time
from types import SimpleNamespace

import duckdb
import numpy as np
import pytest

import shop
from endcap.errors import StoreError
from endcap.events.changes import Changes
from endcap.manifest import Gain, Manifest
from endcap.release.repository import LocalRepository
from endcap.stores import open_store
from endcap_training.jobs import train
from endcap_training.reading import ReadOptions, read_dataset
from endcap_training.retraining.previous_data import released_dataset
from endcap_training.retraining.promotion import rejection_reason
from harness import endcap, serving, write_csv

EVENTS = len(shop.events())


def manifest(data_dir, release):
    return Manifest.read(LocalRepository(data_dir).folder(release))


def in_store(data_dir, store_url, actor):
    """The number of events in the log, and in one history."""

    async def count():
        store = open_store(store_url, data_dir)
        try:
            return len(await store.scan({})), len((await store.read([actor]))[1][0])
        finally:
            await store.close()

    return asyncio.run(count())


def test_a_retraining_learns_a_new_trend_from_live_events(client, data_dir, store_url):
    pair = ["tent", "lantern"]
    client.change(*({"item_id": item, "available": True} for item in pair))
    client.record(*({"user_id": f"fan{n}", "item_id": item} for n in range(200) for item in pair))
    assert "lantern" not in client.items("/recommend/stranger")
    client.await_release(shop.retrained(data_dir, store_url, models=["lightgcn"]))
    assert set(client.items("/recommend/stranger", k=2)) == set(client.items("/trending", k=2)) == set(pair)
    assert client.items("/next-item", item_id="tent", k=1) == ["lantern"]
    assert client.items("/recommend/coffee3", k=1, filter="aisle = 'coffee'", fields="price")


def test_each_event_counts_once_wherever_it_has_been(client, data_dir, store_url):
    filed = shop.events()[0]
    client.record(filed, {"session_id": "s", "item_id": "music-1"}, {"session_id": "guest", "item_id": "music-1"})
    login = {"session_id": "s", "user_id": "new", "item_id": "music-2", "event_id": "e"}
    client.record(login)
    export = write_csv(
        data_dir / "export.csv",
        [*shop.events(), {"user_id": "new", "item_id": "music-2", "event_id": "e", "timestamp": int(time.time())}],
    )
    for files in ([data_dir / "events.csv"], [], [export], []):
        release = shop.retrained(data_dir, store_url, files)
        client.await_release(release)
        assert manifest(data_dir, release).summary["events"] == EVENTS + 3
        assert sorted(event["item_id"] for event in client.ok("GET", "/users/new")["events"]) == ["music-1", "music-2"]
        assert len(client.ok("GET", f"/users/{filed['user_id']}")["events"]) == 19
        client.record(login)


@pytest.mark.parametrize("store_url", [""])
def test_serving_and_training_both_count_events_that_differ_in_their_id_alone(client, data_dir, store_url):
    event = {"user_id": "twice", "item_id": "music-1", "timestamp": shop.START}
    for count, event_id in enumerate("ab", 1):
        client.record(event | {"event_id": event_id})
        assert len(client.ok("GET", "/users/twice")["events"]) == count
        release = shop.retrained(data_dir, store_url)
        client.await_release(release)
        assert manifest(data_dir, release).summary["events"] == EVENTS + count


def test_the_store_lets_go_of_what_the_archive_and_every_release_have(client, data_dir, store_url):
    client.record({"user_id": "new", "item_id": "music-1", "request_id": "r"})
    shop.retrained(data_dir, store_url)
    assert in_store(data_dir, store_url, "unew") == (0, 1)
    assert duckdb.sql(f"SELECT user_id, item_id, request_id FROM '{data_dir}/archive/*.parquet'").fetchall() == [
        ("new", "music-1", "r")
    ]
    LocalRepository(data_dir).prune(1)
    client.await_release(shop.retrained(data_dir, store_url))
    assert in_store(data_dir, store_url, "unew") == (0, 0)
    assert "music-1" not in client.items("/recommend/new", k=500)


def test_erasure_reaches_the_archive_and_sessions_that_the_store_has_forgotten(data_dir, store_url):
    with serving(data_dir, "--store", store_url, "--session-life", "0.01s") as client:
        client.record(
            {"user_id": "new", "session_id": "s", "item_id": "music-1"}, {"session_id": "s", "item_id": "music-2"}
        )
        client.record({"user_id": "other", "item_id": "music-3"})
        shop.retrained(data_dir, store_url)
        LocalRepository(data_dir).prune(1)
        shop.retrained(data_dir, store_url)
        client.ok("DELETE", "/users/new")
    assert manifest(data_dir, shop.retrained(data_dir, store_url)).summary["events"] == EVENTS + 1
    assert duckdb.sql(f"SELECT user_id FROM '{data_dir}/archive/*.parquet'").fetchall() == [("other",)]


def test_a_release_holds_all_of_its_data(tmp_path):
    rows = [
        {"user_id": "u", "item_id": "a", "timestamp": shop.START, "rating": 2, "event_id": "e", "event_type": "rating"},
        {
            "user_id": "u",
            "item_id": "b",
            "timestamp": shop.START + 1,
            "rating": 5,
            "order_id": "o",
            "event_type": "purchase",
        },
        {"session_id": "s", "item_id": "b", "timestamp": shop.START + 2, "event_type": "view"},
        {"order_id": "p", "item_id": "a", "timestamp": shop.START + 3, "event_type": "purchase"},
    ]
    shop.trained(
        tmp_path, rows, [{"item_id": "a", "tags": "x|y", "price": 2}, {"item_id": "c", "title": "C"}], ["popular"]
    )
    read = read_dataset([tmp_path / "events.csv"], tmp_path / "items.csv")
    released = released_dataset(LocalRepository(tmp_path))
    np.testing.assert_equal(released.order_keys, read.order_keys)
    np.testing.assert_equal(vars(released.events), vars(read.events))
    assert released.attributes == read.attributes | {"available": [True] * 3}
    assert (released.user_ids, released.session_ids, released.item_ids, released.actors) == (
        ["u"],
        ["s"],
        ["a", "b", "c"],
        3,
    )


def test_a_new_catalogue_alone_keeps_the_events(data_dir):
    unchanged = [item for item in shop.items() if item["item_id"] not in ("hit-0", "hit-1")]
    items = [*unchanged, {"item_id": "a", "price": 1}, {"item_id": "hit-0", "price": 2}]
    shop.retrained(data_dir, None, items=write_csv(data_dir / "new.csv", items))
    dataset = released_dataset(LocalRepository(data_dir))
    prices = dict(zip(dataset.item_ids, dataset.attributes["price"], strict=True))
    assert (prices["a"], prices["hit-0"], prices["hit-1"]) == (1, 2, 100)
    assert sorted(dataset.item_ids[item] for item in dataset.events.item) == sorted(
        row["item_id"] for row in shop.events()
    )


def test_a_release_that_is_no_better_than_bestsellers_is_held_back(data_dir, monkeypatch):
    good = LocalRepository(data_dir).current()
    build = train.build_release

    def built_badly(*arguments):
        worse = {"popular": Gain(baseline=0.2, mean=-0.1, margin=0.01)}
        return build(*arguments).model_copy(update={"gains": {"recommend": worse, "next_item": worse}})

    monkeypatch.setattr(train, "build_release", built_badly)
    bad = shop.retrained(data_dir, None, models=["lightgcn"], force=False)
    assert LocalRepository(data_dir).current() == good
    assert "no better than bestsellers" in endcap("releases", "--dir", data_dir).stdout
    assert shop.retrained(data_dir, None, models=["lightgcn"], force=True) == LocalRepository(data_dir).current() != bad
    assert LocalRepository(data_dir).rollback() == good


def test_a_release_that_is_clearly_worse_on_the_newest_events_is_held_back(client, data_dir, store_url, monkeypatch):
    build = train.build_release
    steps = iter(range(shop.WALK, shop.SHELF))

    def built_while_people_shop(*arguments):
        step = next(steps)
        client.record(
            *(
                {"user_id": f"{aisle}{n}", "item_id": shop.walk(aisle, n, step + 1)[-1]}
                for aisle in shop.AISLES
                for n in range(shop.CUSTOMERS)
            )
        )
        return build(*arguments)

    good = LocalRepository(data_dir).current()
    monkeypatch.setattr(train, "build_release", built_while_people_shop)
    worse = shop.retrained(data_dir, store_url, models=["popular"], force=False)
    assert "clearly below" in manifest(data_dir, worse).held_back
    assert LocalRepository(data_dir).current() == good
    shop.retrained(data_dir, store_url, models=["popular"], force=True)
    assert shop.retrained(data_dir, store_url, models=["lightgcn"], force=False) == LocalRepository(data_dir).current()


def test_a_truncated_export_is_held_back_with_the_figures(data_dir):
    good = LocalRepository(data_dir).current()
    first_tenth = write_csv(data_dir / "cut.csv", shop.events()[: EVENTS // 10])
    bad = shop.retrained(data_dir, None, [first_tenth], data_dir / "items.csv", force=False)
    assert "24 users against 240, 456 events against 4,560" in manifest(data_dir, bad).held_back
    assert LocalRepository(data_dir).current() == good


@pytest.mark.parametrize(
    ("new_gain", "current_gain", "is_held_back"), [(-0.1, 0.1, True), (-0.005, 0.1, False), (-0.1, -0.1, False)]
)
def test_a_release_clearly_worse_than_buy_again_is_held_back_if_the_current_one_is_better(
    shop_release, new_gain, current_gain, is_held_back
):
    def release(gain):
        gains = {"next_item": {"repeat": Gain(baseline=0.3, mean=gain, margin=0.01)}}
        trained = manifest(shop_release, LocalRepository(shop_release).current())
        return SimpleNamespace(manifest=trained.model_copy(update={"gains": gains}))

    reason = rejection_reason(release(new_gain), release(current_gain), [], Changes())
    assert bool(reason) == is_held_back
    assert not reason or "0.2000, clearly below buy-again's 0.3000" in reason


def retrain_until_evicted(client, data_dir, *files):
    """Retrain until only the release holds the events."""
    for _ in range(2):
        release = shop.retrained(data_dir, None, files)
        LocalRepository(data_dir).prune(1)
    client.await_release(release)


def exported(client, user):
    return [event["item_id"] for event in client.ok("GET", f"/users/{user}")["events"]]


def test_events_stay_their_users_through_a_late_login_and_a_shared_event_id(data_dir):
    with serving(data_dir) as client:
        client.record({"session_id": "s", "item_id": "music-1"})
        client.record(*({"user_id": user, "item_id": "music-3", "event_id": "1"} for user in ("ann", "bob")))
        retrain_until_evicted(client, data_dir)
        client.record({"session_id": "s", "user_id": "ann", "item_id": "music-2"})
        retrain_until_evicted(client, data_dir)
        assert (exported(client, "ann"), exported(client, "bob")) == (["music-1", "music-3", "music-2"], ["music-3"])
    assert manifest(data_dir, LocalRepository(data_dir).current()).summary["events"] == EVENTS + 4


def test_erasure_takes_events_dated_ahead_and_every_linked_session_but_no_other(data_dir):
    ahead = time.time() + 7200
    year = time.time() + 365 * 86400
    rows = [
        {"user_id": "gone", "session_id": "filed", "item_id": "music-1", "timestamp": shop.START},
        {"session_id": "filed", "item_id": "music-2", "timestamp": shop.START + 1},
        {"user_id": "gone", "item_id": "music-3", "timestamp": int(year)},
    ]
    export = write_csv(data_dir / "export.csv", shop.events() + rows)
    with serving(data_dir) as client:
        client.record({"user_id": "gone", "session_id": "live", "item_id": "music-4", "timestamp": ahead})
        client.record({"user_id": "stays", "session_id": "other", "item_id": "music-5", "timestamp": 0})
        retrain_until_evicted(client, data_dir, export)
        client.ok("DELETE", "/users/gone")
        assert client.ok("GET", "/recommend/gone", session_id="live", model="repeat")["items"][0]["source"] == "popular"
        for files in ([], [export]):
            retrain_until_evicted(client, data_dir, *files)
            assert exported(client, "gone") == []
            assert manifest(data_dir, LocalRepository(data_dir).current()).summary["events"] == EVENTS + 1
        assert client.items("/recommend", session_id="other", model="repeat", k=1) == ["music-5"]


@pytest.mark.parametrize("timed", [True, False])
def test_a_live_trend_survives_a_retraining_above_the_old_bestsellers(tmp_path, timed):
    rows = [row if timed else {"user_id": row["user_id"], "item_id": row["item_id"]} for row in shop.events()]
    with serving(shop.trained(tmp_path, rows, models=["popular"])) as client:
        client.record(*({"user_id": f"fan{n}", "item_id": "music-1"} for n in range(30)))
        retrain_until_evicted(client, tmp_path)
        first, *rest = client.items("/trending", k=6)
        assert (first, set(rest)) == ("music-1", set(shop.HITS))
        assert client.ok("GET", "/users/fan0")["events"][0]["timestamp"] == pytest.approx(time.time(), abs=3600)


def test_the_rating_scale_is_taken_from_live_events_too(tmp_path):
    with serving(shop.trained(tmp_path, items=shop.items(), models=["popular"])) as client:
        client.record(*({"user_id": f"u{n}", "item_id": "music-1", "rating": 1} for n in range(20)))
        client.record(*({"user_id": f"u{n}", "item_id": "music-2", "rating": 5} for n in range(10)))
        retrain_until_evicted(client, tmp_path)
        assert client.items("/recommend/stranger", k=1) == ["music-2"]
    dataset, _ = train.read_inputs(LocalRepository(tmp_path), [], None, None, ReadOptions(liked_from=1))
    assert (dataset.liked_from, dataset.events.weight.all()) == (1, True)


def test_a_new_catalogue_may_change_an_attributes_type(tmp_path):
    shop.trained(tmp_path, items=[{"item_id": size, "size": size} for size in ("1", "2", "XL")], models=["popular"])
    shop.retrained(tmp_path, None, items=write_csv(tmp_path / "new.csv", [{"item_id": "1", "size": 5}]))
    assert released_dataset(LocalRepository(tmp_path)).attributes["size"] == [5, 2, None]


def test_a_damaged_archive_is_named(data_dir):
    (data_dir / "archive").mkdir(exist_ok=True)
    (data_dir / "archive/1.parquet").write_text("not what it was")
    with pytest.raises(StoreError, match=r"archive/1\.parquet"):
        shop.retrained(data_dir, None)
