"""A shelf is a place on a shop's page that shows a list. Here a request and the shop's rules become its query."""

from collections.abc import Mapping
from typing import NamedTuple

from endcap.events.event import session_actor, user_actor
from endcap.events.request_ids import Assignment
from endcap.pipeline.arms import Arm, Experiments, assign
from endcap.pipeline.parameters import FilterParams, Scenario, find_scenario
from endcap.pipeline.request import Query
from endcap.pipeline.tasks import TASKS


class Rules(NamedTuple):
    """What the shop has set up."""

    scenarios: Mapping[str, Scenario]
    experiments: Experiments


class Shelf(NamedTuple):
    name: str  # its scenario's or, without one, its route's
    query: Query
    assignment: Assignment | None = None
    default_query: Query | None = None  # without the arm

    def without_arm(self) -> "Shelf":
        """For when the release lacks something that the arm names. The person is then in no arm."""
        return Shelf(self.name, self.default_query or self.query)


def resolve_shelf(
    parameters: FilterParams, rules: Rules, *, user_id: str | None = None, pivot: str | None = None
) -> Shelf:
    """The arm is that of the user or else of the session, if the request or its scenario names an experiment."""
    name = parameters.scenario or parameters.route_name
    query = parameters.to_query(rules.scenarios, user_id=user_id, pivot=pivot)
    scenario = find_scenario(parameters.scenario, rules.scenarios)
    experiment = parameters.experiment or (scenario.experiment if scenario else None)
    if experiment is None:
        return Shelf(name, query)
    assignment = assign(rules.experiments, experiment, _actor_of(query))
    if assignment is None:
        return Shelf(name, query)
    arm = rules.experiments[experiment][assignment.arm]
    arm_query = parameters.to_query(rules.scenarios, user_id=user_id, pivot=pivot, arm=arm)
    return Shelf(name, in_arm(arm_query, arm), assignment, query)


def in_arm(query: Query, arm: Arm) -> Query:
    """With the arm's release and holdout. Its other parameters are in the query already."""
    options = query.options
    if arm.holdout == "bestsellers" and not TASKS[options.task].required_source:
        options = options._replace(model="popular", component_weights=())
    elif arm.holdout:
        options = options._replace(lists_nothing=True)
    return query._replace(options=options, release=arm.release)


def _actor_of(query: Query) -> str | None:
    if query.user_id is not None:
        return user_actor(query.user_id)
    return None if query.session_id is None else session_actor(query.session_id)
