"""`POST /events`."""

import time
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from endcap.errors import InputError
from endcap.event import MOST_AHEAD, Event, event_key
from endcap.interest import PURCHASE, RETURN, STRENGTHS, event_type_of
from endcap_service.access import Role
from endcap_service.api import API, Reply
from endcap_service.parameters import MAX_BATCH, Id
from endcap_service.service import Arrival, Service

DETAILS = frozenset({"event_id", "request_id", "order_id", "quantity"})
MILLISECONDS_FROM = 1e11  # as seconds, the year 5138

Amount = Annotated[float, Field(ge=-1e9, le=1e9)]


class NewEvent(BaseModel, extra="forbid"):
    item_id: Id
    user_id: Id | None = None
    session_id: Id | None = Field(None, description="With a `user_id` too, the session's earlier events join the user.")
    event_type: Annotated[str, StringConstraints(max_length=64)] | None = Field(None, examples=["view", "purchase"])
    timestamp: Annotated[float, Field(ge=0, lt=1e14)] | datetime | None = Field(
        None, description="Epoch seconds or milliseconds, or ISO 8601 (UTC unless it says). The default is now."
    )
    event_id: Id | None = Field(None, description="Makes a retry count once.")
    request_id: Id | None = Field(None, description="Of the list that led to the event.")
    order_id: Id | None = None
    rating: Amount | None = None
    quantity: Amount | None = None


class NewEvents(BaseModel, extra="forbid"):
    events: list[NewEvent] = Field(max_length=MAX_BATCH, fail_fast=True)


class Recorded(BaseModel):
    accepted: int
    duplicates: int
    unknown_event_types: list[str] = Field(description="These are stored, and count as views.")


class Clock:
    """Never gives one time twice, so that events without a time keep the order in which they were sent."""

    def __init__(self) -> None:
        self._last = 0

    def now(self) -> float:
        self._last = max(self._last + 1, time.time_ns() // 1000)
        return self._last / 1e6


def _seconds(timestamp: float | datetime) -> float:
    if isinstance(timestamp, datetime):
        return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).timestamp()
    return timestamp / 1000 if timestamp >= MILLISECONDS_FROM else timestamp


def _event(number: int, given: NewEvent, now: float) -> Event:
    if given.user_id is None and given.session_id is None:
        raise InputError(f"events.{number}: Give a user_id or a session_id.")
    when = now if given.timestamp is None else _seconds(given.timestamp)
    if when > now + MOST_AHEAD:  # it would stay the newest event for good
        raise InputError(f"events.{number}.timestamp: It is more than a day in the future.")
    if given.quantity is not None and given.quantity < 0:
        kind = RETURN
    else:
        kind = event_type_of(given.event_type or (PURCHASE if given.order_id or given.quantity else None))
    key = event_key(given.event_id, given.user_id or [given.session_id], given.item_id, kind, when)
    details = {name: getattr(given, name) for name in given.model_fields_set & DETAILS}
    if when > now:
        details["received"] = now
    return Event(0, when, key, given.item_id, kind, given.rating, given.user_id, given.session_id, details or None)


def add_routes(api: API, service: Service) -> None:
    clock = Clock()

    @api.endpoint("POST", "/events", Role.WRITE, Recorded)
    async def record_events(body: NewEvents) -> Reply:
        """Store events. The next request to any worker reflects them. If one is wrong, none is stored."""
        arrived = time.time()
        events = [_event(number, given, clock.now()) for number, given in enumerate(body.events)]
        accepted = sum(await service.writes.submit(Arrival(arrived, events), len(events)))
        unknown = sorted({event.event_type for event in events if event.event_type not in STRENGTHS})
        return {"accepted": accepted, "duplicates": len(events) - accepted, "unknown_event_types": unknown}
