"""The live catalogue."""

from functools import partial

from endcap.catalogue.item_changes import Changed, Item, ItemChange, ItemChanges
from endcap.live import items
from endcap_service.access import Role
from endcap_service.api import API, Reply
from endcap_service.batching import Batcher
from endcap_service.parameters import Id
from endcap_service.service import WRITES_A_BATCH, Service


def add_routes(api: API, service: Service) -> None:
    change_together = partial(items.change_items_together, service.recommender)
    batcher = Batcher[list[ItemChange], Changed]("items", change_together, WRITES_A_BATCH)

    @api.endpoint("PATCH", "/items", Role.WRITE, Changed)
    async def change_items(body: ItemChanges) -> Reply:
        """Change stock and attributes, or add items. The next request to any worker reflects it."""
        return dict(await batcher.submit(body.items, sum(len(item.attributes) or 1 for item in body.items)))

    @api.endpoint("GET", "/items/{item_id:path}", Role.READ, Item)
    async def read_item(item_id: Id) -> Reply:
        """An item as it is now."""
        return dict(await items.read_item(service.recommender, item_id))
