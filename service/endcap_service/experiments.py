"""A/B tests: which arm a person is in, and what the people of each arm went on to do."""

import math
from collections.abc import Iterable, Mapping

from pydantic import BaseModel, Field

from endcap.errors import StoreError
from endcap.events.event import Event
from endcap.events.request_ids import Assignment, origin_of
from endcap.events.signals import rating_threshold
from endcap.events.weights import PURCHASE, event_weight
from endcap.pipeline.arms import Arm
from endcap.stores.base import Store

Z = 1.959964  # for 95% intervals
MAX_UNSAVED = 200_000  # people who were shown a list while the store was away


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
    problem: str | None = Field(default=None, description="Why its people get the default list for now.")


def _membership(assignment: Assignment, outcome: str) -> tuple[str, str]:
    """The store's set of the people with this outcome, and this person as a member of it."""
    return _set_name(assignment.experiment, assignment.arm, outcome), assignment.person


def _set_name(experiment: str, arm: str, outcome: str) -> str:
    return f"{experiment}.{arm}.{outcome}"


def wilson(successes: int, trials: int) -> Rate | None:
    if not trials:
        return None
    rate = successes / trials
    centre = rate + Z**2 / (2 * trials)
    spread = Z * math.sqrt(rate * (1 - rate) / trials + Z**2 / (4 * trials**2))
    scale = 1 + Z**2 / trials
    return Rate(rate=rate, low=max(0, (centre - spread) / scale), high=min(1, (centre + spread) / scale))


class Experiments:
    """People are what is split and what is counted. Rates of lists would get intervals that are too narrow."""

    def __init__(self, configured: Mapping[str, Mapping[str, Arm]], store: Store) -> None:
        self.configured = configured
        self._store = store
        self._unsaved: set[tuple[str, str]] = set()

    def count_shown(self, assignment: Assignment) -> None:
        """Saved in the background, so that a list never waits for a write."""
        if len(self._unsaved) < MAX_UNSAVED:
            self._unsaved.add(_membership(assignment, "people"))

    async def save(self) -> None:
        members = self._unsaved
        self._unsaved = set()
        try:
            if members:
                await self._store.add_to_set(list(members))
        except StoreError:
            self._unsaved |= members

    async def count(self, events: Iterable[Event], liked_from: float | None) -> None:
        """Only an event that shows interest is an outcome, so a low rating isn't."""
        members: list[tuple[str, str]] = []
        for event in events:
            assignment = self._assignment_of(event)
            if assignment and event_weight(event.event_type, event.rating, rating_threshold(liked_from)):
                members.append(_membership(assignment, "people"))
                members.append(_membership(assignment, "clicked"))
                if event.event_type == PURCHASE:
                    members.append(_membership(assignment, "purchased"))
        if members:
            await self._store.add_to_set(members)

    def _assignment_of(self, event: Event) -> Assignment | None:
        request_id = (event.details or {}).get("request_id") or ""
        assignment = origin_of(request_id).assignment
        return assignment if assignment and assignment.arm in self.configured.get(assignment.experiment, ()) else None

    async def results(self, experiment: str) -> list[ArmResult]:
        await self.save()
        arms = self.configured[experiment]
        total_weight = sum(arm.weight for arm in arms.values())
        results = []
        for name, arm in arms.items():
            purchased = await self._store.set_size(_set_name(experiment, name, "purchased"))
            clicked = await self._store.set_size(_set_name(experiment, name, "clicked"))
            # People last, since whoever is added to an outcome meanwhile is added to them first.
            people = await self._store.set_size(_set_name(experiment, name, "people"))
            result = ArmResult(
                arm=name,
                share=arm.weight / total_weight,
                people=people,
                clicked=clicked,
                purchased=purchased,
                click_rate=wilson(clicked, people),
                purchase_rate=wilson(purchased, people),
            )
            results.append(result)
        return results
