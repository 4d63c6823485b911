"""A/B tests: which arm a person is in, and what the people of each arm went on to do."""

import hashlib
import math
import os
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Annotated, ClassVar, NamedTuple

from pydantic import BaseModel, Field, StringConstraints

from endcap.errors import InputError, StoreError
from endcap.events.event import Event, Id
from endcap.events.signals import rating_threshold
from endcap.events.weights import PURCHASE, event_weight
from endcap.pipeline.parameters import Scenario
from endcap.stores.base import Store

Z = 1.959964  # for 95% intervals
MAX_UNSAVED = 200_000  # people who were shown a list while the store was away

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class Arm(Scenario):
    """Parameters as in a scenario, on top of any that it names."""

    FORBIDDEN: ClassVar = {"experiment", "session_id", "cursor"}

    weight: float = Field(1, ge=0, le=1e9)
    release: Id | None = None


Arms = Annotated[dict[Name, Arm], Field(min_length=1)]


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


class Assignment(NamedTuple):
    experiment: str
    arm: str
    person: str  # a digest, which differs from one experiment to the next

    def new_request_id(self) -> str:
        """It says who was shown what, so that no list has to be remembered until an event names it."""
        return ".".join((*self, os.urandom(4).hex()))

    def membership(self, outcome: str) -> tuple[str, str]:
        """The store's set of the people with this outcome, and this person as a member of it."""
        return _set_name(self.experiment, self.arm, outcome), self.person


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

    def assign(self, experiment: str, actor: str | None) -> Assignment | None:
        """From a hash alone, so that every replica agrees. Someone with no id is in no arm."""
        if experiment not in self.configured:
            known = ", ".join(self.configured) or "none"
            raise InputError(f"There is no experiment {experiment!r}. endcap.toml has: {known}.")
        if actor is None:
            return None
        arms = self.configured[experiment]
        digest = hashlib.blake2b(f"{experiment}.{actor}".encode(), digest_size=8).digest()
        cumulative_weights = list(accumulate(arm.weight for arm in arms.values()))
        draw = int.from_bytes(digest[:6]) / 2**48 * cumulative_weights[-1]
        return Assignment(experiment, list(arms)[bisect_right(cumulative_weights, draw)], digest.hex())

    def count_shown(self, assignment: Assignment) -> None:
        """Saved in the background, so that a list never waits for a write."""
        if len(self._unsaved) < MAX_UNSAVED:
            self._unsaved.add(assignment.membership("people"))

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
                members.append(assignment.membership("people"))
                members.append(assignment.membership("clicked"))
                if event.event_type == PURCHASE:
                    members.append(assignment.membership("purchased"))
        if members:
            await self._store.add_to_set(members)

    def _assignment_of(self, event: Event) -> Assignment | None:
        request_id = (event.details or {}).get("request_id") or ""
        match request_id.split("."):
            case [experiment, arm, person, _] if arm in self.configured.get(experiment, ()):
                return Assignment(experiment, arm, person)
        return None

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
