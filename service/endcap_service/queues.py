"""Separate queues for plain, filtered and heavy lists, so that a light request never stands behind many heavy ones.

The queues take turns on the event loop, a batch each. The unit of cost is one plain list.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar

from endcap.catalogue.filters import count_comparisons
from endcap.errors import EndcapError
from endcap.pipeline.request import Query
from endcap.pipeline.rerank import pool_size
from endcap.pipeline.results import Result
from endcap_service.batching import Batcher

BATCH_BUDGET = 64  # a larger batch would gain little, and hold up the event loop
HEAVY_BATCH_BUDGET = 20  # heavy lists gain less from a batch
MAX_LIGHT_COST = 5
MAX_LIGHT_COMPARISONS = 20  # in all of a list's filters and rules
SETUP_COST = 5  # of each set of options in a batch
REASONS_COST = 20
ITEMS_LISTED_PER_UNIT = 50  # or looked up by id
ITEMS_SCANNED_PER_UNIT = 20_000  # by a filter

# Set while a route runs for the public key. It is read here, where every list passes, so that no route can forget it.
PUBLIC_CALL = ContextVar("public_call", default=False)


def estimate_cost(query: Query) -> int:
    listed = pool_size(query.options, query.k)
    named = len(query.item_ids) + len(query.exclude) + len(query.shown)
    cost = 1 + (listed + named) // ITEMS_LISTED_PER_UNIT
    if query.options.reasons:
        cost += REASONS_COST
    return cost


class Queues:
    def __init__(
        self,
        answer: Callable[[list[Query]], Awaitable[Sequence[Result | EndcapError]]],
        catalogue_size: Callable[[], int],
    ) -> None:
        self._catalogue_size = catalogue_size
        self._plain = Batcher[Query, Result]("lists", answer, BATCH_BUDGET, self._setup_cost)
        self._filtered = Batcher[Query, Result]("filtered_lists", answer, BATCH_BUDGET, self._setup_cost)
        self._heavy = Batcher[Query, Result]("heavy_lists", answer, HEAVY_BATCH_BUDGET, self._setup_cost)

    def admit(self) -> None:
        """Refuse any list, before it is parsed, while even the plain ones are waiting too long."""
        self._plain.admit()

    def submit(self, query: Query) -> asyncio.Future[Result]:
        if PUBLIC_CALL.get():
            query = query._replace(hide_logins=True)
        cost = estimate_cost(query)
        comparisons = sum(map(count_comparisons, query.options.all_filters()))
        if cost > MAX_LIGHT_COST or comparisons > MAX_LIGHT_COMPARISONS:
            queue = self._heavy
        elif comparisons:
            queue = self._filtered
        else:
            queue = self._plain
        return queue.submit(query, cost, group=(query.options, query.k))

    def _setup_cost(self, query: Query) -> int:
        filters = query.options.all_filters()
        scan_cost = 1 + self._catalogue_size() // ITEMS_SCANNED_PER_UNIT
        return SETUP_COST + len(filters) * scan_cost + sum(map(count_comparisons, filters))
