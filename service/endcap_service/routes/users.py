"""Export and erasure of a user's data."""

from typing import Any

from fastapi import APIRouter

from endcap.events.event import Id
from endcap.live.user_export import Erased, User, export_user
from endcap_service.access import Role
from endcap_service.service import Service


def create_router(service: Service) -> APIRouter:
    router = APIRouter(tags=[Role.ADMIN])

    @router.get("/users/{user_id:path}", response_model=User, response_model_exclude_unset=True)
    async def read_user(user_id: Id) -> dict[str, Any]:
        """Every event that the current release and the store hold of a user and of their running sessions.

        With them comes what is kept to credit the user's purchases.
        """
        return await export_user(service.recommender, user_id)

    @router.delete("/users/{user_id:path}")
    async def delete_user(user_id: Id) -> Erased:
        """Erase a user and their sessions. No release serves from their past again, and no training learns from it."""
        await service.recommender.erase(user_id)
        return Erased(user_id=user_id, erased=True)

    return router
