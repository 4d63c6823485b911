"""Where everything that happens after training is kept, under the callers' ids."""

from pathlib import Path

from endcap.errors import InputError
from endcap.stores.base import SESSION_SECONDS, Store
from endcap.stores.redis import RedisStore
from endcap.stores.sqlite import SQLiteStore


def open_store(url: str | None, home: Path, session_seconds: float = SESSION_SECONDS) -> Store:
    """Redis for a URL; without one, the SQLite file in `home`."""
    if not url:
        return SQLiteStore(home / "store.sqlite", session_seconds)
    try:
        return RedisStore(url, session_seconds)
    except ValueError as error:
        raise InputError("--store must look like redis://host:6379/0, rediss://… or unix:///path.") from error
