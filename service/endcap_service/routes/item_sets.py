"""The routes that start from items: alternatives to one, and complements to a cart."""

from typing import Annotated

from pydantic import BaseModel, Field

from endcap.events.changes import Value
from endcap.pipeline.request import Layout, Query
from endcap_service.access import Role
from endcap_service.api import API, Reply
from endcap_service.parameters import MAX_BATCH, FilterParams, Id, PageParams, RerankParams
from endcap_service.routes.lists import IN_QUERY, ItemList, ListItem
from endcap_service.service import Service

MAX_GROUPS, MAX_SIZE = 10, 50
MIN_CANDIDATES = 30


class GroupItem(ListItem):
    value: Value = Field(description="Of the group's attribute.")


class Group(BaseModel):
    attribute: str | None = Field(description="Null in the last group, whose items differ in nothing known.")
    headline: str
    importance: float = Field(description="The attribute's share in telling this pivot's substitutes from the rest.")
    pivot_value: Value
    items: list[GroupItem]


class ItemSets(BaseModel):
    pivot: str
    groups: list[Group]
    model: str
    release: str
    request_id: str
    degraded: bool = Field(description="The store failed, so stock and prices may be out of date.")


class Explain(FilterParams):
    pivot: Id
    groups: int = Field(5, ge=1, le=MAX_GROUPS, description="At most this many groups.")
    size: int = Field(5, ge=1, le=MAX_SIZE, description="At most this many items a group.")
    overlap: int = Field(1, ge=1, le=MAX_GROUPS, description="At most this many groups an item.")


class Similar(RerankParams, PageParams):
    model: Id | None = Field(None, description="Answer from this source, such as `content`.")


class BoughtTogether(RerankParams, PageParams):
    item_id: tuple[Id, ...] = Field(
        min_length=1, max_length=MAX_BATCH, fail_fast=True, description="The cart. Repeat the parameter for each item."
    )


def add_routes(api: API, service: Service) -> None:
    @api.endpoint("GET", "/explain", Role.READ, ItemSets)
    async def explain(parameters: Annotated[Explain, IN_QUERY]) -> Reply:
        """Alternatives to an item, grouped by the attribute to compare on."""
        layout = Layout(parameters.groups, parameters.size, parameters.overlap)
        options = service.options("explain", parameters)._replace(layout=layout)
        candidates = max(MIN_CANDIDATES, layout.groups * layout.size)
        reply = await service.page(Query(options, candidates, item_ids=[parameters.pivot], exclude=parameters.exclude))
        return {"pivot": parameters.pivot, "groups": reply.pop("items"), **reply}

    @api.endpoint("GET", "/similar/{item_id:path}", Role.READ, ItemList)
    async def similar(item_id: Id, parameters: Annotated[Similar, IN_QUERY]) -> Reply:
        """Items like this one, the likeliest substitute first."""
        options = service.options("similar", parameters)
        query = Query(options, parameters.k, item_ids=[item_id], exclude=parameters.exclude)
        return await service.page(query, parameters.cursor)

    @api.endpoint("GET", "/bought-together", Role.READ, ItemList)
    async def bought_together(parameters: Annotated[BoughtTogether, IN_QUERY]) -> Reply:
        """What completes a cart, without its items or their substitutes."""
        options = service.options("bought_together", parameters)
        query = Query(options, parameters.k, item_ids=parameters.item_id, exclude=parameters.exclude)
        return await service.page(query, parameters.cursor)
