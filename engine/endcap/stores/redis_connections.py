"""The ways to reach Redis: one server, a primary that Sentinel watches, or a cluster.

Nothing is sent twice, unless Redis has said that it didn't run it. redis-py's default is ten retries.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

import hiredis
from redis.asyncio import ConnectionPool, RedisCluster, Sentinel, SentinelConnectionPool
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ReadOnlyError, RedisClusterException, RedisError, ResponseError

from endcap.errors import InputError

Command = tuple[str | bytes | int, ...]
Address = tuple[str, int]

FORMS = (
    "redis://host:6379/0, redis+cluster://host:6379,host:6379, redis+sentinel://host:26379,host:26379/NAME or "
    "unix:///path. For TLS, start with rediss. Percent-encode a password's punctuation."
)
NODE_PATIENCE = 2  # seconds for a node of a cluster or a sentinel, which leaves time to ask another
ASK_SENTINEL_EVERY = 0.5
PLAIN: dict[str, Any] = {"protocol": 2, "retry": Retry(NoBackoff(), 0)}


class Servers(Protocol):
    sharded: bool  # whether the keys of one command must share a hash tag

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        """Each command's reply or error, in one round trip. The caller sets the deadline."""

    async def close(self) -> None: ...


class Single:
    """Straight on the pool's connections: redis-py's client would double the cost of a round trip."""

    sharded = False

    def __init__(self, pool: ConnectionPool) -> None:
        pool.make_connection()  # which refuses an unknown option now, and connects to nothing
        self._pool = pool

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        connection, replies = await self._pool.get_connection(), []
        try:
            await connection.send_packed_command(list(map(hiredis.pack_command, commands)))  # type: ignore[arg-type]
            for _ in commands:
                try:
                    replies.append(await connection.read_response())
                except ResponseError as error:
                    replies.append(error)
                    if isinstance(error, ReadOnlyError):  # after a managed failover, the name leads elsewhere
                        connection.mark_for_reconnect()
        finally:
            await self._pool.release(connection)
        return replies

    async def close(self) -> None:
        await self._pool.aclose()


class SentinelServers(Single):
    """A replaced primary can go on taking writes for seconds, so the sentinels are asked even while all is well."""

    def __init__(self, sentinels: list[Address], name: str, options: dict[str, Any]) -> None:
        theirs = {key: value for key, value in options.items() if key.startswith("ssl")}
        theirs |= {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
        theirs |= {"socket_timeout": NODE_PATIENCE, "socket_connect_timeout": NODE_PATIENCE}
        self._sentinel = Sentinel(sentinels, sentinel_kwargs=PLAIN | theirs)
        self._primary = SentinelConnectionPool(name, self._sentinel, socket_timeout=None, **options)
        super().__init__(self._primary)
        self._asking: asyncio.Task[None] | None = None
        self._due = 0.0

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        if time.monotonic() > self._due and (self._asking is None or self._asking.done()):
            self._due = time.monotonic() + ASK_SENTINEL_EVERY
            self._asking = asyncio.create_task(self._follow())
        return await super().send(commands)

    async def _follow(self) -> None:
        with suppress(RedisError, OSError):  # the primary that is known serves on without the sentinels
            await self._primary.get_master_address()

    async def close(self) -> None:
        if self._asking:
            self._asking.cancel()
            await asyncio.wait([self._asking])
        await super().close()
        await self._sentinel.aclose()


class Cluster:
    """After a failure it is away until every primary answers, so that lists don't each wait for a frozen one."""

    sharded = True

    def __init__(self, nodes: list[Address], options: dict[str, Any]) -> None:
        options = {"socket_timeout": NODE_PATIENCE, "socket_connect_timeout": NODE_PATIENCE} | options
        # The names in the URL are kept: in Kubernetes they outlast every address that the cluster tells of.
        self._cluster = RedisCluster(
            startup_nodes=[ClusterNode(*node) for node in nodes], dynamic_startup_nodes=False, **options
        )
        self._suspect = False

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        try:
            await self._cluster.initialize()
            if self._suspect:
                await self._cluster.nodes_manager.initialize()
                await self._cluster.ping(target_nodes=RedisCluster.PRIMARIES)
                self._suspect = False
            pipeline = self._cluster.pipeline()
            for command in commands:
                pipeline.execute_command(*command)
            replies = await pipeline.execute(raise_on_error=False)
            for reply in replies:
                if isinstance(reply, Exception) and not isinstance(reply, ResponseError):
                    raise reply
        except BaseException:  # a read that is late is cancelled
            self._suspect = True
            raise
        return replies

    async def close(self) -> None:
        await self._cluster.aclose()


def servers_at(url: str) -> Servers:
    """Connects to nothing yet. No message repeats any of the URL, which may hold a password."""
    try:
        return _servers_at(url)
    except (ValueError, TypeError, RedisError, RedisClusterException):
        raise InputError(f"--store must look like {FORMS}") from None


def _servers_at(url: str) -> Servers:
    parts = urlsplit(url)
    scheme, _, kind = parts.scheme.partition("+")
    if scheme != "unix" and ("@" in parts.path + parts.query + parts.fragment or not parts.netloc):
        raise ValueError("a password would be taken for a host")
    if not kind:
        return Single(ConnectionPool.from_url(url, socket_timeout=None, **PLAIN))
    login, at, hosts = parts.netloc.rpartition("@")
    options = PLAIN | dict(parse_url(f"{scheme}://{login}{at}?{parts.query}"))
    options["ssl"] = options.pop("connection_class", None) is not None
    match scheme != "unix" and kind, unquote(parts.path).strip("/").split("/"):
        case "cluster", [""] | ["0"]:
            return Cluster(_addresses(hosts, 6379), options)
        case "sentinel", [name, *database] if name and len(database) < 2:
            return SentinelServers(_addresses(hosts, 26379), name, options | {"db": int(*database)})
    raise ValueError("no such form")


def _addresses(hosts: str, usual_port: int) -> list[Address]:
    places = [urlsplit(f"//{host}") for host in hosts.split(",")]
    if not all(place.hostname for place in places):
        raise ValueError("a host is missing")
    return [(str(place.hostname), place.port or usual_port) for place in places]
