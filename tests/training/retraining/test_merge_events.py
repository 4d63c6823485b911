"""An event is its person, its id or order, its item and its type, in serving and in training alike."""

from collections import Counter

import pytest

import shop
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
