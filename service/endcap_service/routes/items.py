"""The live catalogue."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from endcap.catalogue.catalogue import BUILT_IN, Catalogue
from endcap.catalogue.columns import type_of
from endcap.errors import InputError, NotFoundError
from endcap.events.changes import Change, Value
from endcap.manifest import AttributeType
from endcap_service.access import Role
from endcap_service.api import API, Reply
from endcap_service.batching import Batcher
from endcap_service.parameters import MAX_BATCH, Id
from endcap_service.service import WRITES_A_BATCH, Service

MAX_ATTRIBUTES = 200

Text = Annotated[str, StringConstraints(max_length=10_000)]
Texts = Annotated[list[Text], Field(max_length=200, fail_fast=True)]
Number = Annotated[float, Field(ge=-1e300, le=1e300)]


class ItemChange(BaseModel, extra="forbid"):
    item_id: Id
    available: bool | None = None
    attributes: dict[Id, bool | Number | Text | Texts | None] = Field(
        {}, max_length=MAX_ATTRIBUTES, description="Only these change. Null removes one."
    )


class ItemChanges(BaseModel, extra="forbid"):
    items: list[ItemChange] = Field(max_length=MAX_BATCH, fail_fast=True)


class Changed(BaseModel):
    added: int
    changed: int


class Item(BaseModel):
    item_id: str
    available: bool
    attributes: dict[str, Value]


def described(catalogue: Catalogue, item: int) -> Reply:
    return {
        "item_id": catalogue.id_of(item),
        "available": catalogue.is_available(item),
        "attributes": catalogue.attributes(item),
    }


def _changes(items: list[ItemChange], known: dict[str, AttributeType]) -> list[Change]:
    """An attribute keeps its type, or filters on it would miss items in silence. New ones are added to `known`."""
    changes, types = [], dict(known)
    for number, item in enumerate(items):
        if item.available is not None:
            changes.append(Change(item.item_id, "available", item.available))
        elif not item.attributes:
            raise InputError(f"items.{number}: Give `available` or `attributes`.")
        for name, value in item.attributes.items():
            if name in BUILT_IN:
                raise InputError(f"items.{number}.attributes: {name} goes beside `attributes`, not in it.")
            if value is not None:
                held, given = types.setdefault(name, type_of(value)), type_of(value)
                if held != given and (held, given) not in (("text", "list"), ("list", "text"), ("text", "flag")):
                    raise InputError(f"items.{number}.attributes.{name}: It holds {held}s, but this is a {given}.")
            changes.append(Change(item.item_id, name, value))
    if len(types) > max(MAX_ATTRIBUTES, len(known)):
        raise InputError(f"The catalogue may have at most {MAX_ATTRIBUTES} attributes.")
    known.update(types)
    return changes


def add_routes(api: API, service: Service) -> None:
    async def change_all(calls: list[list[ItemChange]]) -> list[Reply | InputError]:
        """With one look at the store for all of them: a look for each would keep the lists waiting for theirs."""
        catalogue = await service.recommender.catalogue()
        types = {name: column.dtype for name, column in catalogue.columns.items()}
        replies: list[Reply | InputError] = []
        changes: list[Change] = []
        named: set[str] = set()
        for items in calls:
            try:
                changes += _changes(items, types)
            except InputError as error:
                replies.append(error)
                continue
            item_ids = {item.item_id for item in items}
            added = sum(catalogue.find(item_id) < 0 for item_id in item_ids - named)
            replies.append({"added": added, "changed": len(item_ids) - added})
            named |= item_ids
        if changes:
            await service.store.change(changes)
        return replies

    batcher = Batcher[list[ItemChange], Reply]("items", change_all, WRITES_A_BATCH)

    @api.endpoint("PATCH", "/items", Role.WRITE, Changed)
    async def change_items(body: ItemChanges) -> Reply:
        """Change stock and attributes, or add items. The next request to any worker reflects it."""
        return await batcher.submit(body.items, sum(len(item.attributes) or 1 for item in body.items))

    @api.endpoint("GET", "/items/{item_id:path}", Role.READ, Item)
    async def read_item(item_id: Id) -> Reply:
        """An item as it is now."""
        catalogue = await service.recommender.catalogue()
        if (item := catalogue.find(item_id)) < 0:
            raise NotFoundError(f"There is no item {item_id!r}.")
        return described(catalogue, item)
