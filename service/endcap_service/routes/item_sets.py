"""The routes that start from items: alternatives to one, and complements to a cart."""

from typing import Annotated

from fastapi import APIRouter

from endcap.events.event import Id
from endcap.pipeline.parameters import BoughtTogether, Explain, Similar
from endcap.pipeline.replies import ItemList, ItemSets
from endcap_service.access import Role
from endcap_service.fast_routes import ListRoute
from endcap_service.routes.lists import IN_QUERY
from endcap_service.service import Service
from endcap_service.shelves import serve_list, serve_shelf


def create_router(service: Service) -> APIRouter:
    router = APIRouter(route_class=ListRoute, tags=[Role.READ])

    @router.get("/explain")
    async def explain(parameters: Annotated[Explain, IN_QUERY]) -> ItemSets:
        """Alternatives to an item, grouped by the attribute to compare on."""
        served = await serve_shelf(service, parameters)
        return {"pivot": parameters.pivot, "groups": served.result.groups or [], **served.metadata()}

    @router.get("/similar/{item_id:path}")
    async def similar(item_id: Id, parameters: Annotated[Similar, IN_QUERY]) -> ItemList:
        """Items like this one, the likeliest substitute first."""
        return await serve_list(service, parameters, parameters.cursor, pivot=item_id)

    @router.get("/bought-together")
    async def bought_together(parameters: Annotated[BoughtTogether, IN_QUERY]) -> ItemList:
        """What completes a cart, without its items or their substitutes."""
        return await serve_list(service, parameters, parameters.cursor)

    return router
