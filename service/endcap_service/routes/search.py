"""Finding an item or a user to look at."""

import random
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from endcap.catalogue.item_changes import Item
from endcap.catalogue.search import search
from endcap.errors import InputError
from endcap.events.event import MAX_ID
from endcap.live.items import describe_item
from endcap.pipeline.parameters import K
from endcap_service.access import Role
from endcap_service.batching import Batcher
from endcap_service.service import Service

MAX_WORDS = 16


class Search(BaseModel, extra="forbid"):
    k: K = 10
    q: str = Field("", max_length=MAX_ID, description="An id, or words of a title or an id. Empty matches every item.")


class FoundItems(BaseModel):
    items: list[Item]


class SomeUsers(BaseModel):
    user_ids: list[str]


def create_router(service: Service) -> APIRouter:
    router = APIRouter()
    recommender = service.recommender

    async def run_searches(searches: list[Search]) -> list[FoundItems]:
        catalogue = await recommender.catalogue()
        replies = []
        for parameters in searches:
            items = await search(catalogue, parameters.q, parameters.k)
            replies.append(FoundItems(items=[describe_item(catalogue, item) for item in items]))
        return replies

    # One at a time, since a scan takes a core, and memory in proportion to the catalogue.
    batcher = Batcher[Search, FoundItems]("search", run_searches, budget=1)

    @router.get("/search", tags=[Role.READ])
    async def search_items(parameters: Annotated[Search, Query()]) -> FoundItems:
        """Items by title or id, sold-out ones too: an exact id, the newly added or renamed, then the most popular."""
        if len(parameters.q.split()) > MAX_WORDS:
            raise InputError(f"q: Give at most {MAX_WORDS} words.")
        return await batcher.submit(parameters)

    @router.get("/users", tags=[Role.ADMIN])
    async def sample_users(k: K = 10) -> SomeUsers:
        """At most `k` of the release's users, drawn at random."""
        await recommender.catalogue()  # which brings the erasures too
        users = recommender.release.trained.users
        drawn = map(users.text, random.sample(range(len(users)), min(k, len(users))))
        return SomeUsers(user_ids=[user_id for user_id in drawn if not recommender.erased_since_release(user_id)])

    return router
