"""Finding an item or a user to look at."""

import asyncio
import random
from typing import Annotated

from pydantic import BaseModel, Field

from endcap.catalogue.item_changes import Item
from endcap.catalogue.search import search
from endcap.errors import InputError
from endcap.live.items import describe_item
from endcap_service.access import Role
from endcap_service.api import API, Reply
from endcap_service.parameters import MAX_ID, K
from endcap_service.routes.lists import IN_QUERY
from endcap_service.service import Service

MAX_WORDS = 16


class Few(BaseModel, extra="forbid"):
    k: K = 10


class Search(Few):
    q: str = Field("", max_length=MAX_ID, description="An id, or words of a title or an id. Empty matches every item.")


class FoundItems(BaseModel):
    items: list[Item]


class SomeUsers(BaseModel):
    user_ids: list[str]


def add_routes(api: API, service: Service) -> None:
    recommender = service.recommender
    one_at_a_time = asyncio.Lock()  # a scan takes a core, and memory in proportion to the catalogue

    @api.endpoint("GET", "/search", Role.READ, FoundItems)
    async def search_items(parameters: Annotated[Search, IN_QUERY]) -> Reply:
        """Items by title or id, unavailable ones too: an exact id, the newly added or renamed, then the most liked."""
        if len(parameters.q.split()) > MAX_WORDS:
            raise InputError(f"q: Give at most {MAX_WORDS} words.")
        async with one_at_a_time:
            catalogue = await recommender.catalogue()
            changes = list(recommender.changes.latest.values())
            items = await asyncio.to_thread(search, catalogue, changes, parameters.q, parameters.k)
        return {"items": [dict(describe_item(catalogue, item)) for item in items]}

    @api.endpoint("GET", "/users", Role.ADMIN, SomeUsers)
    async def sample_users(parameters: Annotated[Few, IN_QUERY]) -> Reply:
        """At most `k` of the release's users, drawn at random."""
        await recommender.catalogue()  # which brings the erasures too
        users = recommender.release.trained.users
        drawn = map(users.text, random.sample(range(len(users)), min(parameters.k, len(users))))
        return {"user_ids": [user_id for user_id in drawn if not recommender.erased_since_release(user_id)]}
