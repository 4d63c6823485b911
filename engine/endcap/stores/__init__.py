"""Where everything that happens after training is kept, under the callers' ids."""

from pathlib import Path

from endcap.errors import InputError
from endcap.stores.base import SESSION_SECONDS, Store
from endcap.stores.redis import RedisStore
from endcap.stores.sqlite import SQLiteStore


def open_store(url: str | None, folder: Path | None, session_seconds: float = SESSION_SECONDS) -> Store:
    """Redis for a URL; without one, the SQLite file in the folder."""
    if url:
        return RedisStore(url, session_seconds)
    if folder is None:
        raise InputError("The embedded store is a file in --dir, which can't be in S3. Give --store redis://…")
    return SQLiteStore(folder / "store.sqlite", session_seconds)
