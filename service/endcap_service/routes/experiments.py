"""The results of A/B tests."""

from fastapi import APIRouter
from pydantic import BaseModel

from endcap_service.access import Role
from endcap_service.experiments import ArmResult
from endcap_service.service import Service


class ExperimentResult(BaseModel):
    experiment: str
    arms: list[ArmResult]


class ExperimentResults(BaseModel):
    experiments: list[ExperimentResult]


def create_router(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/experiments", tags=[Role.ADMIN])
    async def read_experiments() -> ExperimentResults:
        """Each arm's click and purchase rates."""
        results = []
        for name, configured_arms in service.experiments.configured.items():
            arms = await service.experiments.results(name)
            for arm in arms:
                arm.problem = await service.config_check.find_problem(configured_arms[arm.arm])
            results.append(ExperimentResult(experiment=name, arms=arms))
        return ExperimentResults(experiments=results)

    return router
