"""`/trending` keeps the live events that a training has taken out of the store."""

import pytest

from endcap.release.repository import LocalRepository


def test_trending_is_the_same_after_a_rollback(tiny, store_url, start_worker, retrain):
    def fans(name, item, count, **fields):
        return [{"user_id": f"{name}{n}", "item_id": item, **fields} for n in range(count)]

    first = LocalRepository(tiny).current()
    running = start_worker(tiny, store_url)
    running.record(*fans("a", "i4", 20), *fans("a", "i4", 20), *fans("b", "i2", 4, event_type="purchase"))
    retrain(tiny, store_url)
    running.record(*fans("c", "i3", 10), *fans("d", "i1", 50, event_type="impression"))
    retrain(tiny, store_url)
    running.record(*fans("e", "i3", 5))
    assert running.logged() == 5
    LocalRepository(tiny).use(first)

    # The release's own counts are 1, 2 and 3; each fan adds 1, and each buyer 3.
    right = pytest.approx({"i4": 1, "i3": 17 / 21, "i2": 15 / 21}, abs=0.01)
    assert running.trending() == right
    assert start_worker(tiny, store_url).trending() == right


def test_a_worker_that_counted_events_does_not_count_them_again_once_they_are_archived(tiny, start_worker, retrain):
    first = LocalRepository(tiny).current()
    worker = start_worker(tiny)
    worker.record(*({"user_id": f"fan{n}", "item_id": "i4"} for n in range(10)))
    before = worker.trending()
    retrain(tiny)
    LocalRepository(tiny).use(first)
    assert worker.trending() == pytest.approx(before, abs=0.01)
