"""The routes that answer with a ranked list."""

from typing import Annotated, Literal

import fastapi
from pydantic import BaseModel, Field

from endcap.errors import InputError
from endcap.events.changes import Value
from endcap.events.event import session_actor, user_actor
from endcap.pipeline.request import Query, TaskName
from endcap_service.access import Role
from endcap_service.api import API, Reply
from endcap_service.parameters import (
    MAX_RANKED,
    Id,
    Ids,
    ModelParams,
    PageParams,
    RerankParams,
    SeenParams,
    SessionParams,
    filled_in,
    scenario_of,
)
from endcap_service.service import Service

IN_QUERY = fastapi.Query()


class Reason(BaseModel):
    kind: Literal["item", "repeat", "taste", "popular", "trending"]
    text: str = Field(examples=["Because you bought Tent", "You buy this about every 3 weeks"])
    item_id: str | None = Field(description="The cause, without which the item would score lower.")


class ListItem(BaseModel):
    item_id: str
    score: float = Field(description="Compares within one reply.")
    source: str = Field(description="Where the item came from.")
    attributes: dict[str, Value] = Field(default={}, description="Those that `fields` names.")
    reason: Reason | None = None


class ItemList(BaseModel):
    items: list[ListItem]
    model: str
    release: str
    request_id: str
    degraded: bool = Field(description="The store failed, so the list knows nothing of live events.")
    next_cursor: str | None = Field(default=None, description="Sent with `cursor`; null on the last page.")
    experiment: str | None = None
    arm: str | None = Field(default=None, description="The arm of the experiment that this person is in.")


class Recommend(SeenParams, RerankParams, ModelParams, PageParams):
    pass


class NextItem(Recommend):
    user_id: Id | None = None
    item_id: Ids = Field((), description="The items just seen, oldest first. Repeat the parameter for each.")


class Trending(SeenParams, RerankParams, SessionParams, PageParams):
    user_id: Id | None = Field(None, description="Only to hide what they have seen.")


class Rank(RerankParams, ModelParams):
    user_id: Id | None = None
    item_ids: tuple[Id, ...] = Field(max_length=MAX_RANKED, fail_fast=True)


def add_routes(api: API, service: Service) -> None:
    async def listed(
        task: TaskName, given: Recommend | Trending | Rank, user_id: str | None, item_ids: Ids = ()
    ) -> Reply:
        """The request's parameters come first, then its arm's, then its scenario's."""
        place = arm = None
        scenario = scenario_of(given, service.settings.scenarios)
        if experiment := given.experiment or (scenario and scenario.experiment):
            person = user_actor(user_id) if user_id else given.session_id and session_actor(given.session_id)
            place = service.experiments.place(experiment, person)
            arm = place and service.settings.experiments[experiment][place.arm]
        options = service.options(task, given, filled_in(given, arm))
        if isinstance(given, Rank):
            among = tuple(dict.fromkeys(given.item_ids))
            options, k, cursor = options._replace(among=True, seen="allow"), max(1, len(among)), None
        else:
            among, k, cursor = (), given.k, given.cursor
        release = arm.release if arm else None
        query = Query(options, k, user_id, given.session_id, item_ids, given.exclude, (), release, among)
        reply = await service.page(query, cursor)
        if place:
            service.experiments.shown(place)
            reply |= {"request_id": place.request_id(), "experiment": place.experiment, "arm": place.arm}
        return reply

    @api.endpoint("GET", "/recommend/{user_id:path}", Role.READ, ItemList)
    async def recommend(user_id: Id, parameters: Annotated[Recommend, IN_QUERY]) -> Reply:
        """What this user will want. An unknown user gets bestsellers."""
        return await listed("recommend", parameters, user_id)

    @api.endpoint("GET", "/recommend", Role.READ, ItemList)
    async def recommend_for_guest(parameters: Annotated[Recommend, IN_QUERY]) -> Reply:
        """What a guest will want, going by their `session_id`."""
        return await listed("recommend", parameters, None)

    @api.endpoint("POST", "/next-item", Role.READ, ItemList)
    async def next_item_from_json(body: NextItem) -> Reply:
        """The same as the GET, for histories that are too long for a URL."""
        if not (body.user_id or body.session_id or body.item_id):
            raise InputError("Give a session_id, a user_id or at least one item_id.")
        return await listed("next_item", body, body.user_id, body.item_id)

    @api.endpoint("GET", "/next-item", Role.READ, ItemList)
    async def next_item(parameters: Annotated[NextItem, IN_QUERY]) -> Reply:
        """The next step after a session, a user's history or a list of items."""
        return await next_item_from_json(parameters)

    @api.endpoint("GET", "/trending", Role.READ, ItemList)
    async def trending(parameters: Annotated[Trending, IN_QUERY]) -> Reply:
        """What sells now, live events included."""
        return await listed("trending", parameters, parameters.user_id)

    @api.endpoint("POST", "/rank", Role.READ, ItemList)
    async def rank(body: Rank) -> Reply:
        """Your list, reordered. None is lost: items that are ruled out, unknown or unavailable come last."""
        return await listed("recommend", body, body.user_id)
