"""The store for production: Redis 7 or Valkey, with no modules, alone, under Sentinel or as a cluster.

An actor's history and log share a hash tag, the partition, so that one script can write both in a cluster too.
"""

import asyncio
import hashlib
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any, TypeVar

import orjson
from redis.exceptions import NoScriptError, RedisClusterException, RedisError

from endcap.errors import StoreError
from endcap.events.changes import Change
from endcap.events.event import Event, is_session
from endcap.stores import redis_scripts
from endcap.stores.base import FORMAT, PAGE, PARTITIONS, Entry, Store, Version, check_format, events_of, partition_of
from endcap.stores.redis_connections import Command, servers_at
from endcap.stores.redis_scripts import CHANGES, META, STAMPS

T = TypeVar("T")
Column = Sequence[str | bytes | int]

PATIENCE = 5  # seconds for any one round trip
CONNECTIONS = 16  # to each server
LOGS = [f"endcap:{{{partition}}}:log" for partition in range(PARTITIONS)]
HISTORIES = [f"endcap:{{{partition}}}:history:" for partition in range(PARTITIONS)]


def _history(actor: str) -> str:
    return HISTORIES[partition_of(actor)] + actor


def _grouped(pairs: Iterable[tuple[str, T]]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for name, value in pairs:
        groups[name].append(value)
    return groups


@cache
def _digest(script: str) -> str:
    return hashlib.sha1(script.encode(), usedforsecurity=False).hexdigest()


class RedisStore(Store):
    def __init__(self, url: str, session_seconds: float) -> None:
        super().__init__(session_seconds)
        self._servers = servers_at(url)
        self._turns = asyncio.Semaphore(CONNECTIONS)

    async def _send(self, commands: Sequence[Command], script: str = "") -> list[Any]:
        """`script` is the one that the commands call by its digest. A server that lacks it has run nothing."""
        if not commands:
            return []
        try:
            async with asyncio.timeout(PATIENCE), self._turns:
                replies = await self._servers.send(commands)
                if unknown := [n for n, reply in enumerate(replies) if isinstance(reply, NoScriptError)]:
                    again = await self._servers.send([("EVAL", script, *commands[n][2:]) for n in unknown])
                    for n, reply in zip(unknown, again, strict=True):
                        replies[n] = reply
            for reply in replies:
                if isinstance(reply, Exception):
                    raise reply
        except (RedisError, RedisClusterException, OSError) as error:
            raise StoreError(f"Redis failed: {str(error) or 'it was late'}") from error
        return replies

    async def _do(self, *command: str | bytes | int) -> Any:
        return (await self._send([command]))[0]

    async def _run(self, script: str, keys: Column, *arguments: str | bytes | int) -> Any:
        (reply,) = await self._send([("EVALSHA", _digest(script), len(keys), *keys, *arguments)], script)
        return reply and orjson.loads(reply)

    async def _run_on_rows(self, script: str, keys: Sequence[Sequence[str]], *arguments: Column) -> Any:
        """Each row's result: from one call or, in a cluster, from one for each hash tag, all in one round trip."""
        if not self._servers.sharded:
            return await self._run(script, [*chain(*keys)], *chain(*arguments))
        groups = _grouped((key[: key.index("}")], row) for row, key in enumerate(keys[0])).values()
        columns, digest = (*keys, *arguments), _digest(script)
        calls = [
            ("EVALSHA", digest, len(keys) * len(rows), *[column[row] for column in columns for row in rows])
            for rows in groups
        ]
        replies = map(orjson.loads, await self._send(calls, script))
        results = dict(zip(chain(*groups), chain(*replies), strict=True))
        return [results[row] for row in range(len(results))]

    async def read(self, actors: Sequence[str]) -> tuple[Version, list[list[Event]]]:
        keys = [META, *map(_history, actors)]
        (found_format, epoch, stamp), *histories = await self._run_on_rows(redis_scripts.READ, [keys])
        check_format(found_format)
        if not epoch:
            await self._send([("HSETNX", META, "format", FORMAT), ("HSETNX", META, "epoch", secrets.token_hex(16))])
            return await self.read(actors)
        return Version(epoch, stamp), list(map(events_of, histories))

    async def _append(self, entries: Sequence[Entry]) -> list[bool]:
        actors, keys, records, logged = zip(*entries, strict=True)
        partitions, life = list(map(partition_of, actors)), str(round(self.session_seconds * 1000))
        histories = [HISTORIES[partition] + actor for partition, actor in zip(partitions, actors, strict=True)]
        logs = [LOGS[n] if own else history for n, own, history in zip(partitions, logged, histories, strict=True)]
        lives = [life if is_session(actor) else "" for actor in actors]
        new: list[bool] = await self._run_on_rows(redis_scripts.APPEND, [histories, logs], keys, records, lives)
        return new

    async def _sizes(self, actors: Sequence[str]) -> list[int]:
        return await self._send([("HLEN", _history(actor)) for actor in actors])

    async def drop(self, events: Sequence[tuple[str, str]]) -> None:
        await self._send([("HDEL", _history(actor), *keys) for actor, keys in _grouped(events).items()])

    async def _search(self, actor: str) -> dict[str, Event]:
        """The actor's events in the log, by their ids there."""
        found: dict[str, Event] = {}
        last = "0-0"
        while last:
            last, page = await self._run(
                redis_scripts.SEARCH, [LOGS[partition_of(actor)]], last, orjson.dumps(actor[1:])
            )
            found |= {place: event for place, record in page.items() if (event := Event(*record)).actor == actor}
        return found

    async def _logged(self, actor: str) -> list[Event]:
        return list((await self._search(actor)).values())

    async def _purge(self, actor: str) -> None:
        if places := await self._search(actor):
            await self._do("XDEL", LOGS[partition_of(actor)], *places)
        await self._do("DEL", _history(actor))

    async def _pages(self, after: dict[int, int], most: int, newest: bool) -> list[Event]:
        places = [after.get(partition, 0) for partition in range(PARTITIONS)]
        shares, directions = [-(-most // PARTITIONS)] * PARTITIONS, [int(newest)] * PARTITIONS
        pages = await self._run_on_rows(redis_scripts.PAGES, [LOGS], places, shares, directions)
        after.update((partition, page[0]) for partition, page in enumerate(pages) if page)
        return events_of([record for page in pages for record in page[1:]])

    async def tail(self, after: dict[int, int], most: int) -> list[Event]:
        return await self._pages(after, most, newest=True)

    async def scan(self, after: dict[int, int]) -> list[Event]:
        return await self._pages(after, 4 * PAGE, newest=False)

    async def trim(self, through: dict[int, int]) -> None:
        await self._send([("XTRIM", LOGS[n], "MINID", f"0-{place + 1}") for n, place in through.items()])

    async def add_to_set(self, members: Sequence[tuple[str, str]]) -> None:
        await self._send([("SADD", f"endcap:tally:{name}", *some) for name, some in _grouped(members).items()])

    async def set_size(self, name: str) -> int:
        return int(await self._do("SCARD", f"endcap:tally:{name}"))

    async def change(self, changes: Sequence[Change]) -> None:
        lines = b"\n".join(orjson.dumps(part) for change in changes for part in (change[:2], change.value))
        await self._run(redis_scripts.CHANGE, [META, CHANGES, STAMPS], lines)

    async def changes(self, after: int) -> list[Change]:
        return list(map(Change._make, await self._run(redis_scripts.CHANGES_AFTER, [CHANGES, STAMPS], after)))

    async def set_value(self, name: str, value: bytes, seconds: float) -> None:
        await self._do("SET", f"endcap:kept:{name}", value, "PX", round(seconds * 1000))

    async def get_value(self, name: str) -> bytes | None:
        value: bytes | None = await self._do("GET", f"endcap:kept:{name}")
        return value

    async def close(self) -> None:
        await self._servers.close()
