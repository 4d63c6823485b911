"""The replies of the list routes, as plain dicts. These types also make the OpenAPI document."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from endcap.events.changes import Value

ReasonKind = Literal["item", "repeat", "taste", "popular", "trending", "pinned", "boosted", "other"]


class Reason(TypedDict):
    kind: ReasonKind
    text: Annotated[str, Field(examples=["Because you bought Tent", "You buy this about every 3 weeks"])]
    item_id: Annotated[str | None, Field(description="The cause, without which the item falls clearly in the list.")]


class ListItem(TypedDict):
    item_id: str
    score: Annotated[float, Field(description="Compares within one reply.")]
    source: Annotated[str, Field(description="Where the item came from.")]
    attributes: NotRequired[Annotated[dict[str, Value], Field(description="Those that `fields` names.")]]
    reason: NotRequired[Reason]


class ItemList(TypedDict):
    items: list[ListItem]
    model: str
    release: str
    request_id: str
    degraded: Annotated[bool, Field(description="The store failed, so the list knows nothing of live events.")]
    next_cursor: NotRequired[Annotated[str | None, Field(description="Sent with `cursor`; null on the last page.")]]
    experiment: NotRequired[str]
    arm: NotRequired[Annotated[str, Field(description="The arm of the experiment that this person is in.")]]


class GroupItem(ListItem):
    value: Annotated[Value, Field(description="Of the group's attribute.")]


class Group(TypedDict):
    attribute: Annotated[str | None, Field(description="Null in the last group, whose items differ in nothing known.")]
    headline: str
    importance: Annotated[
        float, Field(description="The attribute's share in telling this pivot's substitutes from the rest.")
    ]
    pivot_value: Value
    items: list[GroupItem]


class ItemSets(TypedDict):
    pivot: str
    groups: list[Group]
    model: str
    release: str
    request_id: str
    degraded: Annotated[bool, Field(description="The store failed, so stock and prices may be out of date.")]
