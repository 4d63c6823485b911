"""Where everything that happens after training is kept, under the callers' ids."""

import asyncio
from pathlib import Path

from endcap.errors import InputError, StoreError
from endcap.events.event import user_actor
from endcap.private_loop import PrivateLoop
from endcap.stores.base import SESSION_SECONDS, Store, UnusableStoreError
from endcap.stores.redis import RedisStore
from endcap.stores.sqlite import SQLiteStore

SQLITE_FILE = "store.sqlite"
CHECK_TIMEOUT = 3  # seconds


def open_store(url: str | None, folder: Path | None, session_seconds: float = SESSION_SECONDS) -> Store:
    """Redis for a URL; without one, the SQLite file in the folder."""
    if url:
        return RedisStore(url, session_seconds)
    if folder is None:
        raise InputError("The embedded store is a file in --dir, so it can't be used with S3. Give --store redis://…")
    return SQLiteStore(folder / SQLITE_FILE, session_seconds)


def check_store(url: str | None, folder: Path | None) -> None:
    """Refuse, before any long work, a store that can never work. A Redis that is only out of reach passes."""
    if not url and folder and not (folder / SQLITE_FILE).exists():
        return
    with PrivateLoop() as loop:
        loop.run(_try_out(open_store(url, folder)))


async def _try_out(store: Store) -> None:
    try:
        # These actors are in different partitions, which a cluster won't let one command read.
        await asyncio.wait_for(store.read([user_actor("1"), user_actor("2")]), CHECK_TIMEOUT)
    except UnusableStoreError:
        raise
    except (StoreError, TimeoutError):
        pass
    finally:
        await store.close()
