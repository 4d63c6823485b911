"""Where everything that happens after training is kept, under the callers' ids."""

from pathlib import Path

from endcap.errors import InputError
from endcap.stores.base import SESSION_SECONDS, Store
from endcap.stores.redis import RedisStore
from endcap.stores.redis_connections import servers_at
from endcap.stores.sqlite import SQLiteStore

NOWHERE = "The embedded store is a file in --dir, so it can't be used with S3. Give --store redis://…"


def open_store(url: str | None, folder: Path | None, session_seconds: float = SESSION_SECONDS) -> Store:
    """Redis for a URL; without one, the SQLite file in the folder."""
    if url:
        return RedisStore(url, session_seconds)
    if folder is None:
        raise InputError(NOWHERE)
    return SQLiteStore(folder / "store.sqlite", session_seconds)


def check_store(url: str | None, folder: Path | None) -> None:
    """Refuse, before any long work, what `open_store` would."""
    if url:
        servers_at(url)
    elif folder is None:
        raise InputError(NOWHERE)
