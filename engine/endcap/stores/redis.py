"""The store for production: Redis 7 or Valkey, with no modules.

An owner's history and log share a hash tag, the partition, so that they share a slot in a cluster.
"""

import secrets
import zlib
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Sequence
from itertools import chain
from typing import Any

import orjson
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisError

from endcap.changes import Change
from endcap.errors import StoreError
from endcap.event import Event, is_session
from endcap.stores.base import FORMAT, PAGE, Entry, Store, Version, check_format, events_of

PARTITIONS = 64
PATIENCE = 5  # seconds for any one command
META, CHANGES, STAMPS = (f"endcap:{{meta}}:{name}" for name in ("meta", "changes", "stamps"))
LOGS = [f"endcap:{{{partition}}}:log" for partition in range(PARTITIONS)]

# The scripts take and give whole batches as single strings: redis-py spends microseconds on each argument and reply.
READ = """#!lua flags=no-writes
local meta = redis.call('HMGET', KEYS[1], 'format', 'epoch', 'stamp')
local parts = {(meta[1] or '0') .. ',"' .. (meta[2] or '') .. '",' .. (meta[3] or '0')}
for i = 2, #KEYS do parts[i] = '[' .. table.concat(redis.call('HVALS', KEYS[i]), ',') .. ']' end
return '[' .. table.concat(parts, ',') .. ']'
"""

# With a shebang, a full Redis refuses the script before it starts, and never half way through.
APPEND = """#!lua
local sizes, i = {}, 0
for key, logged, expires, tail in string.gmatch(ARGV[1], '(%x+) (%d)(%d)([^\\n]+)') do
  i = i + 1
  local history, log = KEYS[2 * i - 1], KEYS[2 * i]
  sizes[i] = 0
  if redis.call('HEXISTS', history, key) == 0 then
    local place = logged == '1' and string.sub(redis.call('XADD', log, '0-*', 'event', tail), 3) or '0'
    redis.call('HSET', history, key, '[' .. place .. tail)
    if expires == '1' then redis.call('PEXPIRE', history, ARGV[2]) end
    sizes[i] = redis.call('HLEN', history)
  end
end
return '[' .. table.concat(sizes, ',') .. ']'
"""

CHANGE = """#!lua
local now = redis.call('TIME')
local stamp = math.max(now[1] * 1e6 + now[2], tonumber(redis.call('HGET', KEYS[1], 'stamp') or 0))
for name, value in string.gmatch(ARGV[1], '([^\\n]+)\\n([^\\n]+)') do
  stamp = stamp + 1
  redis.call('HSET', KEYS[2], name, value)
  redis.call('ZADD', KEYS[3], string.format('%.0f', stamp), name)
end
redis.call('HSET', KEYS[1], 'stamp', string.format('%.0f', stamp))
"""

CHANGES_AFTER = """#!lua flags=no-writes
local found = redis.call('ZRANGE', KEYS[2], '(' .. ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[2], 'WITHSCORES')
local parts = {}
for i = 1, #found, 2 do
  local stamp = string.format('%.0f', found[i + 1])
  parts[#parts + 1] = string.sub(found[i], 1, -2) .. ',' .. redis.call('HGET', KEYS[1], found[i]) .. ',' .. stamp .. ']'
end
return '[' .. table.concat(parts, ',') .. ']'
"""

# A page of every partition, each past its own place: the oldest events or, when ARGV[1] is 1, the newest.
PAGES = """#!lua flags=no-writes
local parts = {}
for i, log in ipairs(KEYS) do
  local events, after = {}, '(0-' .. ARGV[i + 2]
  local page = ARGV[1] == '1' and redis.call('XREVRANGE', log, '+', after, 'COUNT', ARGV[2])
    or redis.call('XRANGE', log, after, '+', 'COUNT', ARGV[2])
  for j, entry in ipairs(page) do events[j] = '[' .. string.sub(entry[1], 3) .. entry[2][2] end
  parts[i] = '[' .. table.concat(events, ',') .. ']'
end
return '[' .. table.concat(parts, ',') .. ']'
"""

# One page of a log: its last id, and the events that contain some text.
SEARCH = """#!lua flags=no-writes
local page, events = redis.call('XRANGE', KEYS[1], '(' .. ARGV[1], '+', 'COUNT', 2000), {}
for _, entry in ipairs(page) do
  local tail = entry[2][2]
  if string.find(tail, ARGV[2], 1, true) then events[#events + 1] = '[' .. string.sub(entry[1], 3) .. tail end
end
return {#page > 0 and page[#page][1] or '', '[' .. table.concat(events, ',') .. ']'}
"""


def _partition(owner: str) -> int:
    return zlib.crc32(owner.encode()) % PARTITIONS


def _history(owner: str) -> str:
    return f"endcap:{{{_partition(owner)}}}:history:{owner}"


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, value in pairs:
        groups[name].append(value)
    return groups


class RedisStore(Store):
    def __init__(self, url: str, session_seconds: float) -> None:
        super().__init__(session_seconds)
        # One retry, for a connection that died while idle; every write is safe to repeat.
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=16,
            timeout=PATIENCE,
            socket_timeout=PATIENCE,
            socket_connect_timeout=PATIENCE,
            retry=Retry(NoBackoff(), 1, (RedisConnectionError,)),
        )
        self._redis = Redis.from_pool(pool)
        scripts = (READ, APPEND, CHANGE, CHANGES_AFTER, PAGES, SEARCH)
        self._scripts = {script: self._redis.register_script(script) for script in scripts}

    async def _do(self, command: Awaitable[Any]) -> Any:
        try:
            return await command
        except (RedisError, OSError) as error:
            raise StoreError(f"Redis failed: {error}") from error

    async def _run(self, script: str, keys: Sequence[str], *arguments: str | bytes | int) -> Any:
        return await self._do(self._scripts[script](keys, arguments))

    async def read(self, owners: Sequence[str]) -> tuple[Version, list[list[Event]]]:
        found_format, epoch, stamp, *histories = orjson.loads(await self._run(READ, [META, *map(_history, owners)]))
        check_format(found_format)
        if not epoch:
            await self._do(self._redis.hsetnx(META, "format", FORMAT))
            await self._do(self._redis.hsetnx(META, "epoch", secrets.token_hex(16)))
            return await self.read(owners)
        return Version(epoch, stamp), list(map(events_of, histories))

    async def _append(self, entries: Sequence[Entry]) -> list[int]:
        keys = [key for entry in entries for key in (_history(entry.owner), LOGS[_partition(entry.owner)])]
        lines = b"\n".join(b"%s %d%d%s" % (e.key.encode(), e.logged, is_session(e.owner), e.tail) for e in entries)
        sizes: list[int] = orjson.loads(await self._run(APPEND, keys, lines, round(self.session_seconds * 1000)))
        return sizes

    async def _pipeline(self, commands: Iterable[tuple[str, ...]]) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        await self._do(pipeline.execute())

    async def drop(self, events: Sequence[tuple[str, str]]) -> None:
        await self._pipeline(("HDEL", _history(owner), *keys) for owner, keys in _grouped(events).items())

    async def _logged(self, owner: str) -> list[Event]:
        events: list[Event] = []
        last = b"0-0"
        while last:
            last, page = await self._run(SEARCH, [LOGS[_partition(owner)]], last, orjson.dumps(owner[1:]))
            events += [event for event in events_of(orjson.loads(page)) if event.owner == owner]
        return events

    async def _purge(self, owner: str, events: Sequence[Event]) -> None:
        logged = [("XDEL", LOGS[_partition(owner)], *(f"0-{event.place}" for event in events))] if events else []
        await self._pipeline([*logged, ("DEL", _history(owner))])

    async def _pages(self, after: dict[int, int], most: int, newest: bool) -> list[Event]:
        places = (after.get(partition, 0) for partition in range(PARTITIONS))
        pages = orjson.loads(await self._run(PAGES, LOGS, int(newest), -(-most // PARTITIONS), *places))
        after.update((partition, page[0 if newest else -1][0]) for partition, page in enumerate(pages) if page)
        return events_of(chain.from_iterable(pages))

    async def tail(self, after: dict[int, int], most: int) -> list[Event]:
        return await self._pages(after, most, newest=True)

    async def scan(self, after: dict[int, int]) -> list[Event]:
        return await self._pages(after, 4 * PAGE, newest=False)

    async def trim(self, through: dict[int, int]) -> None:
        await self._pipeline(("XTRIM", LOGS[n], "MINID", f"0-{place + 1}") for n, place in through.items())

    async def tally(self, members: Sequence[tuple[str, str]]) -> None:
        await self._pipeline(("SADD", f"endcap:tally:{name}", *some) for name, some in _grouped(members).items())

    async def total(self, name: str) -> int:
        return int(await self._do(self._redis.scard(f"endcap:tally:{name}")))

    async def change(self, changes: Sequence[Change]) -> None:
        lines = b"\n".join(orjson.dumps(part) for change in changes for part in (change[:2], change.value))
        await self._run(CHANGE, [META, CHANGES, STAMPS], lines)

    async def changes(self, after: int) -> list[Change]:
        return list(map(Change._make, orjson.loads(await self._run(CHANGES_AFTER, [CHANGES, STAMPS], after, PAGE))))

    async def keep(self, name: str, value: bytes, seconds: float) -> None:
        await self._do(self._redis.set(f"endcap:kept:{name}", value, px=round(seconds * 1000)))

    async def recall(self, name: str) -> bytes | None:
        value: bytes | None = await self._do(self._redis.get(f"endcap:kept:{name}"))
        return value

    async def close(self) -> None:
        await self._redis.aclose()
