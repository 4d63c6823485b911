"""Export and erasure of a user's data."""

from pydantic import BaseModel, Field

from endcap.live.user_export import export_user
from endcap_service.access import Role
from endcap_service.api import API, Reply
from endcap_service.parameters import Id
from endcap_service.service import Service


class UserEvent(BaseModel, extra="allow"):
    item_id: str
    event_type: str
    origin: str = Field(description="`release` or `store`.")
    timestamp: float | None = None
    position: float | None = None
    rating: float | None = None
    session_id: str | None = None


class User(BaseModel):
    user_id: str
    events: list[UserEvent]


class Erased(BaseModel):
    user_id: str
    erased: bool


def add_routes(api: API, service: Service) -> None:
    @api.endpoint("GET", "/users/{user_id:path}", Role.ADMIN, User)
    async def read_user(user_id: Id) -> Reply:
        """Every event that the current release and the store hold of a user and of their running sessions."""
        return {"user_id": user_id, "events": await export_user(service.recommender, user_id)}

    @api.endpoint("DELETE", "/users/{user_id:path}", Role.ADMIN, Erased)
    async def delete_user(user_id: Id) -> Reply:
        """Erase a user and their sessions. No release serves from their past again, and no training learns from it."""
        service.recommender.require_store()
        await service.store.erase(user_id)
        return {"user_id": user_id, "erased": True}
