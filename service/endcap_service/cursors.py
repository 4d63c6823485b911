"""Paging. A cursor names the items shown so far, so no event, stock change or new release can repeat one."""

import secrets

import orjson

from endcap.stores.base import Store
from endcap_service.problems import HTTPError

START = "start"
MAX_SHOWN = 2000


async def load_shown(store: Store, cursor: str) -> list[str]:
    saved = await store.get_value(f"cursor:{cursor}")
    if saved is None:
        raise HTTPError(410, f"This cursor has expired, or never was one. Begin again with cursor={START}.")
    shown: list[str] = orjson.loads(saved)
    return shown


async def save_shown(store: Store, shown: list[str], seconds: float) -> str | None:
    """Returns the cursor of the next page, unless paging ends here."""
    if len(shown) >= MAX_SHOWN:
        return None
    cursor = secrets.token_urlsafe(16)
    await store.set_value(f"cursor:{cursor}", orjson.dumps(shown), seconds)
    return cursor
