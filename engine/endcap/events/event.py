"""A live event, as the stores keep it."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import orjson

MAX_SECONDS_AHEAD = 24 * 3600  # how far in the future an event may be dated
_TIME_THEN_ARRIVAL = itemgetter(1, 0)


class Event(NamedTuple):
    """Stored as a JSON array in this order, so a new field goes into `details`."""

    arrival: int  # orders events of one time; the store assigns it
    time: float  # epoch seconds
    key: str  # events with one key are one event
    item_id: str
    event_type: str
    rating: float | None
    user_id: str | None
    session_id: str | None
    details: dict[str, Any] | None  # `event_id`, `request_id`, `order_id`, `quantity`; `received`, if before `time`

    @property
    def received_at(self) -> float:
        """When it had surely happened. A caller's clock can be ahead, and that mustn't outlast an erasure."""
        return float(self.details.get("received", self.time)) if self.details else self.time

    @property
    def actor(self) -> str:
        """Whose history the event is logged under."""
        return user_actor(self.user_id) if self.user_id is not None else session_actor(self.session_id or "")


# From a sequence of the fields. `Event._make` is a Python call, and a request may bring thousands.
as_event = partial(tuple.__new__, Event)


class Clock:
    """Epoch microseconds, none of them twice, so that events keep the order in which they were sent."""

    def __init__(self) -> None:
        self._next = 0

    def take(self, count: int) -> range:
        first = max(self._next, time.time_ns() // 1000)
        self._next = first + count
        return range(first, self._next)


def user_actor(user_id: str) -> str:
    return "u" + user_id


def session_actor(session_id: str) -> str:
    return "s" + session_id


def is_session(actor: str) -> bool:
    return actor[0] == "s"


def event_key(event_id: str | None, *identity: object) -> str:
    """From the id or, without one, from who did what and when. It is MD5 because DuckDB makes the same for files."""
    text = orjson.dumps(identity) if event_id is None else event_id.encode()
    return hashlib.md5(text, usedforsecurity=False).hexdigest()[:16]


def in_order(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=_TIME_THEN_ARRIVAL)


def merged(*histories: list[Event]) -> list[Event]:
    """Each event once, oldest first."""
    return in_order({event.key: event for history in histories for event in history}.values())


def part_of(user_id: str, visit: Sequence[Event]) -> list[Event]:
    """A session's events, less any other user's: their own, and the guests' that their login joined to them."""
    part, login = [], user_id
    for event in reversed(visit):
        if (login := event.user_id or login) == user_id:
            part.append(event)
    return part[::-1]
