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
from endcap_service import metrics
from endcap_service.access import Authenticator, Role
from endcap_service.api import API, Text
from endcap_service.routes import console, events, experiments, item_sets, items, lists, releases, search, users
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

    api = API(
        Authenticator(keys, settings.cors_origins),
        settings.access_log,
        service.reads.admit,
        title="Endcap",
        version=version("endcap"),
        lifespan=lifespan,
    )
    for routes in (lists, item_sets, experiments, events, items, search, users, releases):
        routes.add_routes(api, service)
    console.add_routes(api)

    @api.endpoint("GET", "/metrics", Role.READ, None)
    async def read_metrics() -> Text:
        """Prometheus metrics, of all this service's workers."""
        recommender = service.recommender
        return Text(metrics.MEDIA_TYPE, metrics.exposition(recommender.release.manifest, recommender.store_is_up))

    @api.get("/health", tags=["public"], operation_id="health")
    async def health() -> dict[str, str]:
        """The process is alive."""
        return {"status": "ok"}

    @api.get("/ready", tags=["public"], operation_id="ready")
    async def ready() -> dict[str, str]:
        """A release is loaded. The store isn't asked: lists are answered without it."""
        return {"status": "ready", "release": service.recommender.release.id}

    if not settings.cors_origins:
        return api
    return CORSMiddleware(api, settings.cors_origins, allow_methods=["*"], allow_headers=["authorization"])
