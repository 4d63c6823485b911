"""Segment's calls, as events."""

from collections.abc import Mapping
from typing import Any

from endcap.events.event import session_actor, user_actor
from endcap.events.weights import CANCEL, PURCHASE, RETURN
from endcap.layouts.documents import Row, rows_of
from endcap.layouts.event_names import EventNames
from endcap_service.service import Service
from endcap_service.webhooks.deliveries import (
    Delivered,
    Fields,
    checked_events,
    layout_of,
    one_for_each_item,
    record,
    units_of,
)

LAYOUT = "segment"
TEXT_COLUMNS = ("user_id", "session_id", "order_id", "event_id", "timestamp")


class SegmentCalls:
    def __init__(self, service: Service) -> None:
        self._service = service
        declarations = service.settings.read
        layouts = declarations.all_layouts()
        self._event_names = EventNames(declarations.event_names, [layouts[LAYOUT]], layouts.values())

    async def receive(self, call: Mapping[str, Any]) -> Delivered:
        layout = layout_of(self._service, LAYOUT)
        rows = rows_of(layout, call)
        if reason := rows[0].label(layout.skip):
            return Delivered(passed_over=[f"It is {reason}."])
        lines = list(map(self._fields, rows))
        first = lines[0]
        lines = one_for_each_item(line for line in lines if line["item_id"])
        if first["event_type"] in (RETURN, CANCEL) and first["order_id"]:
            lines = await self._refunded_lines(first, lines)
        if not lines:
            return Delivered(passed_over=["It names no product."])
        reply = Delivered()
        await record(self._service, checked_events(lines, reply), reply)
        return reply

    def _fields(self, row: Row) -> Fields:
        event_type = self._event_names.type_of(row.column("event_type") or "")
        fields: Fields = {name: row.column(name) for name in TEXT_COLUMNS}
        fields |= {"item_id": row.item_id(), "event_type": event_type, "quantity": row.number("quantity")}
        if event_type == "rating":
            fields["rating"] = row.number("event_value")
        if event_type in (PURCHASE, RETURN, CANCEL) and self._service.settings.segment_revenue:
            fields["price"] = row.number("price")
        if event_type == PURCHASE and fields["order_id"]:
            fields["event_id"] = None  # a reloaded page sends the order again under a new id
        return fields

    async def _refunded_lines(self, refund: Fields, lines: list[Fields]) -> list[Fields]:
        """A refund need not give prices, and without products it is of all that is left of the order."""
        actor = user_actor(refund["user_id"]) if refund["user_id"] else session_actor(refund["session_id"] or "")
        (history,) = await self._service.recommender.read([actor])
        bought: dict[str, Fields] = {}
        returned: dict[str, float] = {}
        for event in history:
            details = event.details or {}
            if details.get("order_id") != refund["order_id"]:
                continue
            if event.event_type == PURCHASE:
                bought[event.item_id] = details
            elif event.event_type in (RETURN, CANCEL) and details.get("event_id") != refund["event_id"]:
                returned[event.item_id] = returned.get(event.item_id, 0) + units_of(details)
        if not lines:
            left = {item_id: units_of(details) - returned.get(item_id, 0) for item_id, details in bought.items()}
            lines = [refund | {"item_id": item_id, "quantity": units} for item_id, units in left.items() if units > 0]
        for line in lines:
            if line["item_id"] in bought:
                line["price"] = bought[line["item_id"]].get("price")
        return lines
