"""The live catalogue."""

from functools import partial

from fastapi import APIRouter

from endcap.catalogue.item_changes import Changed, Item, ItemChange, ItemChanges
from endcap.events.event import Id
from endcap.live import items
from endcap_service.access import Role
from endcap_service.api import StrictRoute
from endcap_service.batching import Batcher
from endcap_service.service import WRITES_A_BATCH, Service


def create_router(service: Service) -> APIRouter:
    router = APIRouter(route_class=StrictRoute)
    change_together = partial(items.change_items_together, service.recommender)
    batcher = Batcher[list[ItemChange], Changed]("items", change_together, WRITES_A_BATCH)

    @router.patch("/items", tags=[Role.WRITE])
    async def change_items(body: ItemChanges) -> Changed:
        """Change stock and attributes, or add items. The next request to any worker reflects it."""
        return await batcher.submit(body.items, sum(len(item.attributes) or 1 for item in body.items))

    @router.get("/items/{item_id:path}", tags=[Role.READ])
    async def read_item(item_id: Id) -> Item:
        """An item as it is now."""
        return await items.read_item(service.recommender, item_id)

    return router
