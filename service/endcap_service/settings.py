"""How a worker is set up."""

from pathlib import Path

from pydantic import BaseModel, PositiveFloat

from endcap.recommender import STORE_TIMEOUT
from endcap.stores.base import SESSION_SECONDS
from endcap_service.parameters import Scenario


class Settings(BaseModel, frozen=True, extra="forbid"):
    dir: Path
    store: str | None = None
    store_timeout: PositiveFloat = STORE_TIMEOUT
    session_seconds: PositiveFloat = SESSION_SECONDS
    cursor_seconds: PositiveFloat = 15 * 60
    cors_origins: list[str] = []
    scenarios: dict[str, Scenario] = {}
