"""Which events a long history keeps, so that reading it has a bounded cost. The log keeps them all."""

from collections.abc import Sequence

from endcap.events.event import Event
from endcap.events.weights import EVENT_WEIGHTS, IMPRESSION

RECENT = 500  # a history always holds this many of its newest events
MAX_OLDER = 1500  # and at most this many others, once compacted


def surplus_events(history: Sequence[Event]) -> list[Event]:
    """The events to drop from a history that is oldest first.

    Of the older events, `seen=hide` and the latest signal need only the last of each item and type. If those are
    still too many, the least telling go, oldest first.
    """
    last = {(event.item_id, event.event_type, event.rating is None): index for index, event in enumerate(history)}
    older = history[:-RECENT]
    needed = [index for index in last.values() if index < len(older)]
    needed.sort(key=lambda index: (_importance(older[index]), index))
    kept = set(needed[-MAX_OLDER:])
    return [event for index, event in enumerate(older) if index not in kept]


def _importance(event: Event) -> float:
    """Ratings and signs of dislike rank with purchases, since they override other events."""
    if event.event_type == IMPRESSION:
        return 0
    weight = EVENT_WEIGHTS.get(event.event_type, 1)
    return weight if weight and event.rating is None else max(EVENT_WEIGHTS.values())
