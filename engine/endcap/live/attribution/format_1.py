"""Format 1 kept an A/B test as a set of people's digests for each arm and outcome.

Those sets still count. A person leaves one when their ledger takes the outcome over, or when they are erased.
"""

from collections.abc import Iterable

from endcap.events.request_ids import Assignment
from endcap.stores.base import Store

OUTCOMES = ("people", "clicked", "purchased")


class Format1Sets:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._has_members: dict[str, bool] = {}  # by name; nothing is ever added

    async def size(self, experiment: str, arm: str, outcome: str) -> int:
        return await self._store.set_size(f"{experiment}.{arm}.{outcome}")

    async def forget(self, outcomes: Iterable[tuple[Assignment, str]]) -> None:
        members = []
        for (experiment, arm, person), outcome in outcomes:
            name = f"{experiment}.{arm}.{outcome}"
            if name not in self._has_members:
                self._has_members[name] = await self._store.set_size(name) > 0
            if self._has_members[name]:
                members.append((name, person))
        await self._store.remove_from_sets(members)
