"""What a shop sets for its pages."""

from pydantic import BaseModel, IPvAnyNetwork, PositiveInt


class PublicSettings(BaseModel, frozen=True, extra="forbid"):
    public_fields: tuple[str, ...]
    session_rate: PositiveInt  # lists and events a minute
    address_rate: PositiveInt
    trusted_proxy: list[IPvAnyNetwork]
