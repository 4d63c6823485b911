"""The live catalogue through trainings, rollbacks and restarts, with the workers in this process."""

import asyncio
import os
import random
import time

import pytest

import shop
from endcap.catalogue.item_changes import ItemChange
from endcap.errors import InputError
from endcap.events.changes import CONFIRMED
from endcap.events.event import NewEvent, parse_events
from endcap.live.items import change_items, read_item
from endcap.live.recommender import LiveRecommender
from endcap.release.repository import LocalRepository
from endcap.release.saved_changes import newest_changes
from endcap.stores import open_store
from harness import write_csv

YEAR = 365 * 24 * 3600


class Shop:
    def __init__(self, folder, store_url, runner):
        self.folder = folder
        self.store_url = store_url
        self.run = runner.run
        self.repository = LocalRepository(folder)
        self.stores = []
        self.worker = None

    def start_worker(self):
        self.stores.append(open_store(self.store_url, self.folder))
        worker = LiveRecommender(self.repository, self.stores[-1], timeout=60)
        self.run(worker.check_store())
        return worker

    def train(self, items=None, saved=None, events=()):
        path = items and write_csv(self.folder / "items.csv", items)
        if saved:
            os.utime(path, (saved, saved))
        logs = [write_csv(self.folder / "events.csv", events)] if events else []
        shop.retrained(self.folder, self.store_url, logs, path)
        self.worker = self.worker or self.start_worker()
        self.run(self.worker.releases.follow())

    def roll_back(self):
        self.repository.rollback()
        self.run(self.worker.releases.follow())

    def patch(self, item_id, available=None, **attributes):
        self.run(change_items(self.worker, [ItemChange(item_id=item_id, available=available, attributes=attributes)]))

    def shown(self, field):
        """That field of each item that can be shown, on which the running worker and a fresh one must agree."""
        views = []
        for worker in (self.worker, self.start_worker()):
            catalogue = self.run(worker.catalogue())
            items = catalogue.select().mask.nonzero()[0].tolist()
            views.append({catalogue.id_of(item): catalogue.attributes(item).get(field) for item in items})
        assert views[0] == views[1]
        return views[0]

    def stored(self):
        return self.run(self.worker.store.changes(0))


@pytest.fixture
def open_shop(tmp_path):
    def opened(store_url=""):
        shops.append(Shop(tmp_path, store_url, runner))
        return shops[0]

    shops = []
    with asyncio.Runner() as runner:
        yield opened
        for store in shops[0].stores:
            runner.run(store.close())


def priced(**prices):
    return [{"item_id": item_id, "price": price} for item_id, price in prices.items()]


@pytest.mark.parametrize("seed", range(2))
def test_any_mix_of_feeds_files_and_rollbacks_gives_the_latest_word_on_each_item(open_shop, seed):
    """The plain version keeps every patch for ever, and compares its time with that of the served release's file."""
    lot = random.Random(seed)
    live = open_shop()
    events = [{"user_id": "u", "item_id": item_id} for item_id in "aab"]
    prices = dict.fromkeys("abc", 1)
    moments = [time.time()]
    live.train(priced(**prices), moments[0], events)
    files = {live.repository.current(): (moments[0], prices)}
    patches = {}
    for _ in range(30):
        saved, prices = files[live.repository.current()]
        step = lot.choice(["patch"] * 5 + ["file", "file", "no file", "rollback"])
        if step == "patch":
            item_id = lot.choice("abcd")
            price = lot.choice([1, 2, prices.get(item_id, 1)])
            live.patch(item_id, price=price)
            patches[item_id] = (time.time(), price)
            moments.append(time.time() + 1e-4)
        elif step == "rollback":
            if live.repository.current() != live.repository.releases()[0].id:
                live.roll_back()
        else:
            if step == "file":
                moments = moments[lot.randrange(len(moments)) :]
                saved = moments[0]
                prices = {item_id: lot.choice([1, 2]) for item_id in ["a", *lot.sample("bcd", 2)]}
            live.train(*([priced(**prices), saved, lot.choice([events, ()])] if step == "file" else []))
            files[live.repository.current()] = (saved, prices)
        saved, prices = files[live.repository.current()]
        assert live.shown("price") == prices | {key: price for key, (when, price) in patches.items() if when > saved}


def test_an_unchanged_feed_is_one_row_and_a_newer_file_leaves_none(open_shop, store_url):
    live = open_shop(store_url)
    items = [{"item_id": f"i{n}", "title": f"mug {n}", "price": n, "tags": "a|b"} for n in range(300)]
    live.train(items)
    feed = [
        ItemChange(item_id=f"i{n}", available=True, attributes={"title": f"mug {n}", "price": n, "tags": ["a", "b"]})
        for n in range(300)
    ]
    for _ in range(2):
        assert live.run(change_items(live.worker, feed)).changed == 300
    assert [change.field for change in live.stored()] == [CONFIRMED]
    live.patch("i1", price=500)
    live.train(items)
    assert live.stored() == list(newest_changes(live.repository)) == list(live.worker.changes) == []
    assert live.shown("price")["i1"] == 1
    live.roll_back()
    assert live.shown("price")["i1"] == 500


def test_an_unchanged_value_outlives_the_release_that_it_was_compared_with(open_shop):
    live = open_shop()
    live.train([{"item_id": "a", "price": 1, "available": True}, {"item_id": "b", "price": 1, "available": False}])
    before_the_feed = time.time()
    live.patch("a", price=1)
    live.patch("b", available=False)
    for _ in range(2):
        live.train(priced(a=2, b=2, c=2), before_the_feed)
        live.repository.prune(1)
        assert live.shown("price") == {"a": 1, "c": 2}
    live.train(priced(a=3, b=3, c=3))
    assert live.shown("price") == {"a": 3, "c": 3}


def test_without_a_new_file_events_of_unlisted_items_only_bring_a_warning(open_shop, caplog):
    live = open_shop()
    live.train(priced(a=1))
    events = parse_events([NewEvent(user_id=f"u{n}", item_id="b") for n in range(5)])
    live.run(live.worker.record(events))
    live.train()
    assert "Only 0% of the recent events" in caplog.text
    assert live.shown("price") == {"a": 1}


def test_a_change_wins_over_a_column_that_only_the_last_release_has(open_shop):
    live = open_shop()
    live.train([{"item_id": "a", "price": 1, "stock": 3}])
    live.patch("a", stock=5)
    live.train(priced(a=2))
    assert live.shown("stock") == {"a": 5}


def test_changes_made_while_the_clock_was_ahead_lose_to_a_newer_file_only(open_shop, monkeypatch):
    live = open_shop()
    live.train(priced(a=1, b=1))
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + YEAR)
        patch.setattr(time, "time_ns", lambda now=time.time_ns: now() + YEAR * 10**9)
        live.patch("a", price=2)
    assert live.stored()[0].time > time.time() + YEAR / 2
    live.patch("b", price=2)
    live.train()
    assert live.shown("price") == {"a": 2, "b": 2}
    live.train(priced(a=3, b=3))
    assert live.shown("price") == {"a": 3, "b": 3}
    live.patch("a", price=4)
    assert live.shown("price") == {"a": 4, "b": 3}


def test_a_file_saved_while_the_clock_was_ahead_loses_to_later_changes(open_shop, monkeypatch):
    live = open_shop()
    ahead = time.time() + YEAR
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: ahead)
        live.train(priced(a=1), ahead)
    live.patch("a", price=2)
    assert live.shown("price") == {"a": 2}
    live.train(priced(a=1), ahead)
    assert live.shown("price") == {"a": 2}
    live.repository.prune(1)
    assert [manifest.id for manifest in live.repository.releases()] == [live.repository.current()]


def test_of_two_workers_that_bring_one_attribute_with_two_types_one_is_refused(open_shop, store_url):
    async def race():
        calls = [
            change_items(worker, [ItemChange(item_id=item_id, attributes={"size": size})])
            for worker, item_id, size in zip(workers, "ab", (40, "large"), strict=True)
        ]
        return await asyncio.gather(*calls, return_exceptions=True)

    live = open_shop(store_url)
    live.train(priced(a=1, b=1))
    workers = [live.worker, live.start_worker()]
    refused = [isinstance(result, InputError) for result in live.run(race())]
    assert (refused, live.shown("size")) in [
        ([False, True], {"a": 40, "b": None}),
        ([True, False], {"a": None, "b": "large"}),
    ]


def test_a_date_that_came_by_patch_stays_a_date(open_shop):
    live = open_shop()
    live.train(priced(a=1))
    live.patch("new", expires="2025-10-15T02:00:00+02:00", title="2025-10-15")
    for step in (lambda: None, live.train, lambda: live.patch("a", expires="2025-01-02 03:04"), live.train):
        step()
        catalogue = live.start_worker().release.catalogue
        assert (catalogue.types()["expires"], catalogue.types()["title"]) == ("date", "text")
        assert catalogue.matching("expires > '2025-09-30'").tolist() == [False, True]
    assert live.shown("expires") == {"a": "2025-01-02T03:04:00Z", "new": "2025-10-15"}
    with pytest.raises(InputError, match=r"It holds dates, but this is a text\. Write it as 2025-09-30"):
        live.patch("a", expires="10/15/2025")


def test_a_change_from_when_a_date_was_text_is_read_as_a_date(open_shop):
    live = open_shop()
    live.train(priced(a=1, b=1))
    before_the_change = time.time()
    live.patch("a", expires="11/20/2025")
    live.patch("new", expires="12/25/2025")
    with pytest.raises(InputError, match="doesn't sort by date"):
        live.run(live.worker.catalogue()).matching("expires > '2025-09-30'")
    live.train([{"item_id": item_id, "expires": "10/15/2025"} for item_id in "ab"], before_the_change)
    assert live.shown("expires") == {"a": "2025-11-20", "b": "2025-10-15", "new": "2025-12-25"}


def test_many_new_items_get_their_proxy_items_after_the_changes_are_in(open_shop):
    live = open_shop()
    live.train([{"item_id": name, "title": name} for name in ("mug", "tent")])
    feed = [ItemChange(item_id=f"new{n}", attributes={"title": ("mug", "tent")[n % 2]}) for n in range(100)]
    live.run(change_items(live.worker, feed))
    live.patch("new99", price=6)
    described = live.run(read_item(live.worker, "new99")).model_dump_json()
    assert described == '{"item_id":"new99","available":true,"attributes":{"title":"tent","price":6}}'
    live.run(live.worker.releases.follow())
    assert live.worker.release.catalogue.new_items.proxy_items.tolist() == [0, 1] * 50


def test_variants_share_a_product_number_as_their_groups_change(open_shop):
    def products():
        numbers = live.run(live.worker.catalogue()).products().tolist()
        return [numbers.index(number) for number in numbers]

    live = open_shop()
    live.train(
        [{"item_id": item_id, "group_id": group} for item_id, group in zip("abcd", ["x", "x", "y", ""], strict=True)]
    )
    assert products() == [0, 0, 2, 3]
    for item_id, group in zip("adef", [None, "y", "z", "z"], strict=True):
        live.patch(item_id, group_id=group)
    assert products() == [0, 1, 2, 2, 4, 4]


def test_a_refused_call_adds_no_attribute(open_shop):
    live = open_shop()
    live.train(priced(a=1))
    with pytest.raises(InputError, match="at most 200 attributes"):
        live.patch("a", **{f"a{n}": n for n in range(198)})
    with pytest.raises(InputError, match="null character"):
        live.patch("a", **{"size": 1, CONFIRMED: "x"})
    assert live.stored() == []
