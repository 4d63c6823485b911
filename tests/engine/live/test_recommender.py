"""How a worker bears a late store and an overlong history."""

import asyncio
import signal

import pytest

from endcap.errors import StoreError
from endcap.events.event import parse_events
from endcap.live.recommender import LiveRecommender
from endcap.pipeline.request import Query
from endcap.release.repository import LocalRepository
from endcap.stores import base, open_store
from harness import free_port, redis_server

VIEW = {"user_id": "coffee3", "item_id": "music-1"}


def test_one_late_read_is_no_outage_but_two_in_a_row_are(shop_release, needs_redis):
    async def is_degraded(recommender):
        (result,) = await recommender.answer([Query(user_id="coffee3")])
        return result.degraded

    async def main(server, store):
        recommender = LiveRecommender(LocalRepository(shop_release), store, timeout=0.1)
        for _ in range(2):
            await recommender.check_store()
            server.send_signal(signal.SIGSTOP)
            assert await is_degraded(recommender)
            server.send_signal(signal.SIGCONT)
            assert await recommender.record(parse_events([VIEW])) == [True]
        await recommender.check_store()
        server.send_signal(signal.SIGSTOP)
        assert [await is_degraded(recommender) for _ in range(2)] == [True, True]
        with pytest.raises(StoreError, match="not answering"):
            await recommender.record(parse_events([VIEW]))
        await store.close()

    port = free_port()
    with redis_server(port) as server:
        asyncio.run(main(server, open_store(f"redis://127.0.0.1:{port}", None)))


def test_a_worker_compacts_an_overlong_history_that_it_meets(shop_release, tmp_path, monkeypatch):
    async def main(store):
        monkeypatch.setattr(base, "SIZE_CHECK_CHANCE", 0)
        await store.record(parse_events([{"session_id": "bot", "item_id": f"i{n}"} for n in range(10_000)]))
        recommender = LiveRecommender(LocalRepository(shop_release), store, timeout=60)
        watching = asyncio.create_task(recommender.watch())
        async with asyncio.timeout(60):
            while len(history := (await recommender.read(["sbot"]))[0]) == base.MAX_READ:
                await asyncio.sleep(0.05)
        watching.cancel()
        await store.close()
        return history

    assert asyncio.run(main(open_store("", tmp_path)))[-1].item_id == "i9999"
