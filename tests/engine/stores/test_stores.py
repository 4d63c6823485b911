"""The contract that every store keeps."""

import asyncio
import inspect
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
import redis

from endcap.errors import StoreError
from endcap.events.changes import Change, Changes
from endcap.events.event import parse_events
from endcap.stores import base, open_store
from endcap.stores.base import CHANGES_PAGE, MAX_READ, LedgerSwap
from endcap.stores.compaction import MAX_OLDER, RECENT
from harness import require
from servers import redis_cluster, redis_sentinel, tls_files


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    files = tls_files(tmp_path_factory.mktemp("tls"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", os.devnull)  # each connection would read all of the system's authorities
        yield files


@pytest.fixture(scope="module")
def cluster(tls, tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster"), tls=tls) as servers:
        yield servers


@pytest.fixture(scope="module")
def sentinel(tls, tmp_path_factory):
    with redis_sentinel(tmp_path_factory.mktemp("sentinel"), tls=tls) as servers:
        yield servers


@pytest.fixture(params=["sqlite", "redis", "cluster", "sentinel"])
def store_url(request):
    """An empty store. The last two have a password and TLS, and have forgotten the scripts."""
    if request.param in ("sqlite", "redis"):
        return request.getfixturevalue("redis_url") if request.param == "redis" else ""
    servers = request.getfixturevalue(request.param)
    for port in servers.primaries:
        servers.do(port, "FLUSHALL")
        servers.do(port, "SCRIPT FLUSH")
    return servers.url


def event(item, time, user="ann", session=None, event_type="view", **details):
    fields = {"item_id": item, "timestamp": time, "user_id": user, "session_id": session, "event_type": event_type}
    (parsed,) = parse_events([fields | details])
    return parsed


def on_a_store(test):
    """Run an async test with a `store` of each kind, and `reopen` for another worker's view of it."""

    def run(store_url, tmp_path):
        async def main():
            opened = []

            def reopen(**options):
                opened.append(open_store(store_url, tmp_path, **options))
                return opened[-1]

            try:
                await test(*(reopen(), reopen)[: len(inspect.signature(test).parameters)])
            finally:
                for store in opened:
                    await store.close()

        asyncio.run(main())

    return run


async def items(store, actor):
    return [event.item_id for event in (await store.read([actor]))[1][0]]


@on_a_store
async def test_histories_come_in_the_order_of_their_times_then_of_their_arrival(store, reopen):
    await store.record([event("c", 3), *(event(f"b{n}", 2) for n in range(30)), event("a", 1), event("z", 1, "bob")])
    assert await items(reopen(), "uann") == ["a", *(f"b{n}" for n in range(30)), "c"]
    assert await items(store, "unobody") == []


@on_a_store
async def test_a_batch_is_answered_in_the_order_asked(store):
    await store.record([event(f"i{n}", 1, f"user{n}") for n in range(0, 200, 2)])
    assert await store.record([event(f"i{n}", 1, f"user{n}") for n in range(100)]) == [False, True] * 50
    _, histories = await store.read([f"uuser{n}" for n in (*range(200), 0)])
    expected = [[f"i{n}"] if n < 100 or n % 2 == 0 else [] for n in (*range(200), 0)]
    assert [[found.item_id for found in history] for history in histories] == expected
    assert await store.record([]) == []


@on_a_store
async def test_any_text_comes_back_as_it_was(store):
    for text in ["007", "é", "a\nb", 'q"\\', "{1}", "nul\0", "' OR 1=1 --", "🛒" * 256]:
        sent = event(text, 1, text, event_id=text)._replace(rating=4.5, details={"event_id": text})
        await store.record([sent])
        await store.change([Change(text, text, [text])])
        assert [found._replace(arrival=0) for found in await store.export(text)] == [sent]
        assert (await store.changes(0))[-1][:3] == (text, text, [text])


@on_a_store
async def test_a_retry_counts_once(store):
    assert await store.record([event("a", 1, event_id="e"), event("a", 2, event_id="e"), event("b", 3)]) == [
        True,
        False,
        True,
    ]
    assert await store.record([event("a", 4, event_id="e"), event("b", 3), event("b", 5)]) == [False, False, True]
    assert await items(store, "uann") == ["a", "b", "b"]
    assert len(await store.tail({}, 1000)) == 3


@on_a_store
async def test_an_event_is_its_person_id_or_order_item_and_type(store):
    def lines(time, **reference):
        return [
            event("a", time, event_type="purchase", **reference),
            event("b", time, event_type="purchase", **reference),
            event("a", time, event_type="refund", **reference),
            event("a", time, "bob", event_type="purchase", **reference),
        ]

    for reference in ({"event_id": "e"}, {"order_id": "o"}):
        assert await store.record(lines(1, **reference)) == [True] * 4
        assert await store.record(lines(5, **reference)) == [False] * 4
    assert [found.item_id for found in await store.export("ann")] == ["a", "b", "a"] * 2


@on_a_store
async def test_workers_that_write_together_lose_nothing(store, reopen):
    workers = [store, reopen(), reopen()]
    calls = [worker.record([event(f"i{n}", n)]) for n in range(40) for worker in workers]
    assert sum(new for (new,) in await asyncio.gather(*calls)) == 40
    assert await items(store, "uann") == [f"i{n}" for n in range(40)]


@on_a_store
async def test_a_login_joins_the_guests_events_to_that_user_alone(store):
    await store.record([event("a", 1, None, "s")])
    await store.record([event("b", 2, None, "s"), event("c", 3, "ann", "s"), event("d", 4, None, "s")])
    await store.record([event("e", 5, "bob", "s")])
    assert await items(store, "uann") == ["a", "b", "c"]
    assert await items(store, "ubob") == ["d", "e"]
    assert await items(store, "ss") == ["a", "b", "c", "d", "e"]


@on_a_store
async def test_a_guests_event_joins_a_login_that_overtook_it(store):
    await store.record([event("c", 3, "ann", "s"), event("b", 2, None, "s")])
    await store.record([event("a", 1, None, "s"), event("d", 4, None, "s")])
    assert await items(store, "uann") == ["a", "b", "c"]


@on_a_store
async def test_sessions_expire_and_users_stay(store, reopen):
    brief = reopen(session_seconds=0.05)
    await brief.record([event("a", 1, "ann", "s")])
    await asyncio.sleep(0.1)
    assert (await items(store, "ss"), await items(store, "uann")) == ([], ["a"])
    await store.record([event("b", 2, None, "s")])
    assert await items(store, "ss") == ["b"]


@on_a_store
async def test_an_ended_session_gives_an_export_nothing_of_whoever_used_it_next(store, reopen):
    brief = reopen(session_seconds=0.05)
    await brief.record(
        [event("a", 1, None, "s"), event("b", 2, "ann", "s"), event("c", 3, None, "s"), event("d", 4, "bob", "s")]
    )
    await asyncio.sleep(0.1)
    assert [found.item_id for found in await store.export("ann")] == ["a", "b"]
    assert [found.item_id for found in await store.export("bob")] == ["c", "d"]


@on_a_store
async def test_a_long_history_levels_off_and_keeps_every_item(store):
    await store.record([event(f"bought{n}", n, event_type="purchase") for n in range(150)])
    for start in range(1000, 9000, 500):
        await store.record([event(f"viewed{n % 3}", n) for n in range(start, start + 500)])
    assert len(await items(store, "uann")) < 6 * RECENT
    await store.compact("uann")
    assert await items(store, "uann") == [
        *(f"bought{n}" for n in range(150)),
        *(f"viewed{n % 3}" for n in range(9000 - RECENT, 9000)),
    ]
    assert len(await store.export("ann")) == 8150


@on_a_store
async def test_a_crawlers_history_is_bounded_and_keeps_what_was_bought_or_disliked(store):
    telling = [event(f"bought{n}", n, event_type="purchase") for n in range(150)]
    await store.record([*telling, event("disliked", 200, event_type="dislike")])
    for start in range(1000, 7000, 1000):
        await store.record([event(f"crawled{n}", n) for n in range(start, start + 1000)])
    assert len(await items(store, "uann")) < MAX_READ
    await store.compact("uann")
    newest = [f"crawled{n}" for n in range(7000 - RECENT - MAX_OLDER + 151, 7000)]
    assert await items(store, "uann") == [*(f"bought{n}" for n in range(150)), "disliked", *newest]


@on_a_store
async def test_a_history_that_was_never_compacted_is_read_in_part_and_can_be_mended(store):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(base, "SIZE_CHECK_CHANCE", 0)
        await store.record([event(f"i{n}", n) for n in range(MAX_READ + 500)])
    assert len(await items(store, "uann")) == MAX_READ
    await store.compact("uann")
    assert await items(store, "uann") == [f"i{n}" for n in range(MAX_READ + 500)][-RECENT - MAX_OLDER :]


@on_a_store
async def test_a_change_has_the_true_time_however_high_the_versions_are(store):
    next_year = round((time.time() + 365 * 86400) * 1e6)
    await store.change([Change("a", "price", 1)])
    await store.change([Change("b", "tags", ["x", "y"])], after=next_year)
    await store.change([Change("c", "price", 3)])
    changes = await store.changes(0)
    assert [change.value for change in changes] == [1, ["x", "y"], 3]
    assert [change.version for change in changes[1:]] == [next_year + 1, next_year + 2]
    assert [change.time for change in changes] == pytest.approx([time.time()] * 3, abs=60)


@on_a_store
async def test_the_first_writer_can_settle_a_field(store, reopen):
    workers = [store, reopen(), reopen()]
    await asyncio.gather(*(each.change([Change("a", "x", n)], replace=False) for n, each in enumerate(workers)))
    settled = await store.changes(0)
    await store.change([Change("a", "x", 9)], replace=False)
    assert await store.changes(0) == settled
    assert len(settled) == 1


@on_a_store
async def test_a_change_is_dropped_unless_a_later_one_has_replaced_it(store):
    await store.change([Change("a", "price", 1), Change("b", "price", 1)])
    overtaken = await store.changes(0)
    await store.change([Change("b", "price", 2)])
    await store.drop_changes(overtaken)
    assert [change[:3] for change in await store.changes(0)] == [("b", "price", 2)]


@on_a_store
async def test_changes_come_in_pages_and_only_the_last_to_a_field_is_kept(store, reopen):
    before, _ = await store.read([])
    await store.change([Change(f"i{n}", "price", n) for n in range(CHANGES_PAGE + 1)])
    await store.change([Change("i0", "price", None)])
    after, _ = await reopen().read([])
    first = await store.changes(before.changes)
    rest = await store.changes(first[-1].version)
    assert [change.value for change in first + rest] == [*range(1, CHANGES_PAGE + 1), None]
    assert after == (before.store_id, rest[-1].version)


@on_a_store
async def test_the_tail_gives_each_event_once(store):
    offsets = {}
    await store.record([event("a", 1, f"user{n}") for n in range(100)])
    assert len(await store.tail(offsets, 10_000)) == 100
    await store.record([event("b", 2)])
    assert [found.item_id for found in await store.tail(offsets, 10_000)] == ["b"]
    assert await store.tail(offsets, 10_000) == []


@on_a_store
async def test_trimming_takes_what_was_scanned_and_leaves_the_histories(store):
    await store.record([event("a", 1, f"user{n}") for n in range(9000)])
    ends = await store.log_ends()
    offsets = {}
    scanned = []
    while page := await store.scan(offsets):
        scanned += page
    assert len(scanned) == len({found.key for found in scanned}) == 9000
    await store.record([event("b", 2, "user1")])
    await store.trim(ends)
    await store.record([event("c", 3, "user1")])
    assert [found.item_id for found in await store.scan({})] == ["b", "c"]
    assert [found.item_id for found in await store.scan(offsets)] == ["b", "c"]
    assert [found.item_id for found in await store.export("user1")] == ["a", "b", "c"]


@on_a_store
async def test_ledgers_and_sums_change_together_or_not_at_all(store):
    swaps = [LedgerSwap("uann", "", '{"é": "a/b"}', 60), LedgerSwap("ss", "", "1", 60)]
    assert await store.swap_ledgers(swaps, {("day", "home revenue"): 0.1, ("other", "a b"): 1e12}, 60)
    stale = [LedgerSwap("ss", "1", "2", 60), LedgerSwap("uann", "", "2", 60)]
    assert not await store.swap_ledgers(stale, {("day", "home revenue"): 5}, 60)
    assert await store.read_ledgers(["uann", "ubob", "ss"]) == ['{"é": "a/b"}', "", "1"]
    assert await store.swap_ledgers([LedgerSwap("ss", "1", "", 0)], {("day", "home revenue"): -0.35}, 60)
    assert await store.read_sums(["day", "never", "other"]) == [
        {"home revenue": pytest.approx(-0.25)},
        {},
        {"a b": 1e12},
    ]
    await store.erase("ann")
    assert await store.read_ledgers(["uann", "ss"]) == ["", ""]


@on_a_store
async def test_erasure_takes_the_user_and_their_sessions_and_no_one_else(store):
    await store.record([event("a", 1, None, "s"), event("b", 2, "ann", "s"), event("c", 3, None, "s")])
    await store.record([event("ann", 4, "bob")])
    assert [found.item_id for found in await store.export("ann")] == ["a", "b", "c"]
    await store.erase("ann")
    assert await items(store, "uann") == await items(store, "ss") == await store.export("ann") == []
    assert [found.user_id for found in await store.tail({}, 1000)] == ["bob"]
    changes = Changes()
    changes.merge(tombstones := await store.changes(0))
    assert [changes.erasures.has(actor) for actor in ("uann", "ss", "ubob")] == [True, True, False]
    assert "ann" not in repr(tombstones)


@on_a_store
async def test_values_expire(store):
    await store.set_value("long", b"1", 60)
    await store.set_value("short", b"2", 0.01)
    await asyncio.sleep(0.05)
    assert [await store.get_value(name) for name in ("long", "short", "never")] == [b"1", None, None]


def use(store_url, tmp_path, events=()):
    async def main():
        store = open_store(store_url, tmp_path)
        try:
            await store.read([])
            return await store.record(events)
        finally:
            await store.close()

    return asyncio.run(main())


@pytest.mark.parametrize("store_url", ["sqlite", "redis"], indirect=True)
def test_a_newer_format_is_refused(store_url, tmp_path):
    use(store_url, tmp_path)
    if store_url:
        with redis.from_url(store_url) as client:
            client.hset("endcap:{meta}:meta", "format", 99)
    else:
        with closing(sqlite3.connect(tmp_path / "store.sqlite")) as db:
            db.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="format 99"):
        use(store_url, tmp_path)


@pytest.mark.parametrize("store_url", ["sqlite", "redis"], indirect=True)
def test_a_retry_of_an_event_that_format_1_stored_counts_once(store_url, tmp_path):
    stored = [event("a", 1, event_id="e"), event("b", 2, order_id="o"), event("c", 3)]
    by_key = {each.key: json.dumps(each) for each in stored}  # as format 1 filed them
    use(store_url, tmp_path)
    if store_url:
        with redis.from_url(store_url) as client:
            client.hset(f"endcap:{{{base.partition_of('uann')}}}:history:uann", mapping=by_key)
    else:
        with closing(sqlite3.connect(tmp_path / "store.sqlite", isolation_level=None)) as db:
            db.executemany("INSERT INTO history VALUES ('uann', ?, ?)", by_key.items())
            db.execute("PRAGMA user_version = 1")
    assert use(store_url, tmp_path, [*stored, event("other", 1, event_id="e")]) == [False, False, False, True]


def test_an_erased_id_leaves_the_embedded_stores_files_at_once(tmp_path):
    async def main():
        store = open_store("", tmp_path)
        other_worker = open_store("", tmp_path)
        for number in range(20):
            await other_worker.record([event("a", number, user, user + "-visit") for user in ("forget-me", "stays")])
        # As trainings leave it: only the session still has the events.
        await store.trim(await store.log_ends())
        await store.drop([(each.actor, each) for each in await store.export("forget-me")])
        await store.record([event("b", 30, "forget-me")])
        await store.erase("forget-me")
        content = b"".join(path.read_bytes() for path in tmp_path.iterdir())
        await store.close()
        await other_worker.close()
        return content

    content = asyncio.run(main())
    assert b"stays" in content
    assert b"forget-me" not in content


ON_AN_OLD_SQLITE = """
import asyncio, os, pathlib, sys
sys.setdlopenflags(os.RTLD_LAZY)  # Python may be built to offer functions that the old library lacks
import sqlite3
from endcap.events.changes import Change
from endcap.events.event import parse_events
from endcap.stores import open_store

async def main():
    store = open_store("", pathlib.Path())
    for user in (None, "ann", "bob"):
        await store.record(parse_events([{"session_id": "s", "user_id": user, "item_id": f"for {user}"}]))
    await store.change([Change("a", "price", 1)], replace=False)
    await store.drop_changes(await store.changes(0))
    await store.trim(await store.log_ends())
    await store.erase("bob")
    _, histories = await store.read(["uann", "ubob"] * 1000)
    print(sqlite3.sqlite_version[:4], [[event.item_id for event in history] for history in histories[-2:]])
    await store.close()

asyncio.run(main())
"""


def test_the_embedded_store_works_on_sqlite_3_34(tmp_path):
    require("sqlite3-3.34")
    library = Path(shutil.which("sqlite3-3.34")).resolve().parents[1] / "lib/libsqlite3.so.0"
    command = [sys.executable, "-W", "error", "-c", ON_AN_OLD_SQLITE]
    output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"LD_PRELOAD": str(library)}, text=True)
    assert output == "3.34 [['for None', 'for ann'], []]\n"


def test_every_key_has_the_prefix_and_the_histories_spread_over_a_cluster(cluster, tmp_path):
    use(cluster.url, tmp_path, [event("a", 1, f"{{same}}{n}") for n in range(300)])
    for port in cluster.primaries:
        keys = cluster.do(port, "KEYS", "*")
        assert sum(b"{same}" in key for key in keys) > 50
        assert all(key.startswith(b"endcap:") for key in keys)
