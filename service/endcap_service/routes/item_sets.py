"""The routes that start from items: alternatives to one, and complements to a cart."""

from typing import Annotated

from fastapi import APIRouter

from endcap.events.event import Id
from endcap.pipeline.parameters import BoughtTogether, Explain, Similar
from endcap.pipeline.replies import ItemList, ItemSets
from endcap_service.access import Role
from endcap_service.fast_routes import ListRoute
from endcap_service.logs import new_request_id
from endcap_service.routes.lists import IN_QUERY, list_reply
from endcap_service.service import Service


def create_router(service: Service) -> APIRouter:
    router = APIRouter(route_class=ListRoute, tags=[Role.READ])
    scenarios = service.settings.scenarios

    @router.get("/explain")
    async def explain(parameters: Annotated[Explain, IN_QUERY]) -> ItemSets:
        """Alternatives to an item, grouped by the attribute to compare on."""
        result = await service.reads.submit(parameters.to_query(scenarios))
        return {
            "pivot": parameters.pivot,
            "groups": result.groups or [],
            "model": result.model,
            "release": result.release,
            "request_id": new_request_id(),
            "degraded": result.degraded,
        }

    @router.get("/similar/{item_id:path}")
    async def similar(item_id: Id, parameters: Annotated[Similar, IN_QUERY]) -> ItemList:
        """Items like this one, the likeliest substitute first."""
        return await list_reply(service, parameters.to_query(scenarios, pivot=item_id), parameters.cursor)

    @router.get("/bought-together")
    async def bought_together(parameters: Annotated[BoughtTogether, IN_QUERY]) -> ItemList:
        """What completes a cart, without its items or their substitutes."""
        return await list_reply(service, parameters.to_query(scenarios), parameters.cursor)

    return router
