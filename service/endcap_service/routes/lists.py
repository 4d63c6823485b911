"""The routes that answer with a list for a user or a guest."""

from contextlib import suppress
from typing import Annotated

import fastapi
from fastapi import APIRouter

from endcap.errors import InputError, StoreError
from endcap.events.event import Id, session_actor, user_actor
from endcap.pipeline.parameters import NextItem, Rank, Recommend, Trending, find_scenario
from endcap.pipeline.replies import ItemList
from endcap.pipeline.request import Query
from endcap_service.access import Role
from endcap_service.cursors import START, load_shown, save_shown
from endcap_service.experiments import Assignment
from endcap_service.fast_routes import ListRoute
from endcap_service.logs import new_request_id
from endcap_service.service import Service

IN_QUERY = fastapi.Query()

PersonalParams = Recommend | Trending | Rank


async def list_reply(service: Service, query: Query, cursor: str | None = None) -> ItemList:
    """With a cursor, it is the next page, and has the cursor of the page after it."""
    if cursor is not None and cursor != START:
        service.recommender.require_store()
        query = query._replace(shown=await load_shown(service.store, cursor))
    result = await service.reads.submit(query)
    reply: ItemList = {
        "items": result.items,
        "model": result.model,
        "release": result.release,
        "request_id": new_request_id(),
        "degraded": result.degraded,
    }
    if cursor is None:
        return reply
    reply["next_cursor"] = None
    if len(result.items) == query.k and not result.degraded:
        shown = [*query.shown, *(entry["item_id"] for entry in result.items)]
        try:
            reply["next_cursor"] = await save_shown(service.store, shown, service.settings.cursor_seconds)
        except StoreError:
            reply["degraded"] = True
    return reply


async def _personal_reply(service: Service, parameters: PersonalParams, user_id: str | None) -> ItemList:
    scenarios = service.settings.scenarios
    cursor = None if isinstance(parameters, Rank) else parameters.cursor
    assignment = _assign(service, parameters, user_id)
    if assignment:
        arm = service.settings.experiments[assignment.experiment][assignment.arm]
        query = parameters.to_query(scenarios, user_id=user_id, arm=arm)._replace(release=arm.release)
        # If the release lacks something that the arm names, the person gets the default list and is in no arm.
        # A mistake in the request itself is raised again below.
        with suppress(InputError):
            reply = await list_reply(service, query, cursor)
            service.experiments.count_shown(assignment)
            reply["request_id"] = assignment.new_request_id()
            reply["experiment"] = assignment.experiment
            reply["arm"] = assignment.arm
            return reply
    return await list_reply(service, parameters.to_query(scenarios, user_id=user_id), cursor)


def _assign(service: Service, parameters: PersonalParams, user_id: str | None) -> Assignment | None:
    """The A/B arm of the user or else of the session, if the request or its scenario names an experiment."""
    experiment = parameters.experiment
    if experiment is None:
        scenario = find_scenario(parameters.scenario, service.settings.scenarios)
        if scenario is None or scenario.experiment is None:
            return None
        experiment = scenario.experiment
    if user_id:
        return service.experiments.assign(experiment, user_actor(user_id))
    session_id = parameters.session_id
    return service.experiments.assign(experiment, session_actor(session_id) if session_id else None)


def create_router(service: Service) -> APIRouter:
    router = APIRouter(route_class=ListRoute, tags=[Role.READ])

    @router.get("/recommend/{user_id:path}")
    async def recommend(user_id: Id, parameters: Annotated[Recommend, IN_QUERY]) -> ItemList:
        """What this user will want. An unknown user gets bestsellers."""
        return await _personal_reply(service, parameters, user_id)

    @router.get("/recommend")
    async def recommend_for_guest(parameters: Annotated[Recommend, IN_QUERY]) -> ItemList:
        """What a guest will want, going by their `session_id`."""
        return await _personal_reply(service, parameters, None)

    @router.post("/next-item")
    async def next_item_from_json(body: NextItem) -> ItemList:
        """The same as the GET, for histories that are too long for a URL."""
        return await _personal_reply(service, body, body.user_id)

    @router.get("/next-item")
    async def next_item(parameters: Annotated[NextItem, IN_QUERY]) -> ItemList:
        """The next step after a session, a user's history or a list of items."""
        return await _personal_reply(service, parameters, parameters.user_id)

    @router.get("/trending")
    async def trending(parameters: Annotated[Trending, IN_QUERY]) -> ItemList:
        """What sells now, live events included."""
        return await _personal_reply(service, parameters, parameters.user_id)

    @router.post("/rank")
    async def rank(body: Rank) -> ItemList:
        """Your list, reordered. None is lost: items that are ruled out, unknown or unavailable come last."""
        return await _personal_reply(service, body, body.user_id)

    return router
