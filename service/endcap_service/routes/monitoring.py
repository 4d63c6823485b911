"""What a load balancer and Prometheus ask."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from endcap_service import metrics
from endcap_service.access import Role
from endcap_service.service import Service


class Health(BaseModel):
    status: str


class Readiness(Health):
    release: str


def create_router(service: Service) -> APIRouter:
    router = APIRouter()
    recommender = service.recommender

    @router.get("/health", tags=[Role.OPEN])
    async def health() -> Health:
        """The process is alive."""
        return Health(status="ok")

    @router.get("/ready", tags=[Role.OPEN])
    async def ready() -> Readiness:
        """A release is loaded. The store isn't asked: lists are answered without it."""
        return Readiness(status="ready", release=recommender.release.id)

    @router.get("/metrics", tags=[Role.READ], response_class=PlainTextResponse)
    async def read_metrics() -> PlainTextResponse:
        """Prometheus metrics, of all this service's workers."""
        return PlainTextResponse(metrics.Scrape(recommender).render(), media_type=metrics.MEDIA_TYPE)

    return router
