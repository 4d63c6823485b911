"""All that is held about one user."""

import math
from typing import Any

from endcap.event import user_owner
from endcap.recommender import Recommender


async def export_user(recommender: Recommender, user_id: str) -> list[dict[str, Any]]:
    """The release's events, then the store's, each once and under the names that `/events` takes."""
    await recommender.catalogue()
    stored = recommender.unerased(user_owner(user_id), await recommender.store.export(user_id))
    release = recommender.release
    manifest, archive = release.manifest, release.archive
    user = -1 if recommender.erased_since_release(user_id) else archive.users.find(user_id)
    events = [
        {
            "item_id": release.catalogue.id_of(item),
            "event_type": manifest.event_types[kind],
            "origin": "release",
            manifest.order: None if manifest.order == "none" else time,
            "rating": None if math.isnan(rating) else round(rating, 6),
        }
        for time, item, _, rating, kind, _ in (archive.events_of(user).tolist() if user >= 0 else [])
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
        for event in archive.untrained(user, stored)
    ]
    return [{name: value for name, value in event.items() if value is not None} for event in events]
