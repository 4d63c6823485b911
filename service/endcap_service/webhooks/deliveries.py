"""What the senders have in common: the reply, and the way from a document's lines to stored events."""

import time
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from endcap.errors import InputError, invalid
from endcap.events.event import MAX_BATCH, Event, NewEvent, parse_events
from endcap.layouts.layout import Layout
from endcap_service.service import Arrival, Service

Fields = dict[str, Any]  # of a `NewEvent`, not yet checked

_new_event = TypeAdapter(NewEvent)


class Delivered(BaseModel):
    accepted: int = Field(0, description="New events.")
    duplicates: int = 0
    items: int = Field(0, description="Items that were added or changed.")
    passed_over: list[str] = Field([], description="Why the delivery, or a part of it, wasn't used.")


def layout_of(service: Service, name: str) -> Layout:
    return service.settings.read.layout(name, service.recommender.release.manifest.columns)


def units_of(fields: Fields) -> float:
    quantity = fields.get("quantity")
    return 1.0 if quantity is None else float(quantity)


def one_for_each_item(lines: Iterable[Fields]) -> list[Fields]:
    """An item on two lines of an order is one event, so their units are added up, at their mean price."""
    by_item: dict[str, Fields] = {}
    for line in lines:
        earlier = by_item.setdefault(line["item_id"], line)
        units = units_of(earlier) + units_of(line)
        if earlier is line or units <= 0:
            continue
        priced = [each for each in (earlier, line) if each.get("price") is not None]
        price = sum(each["price"] * units_of(each) for each in priced) / units if priced else None
        by_item[line["item_id"]] = earlier | {"quantity": units, "price": price}
    return list(by_item.values())


def checked_events(lines: list[Fields], reply: Delivered) -> list[Event]:
    """A line that breaks a rule of `/events` is passed over. An error would lose the others, and be sent again."""
    if len(lines) > MAX_BATCH:
        raise InputError(f"A delivery may give at most {MAX_BATCH:,} events.")
    events = []
    for fields in lines:
        given = {name: value for name, value in fields.items() if value is not None}
        try:
            events += parse_events([_new_event.validate_python(given)])
        except ValidationError as error:
            reply.passed_over.append(str(invalid(error)))
        except InputError as error:
            reply.passed_over.append(str(error).removeprefix("events.0").lstrip(".: "))
    return events


async def record(service: Service, events: list[Event], reply: Delivered) -> None:
    if events:
        were_new = await service.writes.submit(Arrival(time.time(), events), len(events))
        reply.accepted += sum(were_new)
        reply.duplicates += were_new.count(False)
