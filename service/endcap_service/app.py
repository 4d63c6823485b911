"""One worker's application."""

import asyncio
import gc
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version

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


@asynccontextmanager
async def open_app(settings: Settings, keys: Mapping[Role, str]) -> AsyncIterator[ASGIApp]:
    """The application, with its release open and warm, and its background tasks running."""
    service = Service(settings)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(service.store.close)
        await service.recommender.check_store()
        stack.push_async_callback(service.save_counts)
        background = [service.recommender.watch(), repeatedly(service.save_counts)]
        stack.push_async_callback(_cancel, list(map(asyncio.create_task, background)))
        app = _create_app(service, keys)
        # A batch keeps thousands of young objects alive, which the default threshold would scan over and over.
        gc.set_threshold(50_000)
        gc.freeze()  # nor need a full collection visit every imported module
        yield app


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


def _create_app(service: Service, keys: Mapping[Role, str]) -> ASGIApp:
    settings = service.settings
    api = API(title="Endcap", version=version("endcap"))
    # The gateway tries the routes in this order, so the busiest come first.
    for routes in (lists, item_sets, events, items, search, users, experiments, releases, monitoring):
        api.include_router(routes.create_router(service))
    api.include_router(console.router)
    api.include_router(docs.router)

    gateway = Gateway(api, Authenticator(keys, settings.cors_origins), service.reads.admit, settings.access_log)
    if not settings.cors_origins:
        return gateway
    allowed_headers = ["authorization", "content-encoding"]
    return CORSMiddleware(gateway, settings.cors_origins, allow_methods=["*"], allow_headers=allowed_headers)
