"""An event is its person, its id or order, its item and its type, in serving and in training alike."""

from collections import Counter

import pytest

import shop
from endcap.release.repository import LocalRepository
from endcap_training.retraining.previous_data import released_dataset
from harness import write_csv

SOON = shop.START + 1000


def counted(events):
    return Counter((event["item_id"], event["event_type"]) for event in events)


@pytest.mark.parametrize(
    ("sent", "exported"),
    [
        ({"order_id": "o"}, {"order_id": "o"}),
        ({"event_id": "e"}, {"event_id": "e"}),
        ({"order_id": "o", "event_id": "e"}, {"order_id": "o"}),
    ],
)
def test_a_purchase_sent_live_and_exported_seconds_apart_counts_once(tiny, start_worker, retrain, sent, exported):
    def lines(when, reference, *kinds):
        return [{"user_id": "ann", "item_id": i, "event_type": t, "timestamp": when, **reference} for i, t in kinds]

    bought = [("i1", "purchase"), ("i2", "purchase")]
    worker = start_worker(tiny)
    worker.record(*lines(SOON + 3, sent, *bought, ("i3", "purchase"), ("i1", "return")))
    export = write_csv(tiny / "export.csv", lines(SOON, exported, *bought))
    right = Counter([*bought, ("i3", "purchase"), ("i1", "return")])
    for files in ([export], []):
        assert retrain(tiny, "", *files).summary["events"] == 4
        assert counted(worker.export("ann")) == right


def test_a_purchase_that_comes_live_after_its_export_counts_once_at_once(tiny, start_worker, retrain):
    line = {"user_id": "ann", "item_id": "i1", "order_id": "o"}
    retrain(tiny, "", write_csv(tiny / "export.csv", [line | {"timestamp": SOON}]))
    worker = start_worker(tiny)
    worker.record(line, line | {"order_id": "next"}, line | {"user_id": "bob"})
    assert counted(worker.export("ann")) == {("i1", "purchase"): 2}
    assert retrain(tiny).summary["events"] == 3


def test_a_guests_live_order_is_the_exports_whether_that_names_a_customer_or_not(tiny, start_worker, retrain):
    start_worker(tiny).record(*({"session_id": order, "item_id": "i1", "order_id": order} for order in "abc"))
    rows = [{"user_id": "ann", "order_id": "a"}, {"order_id": "b"}]
    export = write_csv(tiny / "export.csv", [row | {"item_id": "i1", "timestamp": SOON} for row in rows])
    assert [retrain(tiny, "", *files).summary["events"] for files in ([export], [])] == [3, 3]


def test_low_live_ratings_alone_are_not_taken_for_the_top_of_the_scale(tiny, start_worker, retrain):
    start_worker(tiny).record({"user_id": "ann", "item_id": "i1", "rating": 1})
    assert retrain(tiny).liked_from == 4


@pytest.mark.parametrize("reference", ["event_id", "order_id"])
def test_ids_that_start_again_for_each_person_merge_no_one(tiny, start_worker, retrain, reference):
    event = {"item_id": "i1", "event_type": "purchase", reference: "1"}
    start_worker(tiny).record(event | {"user_id": "ann"}, *(event | {"session_id": f"s{n}"} for n in range(20)))
    export = write_csv(tiny / "export.csv", [event | {"user_id": "bob", "timestamp": SOON}])
    assert [retrain(tiny, "", *files).summary["events"] for files in ([export], [])] == [22, 22]


def test_a_guests_order_that_the_server_also_sent_is_the_users_once(tiny, start_worker, retrain):
    worker = start_worker(tiny)
    line = {"item_id": "i1", "order_id": "o"}
    for who in ({"session_id": "s"}, {"user_id": "ann"}):
        worker.record(line | who)
        assert retrain(tiny).summary["events"] == 16
    assert retrain(tiny, "", tiny / "events.csv").summary["events"] == 16
    worker.record({"session_id": "s", "user_id": "ann", "item_id": "i2"})
    assert counted(worker.export("ann")) == {("i1", "purchase"): 1, ("i2", "event"): 1}


def test_a_like_takes_back_a_dislike_that_a_training_has_learnt(tiny, start_worker, retrain):
    worker = start_worker(tiny)
    for event_types in (["purchase", "dislike"], ["like"]):
        worker.record(*({"user_id": "ann", "item_id": "i1", "event_type": each} for each in event_types))
        retrain(tiny)
    assert released_dataset(LocalRepository(tiny)).events.weight[:3].tolist() == [3, 0, 2]


def test_the_guests_of_one_network_count_as_few_people(tiny, start_worker, retrain):
    first = LocalRepository(tiny).current()
    worker = start_worker(tiny)
    worker.record(*({"session_id": f"bot{n}", "item_id": "i4", "public": 7} for n in range(500)))
    worker.record(*({"session_id": f"visitor{n}", "item_id": "i3", "public": n} for n in range(10, 18)))
    # The release's own counts are 2 for i3, 5 for i0 and 4 for i1; the bots raise i4 from 1 to 2.
    right = pytest.approx({"i3": 1, "i0": 0.5, "i1": 0.4}, abs=0.01)
    assert worker.trending() == right
    assert retrain(tiny).summary["live_events"] == 3 + 8
    LocalRepository(tiny).use(first)
    assert worker.trending() == right
