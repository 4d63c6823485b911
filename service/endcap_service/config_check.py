"""Finds the scenarios and A/B arms that name what the served release lacks, such as a model or an attribute."""

import logging

from endcap.errors import InputError
from endcap.live.recommender import Recommender
from endcap.pipeline.arms import Arm
from endcap.pipeline.parameters import Recommend, Scenario
from endcap.pipeline.shelves import in_arm
from endcap.pipeline.tasks import TRAINED_TASKS
from endcap_service.settings import Settings

log = logging.getLogger("endcap")


class ConfigCheck:
    def __init__(self, settings: Settings, recommender: Recommender) -> None:
        self._settings = settings
        self._recommender = recommender
        self._checked_release = ""

    async def log_problems(self) -> None:
        """Once for each release that is served."""
        release_id = self._recommender.release.id
        if release_id == self._checked_release:
            return
        self._checked_release = release_id
        for name, scenario in self._settings.scenarios.items():
            problem = await self.find_problem(scenario)
            if problem:
                log.error("Release %s refuses the scenario %s. %s", release_id, name, problem)
        for experiment, arms in self._settings.experiments.items():
            for name, arm in arms.items():
                problem = await self.find_problem(arm)
                if problem:
                    log.error(
                        "The A/B arm %s.%s gets the default list, and isn't counted. %s", experiment, name, problem
                    )

    async def find_problem(self, defaults: Scenario) -> str | None:
        """Why a list with these parameters is refused now, if it is."""
        query = Recommend.from_keywords(k=1).to_query(self._settings.scenarios, arm=defaults)
        query = query._replace(viewed_item=self._recommender.release.catalogue.id_of(0))  # for rules with `pivot.`
        if isinstance(defaults, Arm):
            query = in_arm(query, defaults)
        # Each of these tasks may have another default model.
        queries = [query._replace(options=query.options._replace(task=task)) for task in TRAINED_TASKS]
        results = await self._recommender.answer(queries)
        return next((str(result) for result in results if isinstance(result, InputError)), None)
