"""The results of A/B tests."""

from pydantic import BaseModel, Field

from endcap_service.access import Role
from endcap_service.api import API, Reply
from endcap_service.service import Service


class Rate(BaseModel):
    """With its 95% Wilson interval."""

    rate: float
    low: float
    high: float


class ArmResult(BaseModel):
    arm: str
    share: float
    people: int = Field(description="Who were shown a list.")
    clicked: int = Field(description="People with any sign of interest that carried a list's `request_id`.")
    purchased: int
    click_rate: Rate | None
    purchase_rate: Rate | None


class ExperimentResult(BaseModel):
    experiment: str
    arms: list[ArmResult]


class ExperimentResults(BaseModel):
    experiments: list[ExperimentResult]


def add_routes(api: API, service: Service) -> None:
    @api.endpoint("GET", "/experiments", Role.ADMIN, ExperimentResults)
    async def read_experiments() -> Reply:
        """Each arm's click and purchase rates."""
        experiments = service.experiments
        return {
            "experiments": [
                {"experiment": name, "arms": await experiments.results(name)} for name in experiments.configured
            ]
        }
