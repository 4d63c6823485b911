"""All that is held about one user."""

import math
from typing import Any

from endcap.events.event import user_actor
from endcap.live.recommender import Recommender


async def export_user(recommender: Recommender, user_id: str) -> list[dict[str, Any]]:
    """The release's events, then the store's, each once and under the names that `/events` takes."""
    await recommender.catalogue()
    stored = recommender.unerased(user_actor(user_id), await recommender.store.export(user_id))
    release = recommender.release
    manifest, trained_events = release.manifest, release.trained
    user = -1 if recommender.erased_since_release(user_id) else trained_events.users.find(user_id)
    trained = (
        zip(trained_events.events_of(user).tolist(), trained_events.clocked(user), strict=True) if user >= 0 else ()
    )
    events = [
        {
            "item_id": release.catalogue.id_of(item),
            "event_type": manifest.event_types[kind],
            "origin": "release",
            "timestamp": time if clocked else None,
            "position": time if manifest.order == "position" and not clocked else None,
            "rating": None if math.isnan(rating) else round(rating, 6),
        }
        for (time, item, _, rating, kind, _), clocked in trained
    ]
    events += [
        {
            "item_id": event.item_id,
            "event_type": event.event_type,
            "origin": "store",
            "timestamp": event.time,
            "rating": event.rating,
            "session_id": event.session_id,
            **(event.details or {}),
        }
        for event in trained_events.untrained(user, stored)
    ]
    return [{name: value for name, value in event.items() if value is not None} for event in events]
