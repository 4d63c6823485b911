"""All that is held about one user."""

import math
from typing import Any

from pydantic import BaseModel, Field

from endcap.events.event import Event, user_actor
from endcap.live.attribution.ledger import Ledger
from endcap.live.recommender import LiveRecommender
from endcap.release.release import Release


class UserEvent(BaseModel, extra="allow"):
    item_id: str
    event_type: str
    origin: str = Field(description="`release` or `store`.")
    timestamp: float | None = None
    position: float | None = None
    rating: float | None = None
    session_id: str | None = None


class User(BaseModel):
    user_id: str
    events: list[UserEvent]
    results: Ledger | None = Field(default=None, description="The clicks, purchases and A/B arms kept for `/results`.")


class Erased(BaseModel):
    user_id: str
    erased: bool


async def export_user(recommender: LiveRecommender, user_id: str) -> dict[str, Any]:
    """The fields of `User`, as JSON has them."""
    user: dict[str, Any] = {"user_id": user_id, "events": await _events_of(recommender, user_id)}
    ledger = await recommender.attribution.ledger_of(user_id)
    if ledger.model_fields_set:
        user["results"] = ledger.model_dump(mode="json", exclude_unset=True)
    return user


async def _events_of(recommender: LiveRecommender, user_id: str) -> list[dict[str, Any]]:
    """The release's events, then the store's, each once and under the names that `/events` takes."""
    await recommender.catalogue()
    stored = await recommender.store.export(user_id)
    stored = recommender.changes.erasures.unerased(user_actor(user_id), stored)
    release = recommender.release
    user = -1 if recommender.erased_since_release(user_id) else release.trained.users.find(user_id)
    events = _trained_events(release, user) if user >= 0 else []
    events += map(_describe_stored, release.trained.untrained(user, stored))
    return [{name: value for name, value in event.items() if value is not None} for event in events]


def _trained_events(release: Release, user: int) -> list[dict[str, Any]]:
    records = release.trained.events_of(user)[["time", "item", "rating", "kind"]].tolist()
    has_positions = release.manifest.ordering == "position"
    return [
        {
            "item_id": release.catalogue.id_of(item),
            "event_type": release.manifest.event_types[event_type],
            "origin": "release",
            "timestamp": time if is_timed else None,
            "position": time if has_positions and not is_timed else None,
            "rating": None if math.isnan(rating) else round(rating, 6),
        }
        for (time, item, rating, event_type), is_timed in zip(
            records, release.trained.has_clock_time(user), strict=True
        )
    ]


def _describe_stored(event: Event) -> dict[str, Any]:
    return {
        "item_id": event.item_id,
        "event_type": event.event_type,
        "origin": "store",
        "timestamp": event.time,
        "rating": event.rating,
        "session_id": event.session_id,
        **(event.details or {}),
    }
