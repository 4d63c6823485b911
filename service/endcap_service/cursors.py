"""Paging. A cursor names the items shown so far, so no event, stock change or new release can repeat one."""

import secrets

import orjson

from endcap.stores.base import Store
from endcap_service.problems import HTTPError

START = "start"
MAX_SHOWN = 2000


async def shown_before(store: Store, cursor: str) -> list[str]:
    if cursor == START:
        return []
    if (kept := await store.get_value(f"cursor:{cursor}")) is None:
        raise HTTPError(410, f"This cursor has expired, or never was one. Begin again with cursor={START}.")
    shown: list[str] = orjson.loads(kept)
    return shown


async def next_cursor(store: Store, shown: list[str], seconds: float) -> str | None:
    if len(shown) >= MAX_SHOWN:
        return None
    cursor = secrets.token_urlsafe(16)
    await store.set_value(f"cursor:{cursor}", orjson.dumps(shown), seconds)
    return cursor
