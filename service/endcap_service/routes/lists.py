"""The routes that answer with a ranked list."""

from typing import Annotated

import fastapi
from pydantic import BaseModel, Field

from endcap.changes import Value
from endcap.errors import InputError
from endcap.query import Query
from endcap_service.access import Role
from endcap_service.api import API, Reply
from endcap_service.parameters import MAX_RANKED, Hiding, Id, Ids, Ordering, Paging, Personal
from endcap_service.service import Service

IN_QUERY = fastapi.Query()


class ListItem(BaseModel):
    item_id: str
    score: float = Field(description="Compares within one reply.")
    source: str = Field(description="Where the item came from.")
    attributes: dict[str, Value] = Field(default={}, description="Those that `fields` names.")


class ItemList(BaseModel):
    items: list[ListItem]
    model: str
    release: str
    request_id: str
    degraded: bool = Field(description="The store failed, so the list knows nothing of live events.")
    next_cursor: str | None = Field(default=None, description="Sent with `cursor`; null on the last page.")


class Recommend(Hiding, Ordering, Personal, Paging):
    pass


class NextItem(Recommend):
    user_id: Id | None = None
    item_id: Ids = Field((), description="The items just seen, oldest first. Repeat the parameter for each.")


class Trending(Hiding, Ordering, Paging):
    user_id: Id | None = Field(None, description="Only to hide what they have seen.")
    session_id: Id | None = None


class Rank(Ordering, Personal):
    user_id: Id | None = None
    item_ids: tuple[Id, ...] = Field(max_length=MAX_RANKED, fail_fast=True)


def add_routes(api: API, service: Service) -> None:
    async def recommendations(user_id: str | None, given: Recommend) -> Reply:
        rules = service.rules("recommend", given)
        return await service.page(Query(rules, given.k, user_id, given.session_id, (), given.exclude), given.cursor)

    @api.endpoint("GET", "/recommend/{user_id:path}", Role.READ, ItemList)
    async def recommend(user_id: Id, parameters: Annotated[Recommend, IN_QUERY]) -> Reply:
        """What this user will want. An unknown user gets bestsellers."""
        return await recommendations(user_id, parameters)

    @api.endpoint("GET", "/recommend", Role.READ, ItemList)
    async def recommend_for_guest(parameters: Annotated[Recommend, IN_QUERY]) -> Reply:
        """What a guest will want, going by their `session_id`."""
        return await recommendations(None, parameters)

    @api.endpoint("POST", "/next-item", Role.READ, ItemList)
    async def next_item_from_json(body: NextItem) -> Reply:
        """The same as the GET, for histories that are too long for a URL."""
        if not (body.user_id or body.session_id or body.item_id):
            raise InputError("Give a session_id, a user_id or at least one item_id.")
        rules = service.rules("next_item", body)
        return await service.page(
            Query(rules, body.k, body.user_id, body.session_id, body.item_id, body.exclude), body.cursor
        )

    @api.endpoint("GET", "/next-item", Role.READ, ItemList)
    async def next_item(parameters: Annotated[NextItem, IN_QUERY]) -> Reply:
        """The next step after a session, a user's history or a list of items."""
        return await next_item_from_json(parameters)

    @api.endpoint("GET", "/trending", Role.READ, ItemList)
    async def trending(parameters: Annotated[Trending, IN_QUERY]) -> Reply:
        """What sells now, live events included."""
        rules = service.rules("trending", parameters)
        query = Query(rules, parameters.k, parameters.user_id, parameters.session_id, exclude=parameters.exclude)
        return await service.page(query, parameters.cursor)

    @api.endpoint("POST", "/rank", Role.READ, ItemList)
    async def rank(body: Rank) -> Reply:
        """Your list, reordered. None is lost: items that are ruled out, unknown or unavailable come last."""
        among = tuple(dict.fromkeys(body.item_ids))
        rules = service.rules("recommend", body)._replace(among=among, seen="allow")
        return await service.page(Query(rules, max(1, len(among)), body.user_id, body.session_id, exclude=body.exclude))
