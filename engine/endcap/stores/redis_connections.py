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
from redis.exceptions import (
    AuthenticationError,
    ClusterCrossSlotError,
    MovedError,
    NoPermissionError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
    ResponseError,
)

from endcap.errors import InputError, StoreError
from endcap.stores.base import UnusableStoreError

Command = tuple[str | bytes | int, ...]
Address = tuple[str, int]

URL_FORMS = (
    "redis://host:6379/0, redis+cluster://host:6379,host:6379, redis+sentinel://host:26379,host:26379/NAME or "
    "unix:///path. For TLS, start with rediss. Percent-encode a password's punctuation."
)
ACL_RULES = "~endcap:* +@read +@write +@scripting +@connection -@dangerous +time +cluster|slots"
NODE_TIMEOUT = 2  # seconds for a node of a cluster or a sentinel, which leaves time to ask another
SENTINEL_POLL_SECONDS = 0.5
NO_RETRIES: dict[str, Any] = {"protocol": 2, "retry": Retry(NoBackoff(), 0)}


class Servers(Protocol):
    sharded: bool  # whether the keys of one command must share a hash tag

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        """Each command's reply or error, in one round trip. The caller sets the deadline."""

    async def close(self) -> None: ...


class SingleServer:
    """Straight on the pool's connections: redis-py's client would double the cost of a round trip."""

    sharded = False

    def __init__(self, pool: ConnectionPool) -> None:
        pool.make_connection()  # which refuses an unknown option now, and connects to nothing
        self._pool = pool

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        connection = await self._pool.get_connection()
        replies = []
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


class SentinelServers(SingleServer):
    """A replaced primary can go on taking writes for seconds, so the sentinels are asked even while all is well."""

    def __init__(self, sentinels: list[Address], name: str, options: dict[str, Any]) -> None:
        sentinel_options = {key: value for key, value in options.items() if key.startswith("ssl")}
        sentinel_options |= {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
        sentinel_options |= {"socket_timeout": NODE_TIMEOUT, "socket_connect_timeout": NODE_TIMEOUT}
        self._sentinel = Sentinel(sentinels, sentinel_kwargs=NO_RETRIES | sentinel_options)
        self._primary = SentinelConnectionPool(name, self._sentinel, socket_timeout=None, **options)
        super().__init__(self._primary)
        self._polling: asyncio.Task[None] | None = None
        self._next_poll = 0.0

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        if time.monotonic() > self._next_poll and (self._polling is None or self._polling.done()):
            self._next_poll = time.monotonic() + SENTINEL_POLL_SECONDS
            self._polling = asyncio.create_task(self._poll_sentinels())
        return await super().send(commands)

    async def _poll_sentinels(self) -> None:
        with suppress(RedisError, OSError):  # the primary that is known serves on without the sentinels
            await self._primary.get_master_address()

    async def close(self) -> None:
        if self._polling:
            self._polling.cancel()
            await asyncio.wait([self._polling])
        await super().close()
        await self._sentinel.aclose()


class ClusterServers:
    """After a failure it is away until every primary answers, so that lists don't each wait for a frozen one."""

    sharded = True

    def __init__(self, nodes: list[Address], options: dict[str, Any]) -> None:
        options = {"socket_timeout": NODE_TIMEOUT, "socket_connect_timeout": NODE_TIMEOUT} | options
        # The names in the URL are kept: in Kubernetes they outlast every address that the cluster announces.
        self._cluster = RedisCluster(
            startup_nodes=[ClusterNode(*node) for node in nodes], dynamic_startup_nodes=False, **options
        )
        self._has_failed = False

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        try:
            await self._cluster.initialize()
            if self._has_failed:
                await self._cluster.nodes_manager.initialize()
                await self._cluster.ping(target_nodes=RedisCluster.PRIMARIES)
                self._has_failed = False
            pipeline = self._cluster.pipeline()
            for command in commands:
                pipeline.execute_command(*command)
            replies = await pipeline.execute(raise_on_error=False)
            for reply in replies:
                if isinstance(reply, Exception) and not isinstance(reply, ResponseError):
                    raise reply
        except BaseException:  # a read that is late is cancelled
            self._has_failed = True
            raise
        return replies

    async def close(self) -> None:
        await self._cluster.aclose()


def store_error(error: Exception, servers: Servers) -> StoreError:
    """What to tell of a failure. Where waiting won't help, it says what to change."""
    text = str(error)
    if isinstance(error, MovedError | ClusterCrossSlotError) and not servers.sharded:
        return UnusableStoreError("This Redis is a cluster. Start --store with redis+cluster:// or rediss+cluster://.")
    if "cluster mode is not enabled" in text.lower():
        return UnusableStoreError("This Redis is no cluster. Start --store with redis:// or rediss://.")
    if "Error compiling script" in text:  # before version 7, a script can't start with a shebang
        return UnusableStoreError("This Redis is older than version 7. Upgrade it to Redis 7 or later, or to Valkey.")
    if isinstance(error, AuthenticationError) or isinstance(error.__cause__, AuthenticationError):
        return UnusableStoreError("Redis refused the login. Give it in --store, as user:password@ before the host.")
    if isinstance(error, NoPermissionError) or "executing the script can't" in text or "ACL failure" in text:
        return UnusableStoreError(f"Redis's ACL is too narrow; give Endcap's user {ACL_RULES}. Redis said: {text}")
    return StoreError(f"Redis failed: {text or 'it was late'}")


def servers_at(url: str) -> Servers:
    """Connects to nothing yet. No message repeats any of the URL, which may hold a password."""
    try:
        return _servers_at(url)
    except (ValueError, TypeError, RedisError, RedisClusterException):
        raise InputError(f"--store must look like {URL_FORMS}") from None


def _servers_at(url: str) -> Servers:
    parts = urlsplit(url)
    scheme, _, topology = parts.scheme.partition("+")
    if scheme != "unix" and ("@" in parts.path + parts.query + parts.fragment or not parts.netloc):
        raise ValueError("a password would be taken for a host")
    if not topology:
        return SingleServer(ConnectionPool.from_url(url, socket_timeout=None, **NO_RETRIES))
    login, at, hosts = parts.netloc.rpartition("@")
    options = NO_RETRIES | dict(parse_url(f"{scheme}://{login}{at}?{parts.query}"))
    options["ssl"] = options.pop("connection_class", None) is not None
    if scheme == "unix":
        raise ValueError("a socket reaches one server")
    match topology, unquote(parts.path).strip("/").split("/"):
        case "cluster", [""] | ["0"]:
            return ClusterServers(_addresses(hosts, 6379), options)
        case "sentinel", [name, *database] if name and len(database) < 2:
            return SentinelServers(_addresses(hosts, 26379), name, options | {"db": int(*database)})
    raise ValueError("no such form")


def _addresses(hosts: str, default_port: int) -> list[Address]:
    urls = [urlsplit(f"//{host}") for host in hosts.split(",")]
    if not all(url.hostname for url in urls):
        raise ValueError("a host is missing")
    return [(str(url.hostname), url.port or default_port) for url in urls]
