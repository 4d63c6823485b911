"""The archive's files: checksums, compaction, erasure and format 1."""

import time

import duckdb
import pytest

from endcap.errors import StoreError
from endcap.events.event import event_key
from endcap.release.repository import LocalRepository
from endcap_training.retraining.archive import MAX_FILES, Archive
from harness import write_csv

YEAR = 365 * 86400


def archived(folder, columns="user_id"):
    return sorted(duckdb.sql(f"SELECT {columns} FROM '{folder}/archive/*.parquet'").fetchall())


def files(folder):
    return sorted(folder.glob("archive/*.parquet"))


def test_a_changed_byte_stops_the_training_before_the_store_is_trimmed(tiny, start_worker, retrain):
    worker = start_worker(tiny)
    worker.record({"user_id": "ann", "item_id": "i1"})
    retrain(tiny)
    worker.record({"user_id": "bob", "item_id": "i1"})
    (path,) = files(tiny)
    path.write_bytes(path.read_bytes().replace(b"ann", b"anm"))
    with pytest.raises(StoreError, match=f"archive/{path.name} is damaged"):
        retrain(tiny)
    assert worker.logged() == 1


def test_many_files_become_one_and_their_events_still_leave_the_histories_in_turn(tiny, start_worker, retrain):
    worker = start_worker(tiny)
    worker.record({"user_id": "first", "item_id": "i1"})
    retrain(tiny)
    LocalRepository(tiny).prune(1)
    archive = Archive(LocalRepository(tiny))
    for number in range(MAX_FILES):  # as trainings leave them that die before they trim
        worker.record({"user_id": f"later{number}", "item_id": "i1"})
        worker.run(archive.add_batch(worker.store, worker.run(worker.store.log_ends())))
    assert retrain(tiny).summary["live_events"] == MAX_FILES
    assert (len(files(tiny)), len(archived(tiny))) == (1, 1 + MAX_FILES)
    _, histories = worker.run(worker.store.read(["ufirst", "ulater0"]))
    assert list(map(len, histories)) == [0, 1]


def test_a_training_removes_what_arrived_after_an_erasure_but_happened_before(tiny, store_url, start_worker, retrain):
    worker = start_worker(tiny, store_url)
    worker.run(worker.recommender.erase("gone"))
    worker.record(*({"user_id": user, "item_id": "i1", "timestamp": 5, "event_id": "e"} for user in ("gone", "stays")))
    retrain(tiny, store_url)
    assert archived(tiny) == [("stays",)]
    assert worker.run(worker.store.read(["ugone"]))[1] == [[]]


def test_events_are_right_again_once_the_clock_is(tiny, start_worker, retrain):
    worker = start_worker(tiny)
    true_clock = time.time_ns
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: true_clock() + YEAR * 10**9)
        worker.record({"user_id": "ann", "item_id": "i1"}, {"user_id": "gone", "item_id": "i1"})
    worker.record({"user_id": "ann", "item_id": "i2"})
    now = pytest.approx(time.time(), abs=600)
    assert {event["item_id"]: event["timestamp"] for event in worker.export("ann")}["i2"] == now
    retrain(tiny)
    assert [event["timestamp"] for event in worker.export("ann")] == [now, now]
    worker.run(worker.recommender.erase("gone"))
    retrain(tiny)
    assert archived(tiny) == [("ann",), ("ann",)]


def test_format_1s_files_become_one_and_their_events_count_once_against_an_export(tiny, start_worker, retrain):
    (tiny / "archive").mkdir(exist_ok=True)
    with duckdb.connect() as db:
        for n in range(120):
            columns = f"""'{event_key(f"e{n}")}' AS key, 'i1' AS item_id, 'purchase' AS event_type, 'a{n}' AS user_id,
                NULL::TEXT AS session_id, 'e{n}' AS event_id, NULL::TEXT AS request_id, 'o{n}' AS order_id,
                1.7e9 AS timestamp, 1.7e9 AS known_by, NULL::DOUBLE AS rating, NULL::DOUBLE AS quantity"""
            db.sql(f"SELECT {columns}").write_parquet(f"{tiny}/archive/{1_700_000_000 * 10**9 + n:020}.parquet")
    worker = start_worker(tiny)
    worker.run(worker.recommender.erase("a7"))
    line = {"item_id": "i1", "event_type": "purchase", "timestamp": 1_700_000_009}
    rows = [line | {"user_id": "a0", "event_id": "e0"}, line | {"user_id": "a1", "order_id": "o1"}]
    assert retrain(tiny, "", write_csv(tiny / "export.csv", rows)).summary["events"] == 119
    assert (len(files(tiny)), len(archived(tiny))) == (1, 119)
    assert ("a7",) not in archived(tiny)
