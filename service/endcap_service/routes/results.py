"""What the shelves and the arms of A/B tests have earned."""

import time
from datetime import date, datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, BeforeValidator

from endcap.live.attribution.results import ExperimentResult, Results, experiment_result, shelf_results
from endcap.live.attribution.totals import MAX_DAYS, date_of
from endcap_service.access import Role
from endcap_service.service import Service

Days = Annotated[int, Query(ge=1, le=MAX_DAYS, description="How many days, in UTC.")]
# Pydantic alone would also take a number, as seconds.
Day = Annotated[date, BeforeValidator(lambda text: datetime.strptime(text, "%Y-%m-%d").date())]
Until = Annotated[Day | None, Query(description="The last of them. The default is today.")]


class ExperimentResults(BaseModel):
    experiments: list[ExperimentResult]


def create_router(service: Service) -> APIRouter:
    router = APIRouter(tags=[Role.ADMIN])

    async def catch_up() -> None:
        """With the latest rules, and with the lists that this worker has just served."""
        await service.recommender.catalogue()
        await service.recommender.save_counts()

    @router.get("/results")
    async def read_results(days: Days = 30, until: Until = None) -> Results:
        """Each shelf's lists, impressions, clicks, purchases and revenue, in all and by day."""
        await catch_up()
        return await shelf_results(service.store, until or date_of(time.time()), days)

    @router.get("/experiments")
    async def read_experiments() -> ExperimentResults:
        """What each arm's people clicked and bought, and who leads."""
        await catch_up()
        results = []
        for name, arms in service.rules.experiments.items():
            result = await experiment_result(service.store, name, arms)
            for arm in result.arms:
                arm.problem = await service.config_check.find_problem(arms[arm.arm])
            results.append(result)
        return ExperimentResults(experiments=results)

    return router
