"""One worker's application."""

import asyncio
import gc
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from endcap.live.recommender import repeatedly
from endcap_service.access import Authenticator, Role
from endcap_service.api import API
from endcap_service.gateway import Gateway
from endcap_service.routes import (
    console,
    docs,
    events,
    experiments,
    item_sets,
    items,
    lists,
    monitoring,
    releases,
    search,
    users,
)
from endcap_service.service import Service
from endcap_service.settings import Settings


def create_app(settings: Settings, keys: Mapping[Role, str]) -> ASGIApp:
    """The release is open and warm before the first connection is accepted."""
    service = Service(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await service.recommender.check_store()
        await service.upkeep()
        chores = [asyncio.create_task(chore) for chore in (service.recommender.watch(), repeatedly(service.upkeep))]
        # A batch keeps thousands of young objects alive, which the default threshold would scan over and over.
        gc.set_threshold(50_000)
        gc.freeze()  # nor need a full collection visit every imported module
        yield
        for chore in chores:
            chore.cancel()
        await asyncio.wait(chores)
        await service.experiments.save()
        await service.store.close()

    api = API(title="Endcap", version=version("endcap"), lifespan=lifespan)
    # The gateway tries the routes in this order, so the busiest come first.
    for routes in (lists, item_sets, events, items, search, users, experiments, releases, monitoring):
        if hasattr(routes, "create_router"):
            api.include_router(routes.create_router(service))
        else:
            routes.add_routes(api, service)
    api.include_router(console.router)
    api.include_router(docs.router)

    gateway = Gateway(api, Authenticator(keys, settings.cors_origins), service.reads.admit, settings.access_log)
    if not settings.cors_origins:
        return gateway
    allowed_headers = ["authorization", "content-encoding"]
    return CORSMiddleware(gateway, settings.cors_origins, allow_methods=["*"], allow_headers=allowed_headers)
