"""Shopify's products, as changes to the catalogue.

Updates come in no promised sequence, and a deletion names only an id. So the time and the handle of each product's
last delivery are kept in the store, under `shopify-product:ID`.
"""

import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from endcap.catalogue.catalogue import Catalogue
from endcap.catalogue.dates import parse_date
from endcap.catalogue.item_changes import ItemChange
from endcap.catalogue.products import GROUP
from endcap.catalogue.values import BUILT_IN, as_type
from endcap.errors import InputError, invalid
from endcap.events.changes import Value
from endcap.layouts.documents import Row, rows_of
from endcap.layouts.html_text import html_to_text
from endcap.layouts.layout import plain
from endcap.layouts.paths import look_up
from endcap.live.items import change_items
from endcap_service.service import Service
from endcap_service.webhooks.deliveries import Delivered, layout_of

LAYOUT = "shopify-products-json"
PRODUCT_SECONDS = 400 * 24 * 3600
AFTER_ANY_UPDATE = (sys.maxsize, "")
MAX_TEXT = 10_000  # characters; longer descriptions are cut to what a change may hold
MAX_TEXTS = 200

_description_text = lru_cache(1)(html_to_text)  # a product's variants share it


class RecordedProduct(BaseModel):
    version: tuple[float, str] = (0, "")  # when it was updated, to the second, and when that delivery was triggered
    handle: str | None = None


async def receive_product(service: Service, document: Mapping[str, Any], triggered_at: str) -> Delivered:
    rows = rows_of(layout_of(service, LAYOUT), document)
    handle = rows[0].column(GROUP)
    if handle is None or not document.get("variants"):
        raise InputError("A product needs its handle and its variants.")
    catalogue = await service.recommender.catalogue()
    times = [*look_up(document, "updated_at"), *look_up(document, "variants.updated_at")]
    updated_at = max((parse_date(str(time)) or 0 for time in times), default=0)
    product = RecordedProduct(version=(updated_at, triggered_at), handle=handle)
    shopify_id = document.get("id", handle)
    earlier = await _load(service, shopify_id)
    if product.version < earlier.version:
        return Delivered(passed_over=["A later update of this product has come already."])

    reply = Delivered()
    changes = []
    for row in rows:
        try:
            changes.append(_change(_with_tracking(row, catalogue), catalogue))
        except ValidationError as error:
            reply.passed_over.append(str(invalid(error)))
    # Of a product with over 100 variants, only the first are spelled out.
    if len(look_up(document, "variant_gids")) <= len(rows):
        changes += _withdrawals(catalogue, [handle, earlier.handle], keep={change.item_id for change in changes})
    await _save(service, shopify_id, product)
    await change_items(service.recommender, changes)
    reply.items = len(changes)
    return reply


async def receive_deletion(service: Service, document: Mapping[str, Any]) -> Delivered:
    if "id" not in document:
        raise InputError("A deleted product needs its id.")
    catalogue = await service.recommender.catalogue()
    handle = (await _load(service, document["id"])).handle
    await _save(service, document["id"], RecordedProduct(version=AFTER_ANY_UPDATE, handle=handle))
    if handle is None:
        return Delivered(passed_over=["No update of this product has come, so its items aren't known."])
    changes = _withdrawals(catalogue, [handle], keep=set())
    await change_items(service.recommender, changes)
    return Delivered(items=len(changes))


def _with_tracking(row: Row, catalogue: Catalogue) -> Row:
    """Newer payloads don't say whether stock is tracked, and untracked stock reads 0. The products export does."""
    variant = row.document["variants"]
    if not isinstance(variant, dict) or "inventory_management" in variant:
        return row
    item = catalogue.find(row.item_id() or "")
    is_untracked = item >= 0 and catalogue.attributes(item).get("Inventory") == "untracked"
    variant = variant | {"inventory_management": None if is_untracked else "shopify"}
    return Row(row.layout, {**row.document, "variants": variant})


def _change(row: Row, catalogue: Catalogue) -> ItemChange:
    """Attributes take the catalogue's spelling and type: an export may have made numbers of the sizes."""
    types = catalogue.types()
    spellings = {plain(name): name for name in types}
    attributes: dict[str, Value] = {}
    for name, value in _attributes(row):
        name = spellings.get(plain(name), name)
        if name not in BUILT_IN and (name in types or value is not None):
            attributes.setdefault(name, as_type(value, types[name]) if name in types else value)
    is_available = not row.holds(row.layout.unavailable)
    return ItemChange.model_validate({"item_id": row.item_id(), "available": is_available, "attributes": attributes})


def _attributes(row: Row) -> Iterator[tuple[str, Value]]:
    layout = row.layout
    image_id = row.text("variants.image_id")
    if own_image := image_id and row.text(f"images[id={image_id}].src"):
        yield "image", own_image
    for name, paths in layout.columns.items():
        if name in ("item_id", "item_name") or not paths:
            continue
        text = row.column(name)
        if text is None:
            yield name, None
        elif name == "price":
            yield name, row.number(name)
        elif paths[0] in layout.lists:
            parts = (part.strip() for part in text.split(layout.lists[paths[0]]))
            yield name, list(dict.fromkeys(filter(None, parts)))[:MAX_TEXTS]
        else:
            yield name, (_description_text(text) if name == "description" else text)[:MAX_TEXT] or None
    for name, labels in layout.labels.items():
        yield name, row.label(labels)
    if row.text("variants.title"):  # a product without options has one, called Title
        for number, option in enumerate(look_up(row.document, "options.name"), 1):
            yield str(option), row.text(f"variants.option{number}")


def _withdrawals(catalogue: Catalogue, handles: list[str | None], keep: set[str]) -> list[ItemChange]:
    """Makes a product's other items unavailable: its variants that were deleted or renamed."""
    if GROUP not in catalogue.columns:
        return []
    items = np.flatnonzero(catalogue.column(GROUP).among(list(filter(None, handles)))).tolist()
    item_ids = (catalogue.id_of(item) for item in items if catalogue.is_available(item))
    return [ItemChange(item_id=item_id, available=False) for item_id in item_ids if item_id not in keep]


async def _load(service: Service, shopify_id: object) -> RecordedProduct:
    value = await service.store.get_value(f"shopify-product:{shopify_id}")
    return RecordedProduct.model_validate_json(value) if value else RecordedProduct()


async def _save(service: Service, shopify_id: object, product: RecordedProduct) -> None:
    await service.store.set_value(f"shopify-product:{shopify_id}", product.model_dump_json().encode(), PRODUCT_SECONDS)
