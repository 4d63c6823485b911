"""Which folder may take events out of a store, and what other data inherits from a demo."""

import shutil

import redis

import shop
from endcap.events.changes import Change
from endcap.release.repository import LocalRepository
from harness import write_csv


def views(count, name="fan"):
    return [{"user_id": f"{name}{n}", "item_id": "i4"} for n in range(count)]


def test_a_copy_of_the_folder_takes_nothing_from_production(tiny, redis_url, start_worker, retrain, tmp_path, caplog):
    production = start_worker(tiny, redis_url)
    production.record(*views(1000))
    copy = shutil.copytree(tiny, tmp_path / "copy")
    for _ in range(2):
        assert retrain(copy, redis_url).summary["events"] == 1015
        LocalRepository(copy).prune(1)
    assert "--own-store" in caplog.text
    assert (production.logged(), len(production.export("fan0"))) == (1000, 1)

    start_worker(copy, redis_url).trending()  # a trial that is served, and takes no events
    moved = tiny.rename(tmp_path / "mounted-elsewhere")
    assert retrain(moved, redis_url).summary["events"] == 1015
    assert production.logged() == 0


def test_once_two_folders_have_taken_events_only_the_named_one_trims(tiny, redis_url, start_worker, retrain, tmp_path):
    trial = shutil.copytree(tiny, tmp_path / "trial")
    on_trial = start_worker(trial, redis_url)
    on_trial.record(*views(1, "tester"))
    retrain(trial, redis_url)
    production = start_worker(tiny, redis_url)
    production.record(*views(100))
    for folder in (trial, tiny):
        retrain(folder, redis_url)
        assert production.logged() == 100

    assert retrain(tiny, redis_url, own_store=True).summary["events"] == 115
    assert production.logged() == 0
    on_trial.record(*views(1, "tester"))
    retrain(trial, redis_url)
    assert production.logged() == 1
    retrain(tiny, redis_url)
    assert production.logged() == 0


def test_an_erasure_that_was_only_tried_in_a_copy_stays_there(tiny, redis_url, start_worker, retrain, tmp_path):
    production = start_worker(tiny, redis_url)
    production.record({"user_id": "ann", "session_id": "s", "item_id": "i1"}, {"session_id": "s", "item_id": "i2"})
    copy = shutil.copytree(tiny, tmp_path / "copy")
    on_copy = start_worker(copy)
    on_copy.run(on_copy.recommender.erase("ann"))
    retrain(copy)
    assert retrain(copy, redis_url).summary["events"] == 15
    assert len(production.export("ann")) == production.logged() == 2


def test_naming_a_demos_folder_as_the_owner_clears_no_other_store(tiny, redis_url, start_worker, retrain, tmp_path):
    start_worker(tiny, redis_url).record(*views(3))
    demo = tmp_path / "demo"
    retrain(demo, "", write_csv(tmp_path / "demo.csv", [{"user_id": "u", "item_id": "milk"}]), demo=True)
    retrain(demo, redis_url, tiny / "events.csv", own_store=True)
    assert retrain(demo, redis_url).summary["events"] == 18


def test_a_store_that_format_1_served_has_no_owner_until_one_is_named(tiny, redis_url, start_worker, retrain):
    with redis.from_url(redis_url) as admin:
        admin.set("endcap:kept:served", "a lineage")
    worker = start_worker(tiny, redis_url)
    worker.record(*views(3))
    retrain(tiny, redis_url)
    assert worker.logged() == 3
    retrain(tiny, redis_url, own_store=True)
    assert worker.logged() == 0


def test_a_copy_that_shares_a_linked_sqlite_file_takes_nothing(tiny, start_worker, retrain, tmp_path):
    (tiny / "store.sqlite").rename(tmp_path / "elsewhere.sqlite")
    (tiny / "store.sqlite").symlink_to(tmp_path / "elsewhere.sqlite")
    production = start_worker(tiny)
    production.record(*views(5))
    retrain(shutil.copytree(tiny, tmp_path / "copy", symlinks=True))
    assert retrain(tiny).summary["events"] == 20
    assert production.logged() == 0


def test_other_data_inherits_nothing_of_a_demo_and_keeps_its_own_events(store_url, start_worker, retrain, tmp_path):
    weekly = [
        {"user_id": f"u{n}", "item_id": f"milk{n % 3}", "timestamp": shop.START + week * 604800}
        for n in range(20)
        for week in range(5)
    ]
    assert retrain(tmp_path, store_url, write_csv(tmp_path / "demo.csv", weekly), demo=True).seen == "allow"
    worker = start_worker(tmp_path, store_url)
    worker.record({"user_id": "u1", "item_id": "milk2"}, *({"user_id": "u2", "item_id": f"book{n}"} for n in range(4)))
    worker.run(worker.store.change([Change("milk1", "price", 3), Change("book0", "available", False)]))
    again = retrain(tmp_path, store_url)
    assert (again.demo, again.summary["events"]) == (True, 105)
    worker.record({"user_id": "u1", "session_id": "s", "item_id": "milk0"})
    worker.trending()

    books = [{"user_id": "u3", "item_id": f"book{n}", "timestamp": shop.START + n} for n in range(3)]
    for files in ([write_csv(tmp_path / "own.csv", books)], []):
        own = retrain(tmp_path, store_url, *files, force=False)
        assert (own.held_back, own.demo, own.seen) == (None, False, "hide")
        assert (own.summary["events"], own.summary["items"]) == (7, 4)
    assert not any(each.demo for each in LocalRepository(tmp_path).releases())
    for each in (worker, start_worker(tmp_path, store_url)):
        assert set(each.trending()) == {"book1", "book2", "book3"}
        assert each.recommender.release.catalogue.find("milk1") < 0
        assert each.export("u1") == []
