"""A/B tests: which arm a person is in, and what the people of each arm went on to do."""

import hashlib
import math
import os
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import Field, StringConstraints

from endcap.errors import InputError, StoreError
from endcap.events.event import Event
from endcap.events.weights import PURCHASE, event_weight
from endcap.stores.base import Store
from endcap_service.parameters import Id, Scenario

Z = 1.959964  # for 95% intervals
MAX_UNSAVED = 200_000

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class Arm(Scenario):
    """Parameters as in a scenario, on top of any that it names."""

    UNFIT: ClassVar = {"experiment", "session_id", "cursor"}

    weight: float = Field(1, ge=0, le=1e9)
    release: Id | None = None


Arms = Annotated[dict[Name, Arm], Field(min_length=1)]


class Place(NamedTuple):
    experiment: str
    arm: str
    person: str  # a digest, which differs from one experiment to the next

    def request_id(self) -> str:
        """It says who was shown what, so that no list has to be remembered until an event names it."""
        return ".".join((*self, os.urandom(4).hex()))

    def member(self, outcome: str) -> tuple[str, str]:
        return f"{self.experiment}.{self.arm}.{outcome}", self.person


def wilson(successes: int, trials: int) -> dict[str, float] | None:
    if not trials:
        return None
    rate = successes / trials
    centre, scale = rate + Z**2 / (2 * trials), 1 + Z**2 / trials
    spread = Z * math.sqrt(rate * (1 - rate) / trials + Z**2 / (4 * trials**2))
    return {"rate": rate, "low": max(0, (centre - spread) / scale), "high": min(1, (centre + spread) / scale)}


class Experiments:
    """People are what is split and what is counted. Rates of lists would get intervals that are too narrow."""

    def __init__(self, configured: Mapping[str, Mapping[str, Arm]], store: Store) -> None:
        self.configured, self._store = configured, store
        self._unsaved: set[tuple[str, str]] = set()

    def place(self, experiment: str, actor: str | None) -> Place | None:
        """From a hash alone, so that every replica agrees. Someone with no id is in no arm."""
        if (arms := self.configured.get(experiment)) is None:
            known = ", ".join(self.configured) or "none"
            raise InputError(f"There is no experiment {experiment!r}. endcap.toml has: {known}.")
        if actor is None:
            return None
        digest = hashlib.blake2b(f"{experiment}.{actor}".encode(), digest_size=8).digest()
        bounds = list(accumulate(arm.weight for arm in arms.values()))
        lot = int.from_bytes(digest[:6]) / 2**48 * bounds[-1]
        return Place(experiment, list(arms)[bisect_right(bounds, lot)], digest.hex())

    def shown(self, place: Place) -> None:
        """Saved in the background, so that a list never waits for a write."""
        if len(self._unsaved) < MAX_UNSAVED:
            self._unsaved.add(place.member("people"))

    async def save(self) -> None:
        members, self._unsaved = self._unsaved, set()
        try:
            if members:
                await self._store.add_to_set(list(members))
        except StoreError:
            self._unsaved |= members

    async def count(self, events: Iterable[Event]) -> None:
        members: list[tuple[str, str]] = []
        for event in events:
            parts = ((event.details or {}).get("request_id") or "").split(".")
            if (
                len(parts) == 4
                and parts[1] in self.configured.get(parts[0], ())
                and event_weight(event.event_type, None, None)
            ):
                outcomes = ["people", "clicked", "purchased"] if event.event_type == PURCHASE else ["people", "clicked"]
                members += map(Place(*parts[:3]).member, outcomes)
        if members:
            await self._store.add_to_set(members)

    async def results(self, experiment: str) -> list[dict[str, Any]]:
        await self.save()
        arms, rows = self.configured[experiment], []
        for name, arm in arms.items():
            # People last, since whoever is added to an outcome meanwhile is added to them first.
            purchased, clicked, people = [
                await self._store.set_size(Place(experiment, name, "").member(outcome)[0])
                for outcome in ("purchased", "clicked", "people")
            ]
            rows.append(
                {
                    "arm": name,
                    "share": arm.weight / sum(each.weight for each in arms.values()),
                    "people": people,
                    "clicked": clicked,
                    "purchased": purchased,
                    "click_rate": wilson(clicked, people),
                    "purchase_rate": wilson(purchased, people),
                }
            )
        return rows
