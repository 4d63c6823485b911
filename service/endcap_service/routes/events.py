"""`POST /events`."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, Required

from pydantic import BaseModel, Field, StringConstraints, with_config
from typing_extensions import TypedDict

from endcap.errors import InputError
from endcap.events.event import MAX_SECONDS_AHEAD, Clock, Event, as_event, event_key
from endcap.events.weights import EVENT_WEIGHTS, PURCHASE, RETURN, event_type_of
from endcap_service.access import Role
from endcap_service.api import API, Reply
from endcap_service.parameters import MAX_BATCH, Id
from endcap_service.service import Arrival, Service

DETAILS = frozenset({"event_id", "request_id", "order_id", "quantity"})
MILLISECONDS_FROM = 1e11  # as seconds, the year 5138

Amount = Annotated[float, Field(ge=-1e9, le=1e9)]


# Not a model, which takes twice as long to make.
@with_config(extra="forbid")
class NewEvent(TypedDict, total=False):
    item_id: Required[Id]
    user_id: Id | None
    session_id: Annotated[
        Id | None, Field(description="With a `user_id` too, the session's earlier events join the user.")
    ]
    event_type: Annotated[Annotated[str, StringConstraints(max_length=64)] | None, Field(examples=["view", "purchase"])]
    timestamp: Annotated[
        Annotated[float, Field(ge=0, lt=1e14)] | datetime | None,
        Field(description="Epoch seconds or milliseconds, or ISO 8601 (UTC unless it says). The default is now."),
    ]
    event_id: Annotated[Id | None, Field(description="Makes a retry count once.")]
    request_id: Annotated[Id | None, Field(description="Of the list that led to the event.")]
    order_id: Id | None
    rating: Amount | None
    quantity: Amount | None


class NewEvents(BaseModel, extra="forbid"):
    events: list[NewEvent] = Field(max_length=MAX_BATCH, fail_fast=True)


class Recorded(BaseModel):
    accepted: int
    duplicates: int
    unknown_event_types: list[str] = Field(description="These are stored, and count as views.")


_event_type_of = lru_cache(1000)(event_type_of)


def _seconds(timestamp: float | datetime) -> float:
    if isinstance(timestamp, datetime):
        return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).timestamp()
    return timestamp / 1000 if timestamp >= MILLISECONDS_FROM else timestamp


def _event(number: int, given: NewEvent, now: float) -> Event:
    item_id, user_id, session_id = given["item_id"], given.get("user_id"), given.get("session_id")
    if user_id is None and session_id is None:
        raise InputError(f"events.{number}: Give a user_id or a session_id.")
    when = now if (timestamp := given.get("timestamp")) is None else _seconds(timestamp)
    if when > now + MAX_SECONDS_AHEAD:  # it would stay the newest event for good
        raise InputError(f"events.{number}.timestamp: It is more than a day in the future.")
    details: dict[str, Any] = {} if DETAILS.isdisjoint(given) else {k: v for k, v in given.items() if k in DETAILS}
    if (quantity := given.get("quantity")) is not None and quantity < 0:
        kind = RETURN
    else:
        kind = _event_type_of(given.get("event_type") or (PURCHASE if quantity or given.get("order_id") else None))
    key = event_key(given.get("event_id"), user_id or [session_id], item_id, kind, when)
    if when > now:
        details["received"] = now
    return as_event((0, when, key, item_id, kind, given.get("rating"), user_id, session_id, details or None))


def add_routes(api: API, service: Service) -> None:
    clock = Clock()

    @api.endpoint("POST", "/events", Role.WRITE, Recorded)
    async def record_events(body: NewEvents) -> Reply:
        """Store events. The next request to any worker reflects them. If one is wrong, none is stored."""
        times = clock.take(len(body.events))
        events = [_event(number, given, times[number] / 1e6) for number, given in enumerate(body.events)]
        accepted = sum(await service.writes.submit(Arrival(times.start / 1e6, events), len(events)))
        unknown = sorted({event.event_type for event in events if event.event_type not in EVENT_WEIGHTS})
        return {"accepted": accepted, "duplicates": len(events) - accepted, "unknown_event_types": unknown}
