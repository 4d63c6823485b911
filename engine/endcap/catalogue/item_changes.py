"""How callers describe items and changes to them, and the rules that a change must follow."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from endcap.catalogue.catalogue import BUILT_IN
from endcap.catalogue.columns import type_of
from endcap.errors import InputError
from endcap.events.changes import Value
from endcap.manifest import AttributeType

MAX_ITEMS = 1000
MAX_ATTRIBUTES = 200
# Beside values of its own type, an attribute takes these.
ALSO_TAKES: dict[AttributeType, tuple[AttributeType, ...]] = {"text": ("list", "flag"), "list": ("text",)}

Name = Annotated[str, StringConstraints(min_length=1, max_length=256)]
Text = Annotated[str, StringConstraints(max_length=10_000)]
Texts = Annotated[list[Text], Field(max_length=200, fail_fast=True)]
Number = Annotated[float, Field(ge=-1e300, le=1e300)]


class ItemChange(BaseModel, extra="forbid"):
    item_id: Name
    available: bool | None = None
    attributes: dict[Name, bool | Number | Text | Texts | None] = Field(
        {}, max_length=MAX_ATTRIBUTES, description="Only these change. Null removes one."
    )

    def values(self) -> Mapping[str, Value]:
        """By field, `available` among them."""
        if self.available is None:
            return self.attributes
        return {"available": self.available, **self.attributes}


class ItemChanges(BaseModel, extra="forbid"):
    items: list[ItemChange] = Field(max_length=MAX_ITEMS, fail_fast=True)


class Changed(BaseModel):
    added: int
    changed: int


class Item(BaseModel):
    item_id: str
    available: bool
    attributes: dict[str, Value]


def check_changes(items: Sequence[ItemChange], known: Mapping[str, AttributeType]) -> dict[str, AttributeType]:
    """Return the attributes that are new. An attribute keeps its type, or filters on it would miss items in silence."""
    types = dict(known)
    for number, item in enumerate(items):
        if item.available is None and not item.attributes:
            raise InputError(f"items.{number}: Give `available` or `attributes`.")
        for name, value in item.attributes.items():
            if name in BUILT_IN:
                raise InputError(f"items.{number}.attributes: {name} goes beside `attributes`, not in it.")
            if value is None:
                continue
            given = type_of(value)
            held = types.setdefault(name, given)
            if given != held and given not in ALSO_TAKES.get(held, ()):
                raise InputError(f"items.{number}.attributes.{name}: It holds {held}s, but this is a {given}.")
    if len(types) > max(MAX_ATTRIBUTES, len(known)):
        raise InputError(f"The catalogue may have at most {MAX_ATTRIBUTES} attributes.")
    return {name: dtype for name, dtype in types.items() if name not in known}
