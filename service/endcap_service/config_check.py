"""Finds the scenarios and A/B arms that name what the served release lacks, such as a model or an attribute."""

import logging
import time

from endcap.errors import InputError, ReleaseError
from endcap.live.recommender import LiveRecommender
from endcap.live.rules import RuleBook
from endcap.pipeline.arms import Arm
from endcap.pipeline.page import PageContext, scenario_query
from endcap.pipeline.parameters import Scenario
from endcap.pipeline.request import Query
from endcap.pipeline.tasks import TRAINED_TASKS

log = logging.getLogger("endcap")


class ConfigCheck:
    def __init__(self, rule_book: RuleBook, recommender: LiveRecommender) -> None:
        self._rule_book = rule_book
        self._recommender = recommender
        self._checked_release = ""

    async def log_problems(self) -> None:
        """Once for each release that is served."""
        release_id = self._recommender.release.id
        if release_id == self._checked_release:
            return
        self._checked_release = release_id
        rules = self._rule_book.current
        for name, scenario in rules.scenarios.items():
            problem = await self.find_problem(scenario)
            if problem:
                log.error("Release %s refuses the scenario %s. %s", release_id, name, problem)
        for experiment, arms in rules.experiments.items():
            for name, arm in arms.items():
                problem = await self.find_problem(arm)
                if problem:
                    log.error(
                        "The A/B arm %s.%s gets the default list, and isn't counted. %s", experiment, name, problem
                    )

    async def find_problem(self, rule: Scenario) -> str | None:
        """Why a list with these parameters is refused, now or once a dated rule starts, if it is."""
        now = time.time()
        later_starts = (dated.period[0] for dated in rule.dated if dated.period[0] > now)
        try:
            if isinstance(rule, Arm) and rule.release:
                await self.open_release(rule.release)
            queries = [query for moment in (now, *later_starts) for query in self._queries(rule, moment)]
        except InputError as error:
            return str(error)
        results = await self._recommender.answer(queries)
        return next((str(result) for result in results if isinstance(result, InputError)), None)

    async def find_field(self, rule: Scenario, problem: str) -> str | None:
        """The parameter that has this problem by itself, if there is one."""
        for name in sorted(rule.model_fields_set, key=lambda name: (name != "route", name)):
            kept = {name, "route"} & rule.model_fields_set
            alone = rule.model_construct(**{field: getattr(rule, field) for field in kept})
            if await self.find_problem(alone) == problem:
                return name
        return None

    async def open_release(self, release_id: str) -> None:
        """For an arm that names it."""
        try:
            await self._recommender.releases.open_by_id(release_id)
        except ReleaseError as error:
            raise InputError(str(error)) from None

    def _queries(self, rule: Scenario, moment: float) -> list[Query]:
        scenarios = self._rule_book.current.scenarios
        page = PageContext(item_id=self._recommender.release.catalogue.id_of(0))  # for rules with `pivot.`
        if isinstance(rule, Arm):
            query = scenario_query(Scenario.model_construct(), scenarios, page, arm=rule, now=moment)
        else:
            query = scenario_query(rule, scenarios, page, now=moment)
        if "route" in rule.model_fields_set:
            return [query]
        # It may be used on any of these, and each may have another default model.
        return [query._replace(options=query.options._replace(task=task)) for task in TRAINED_TASKS]
