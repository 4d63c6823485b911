"""Separate queues for plain, filtered and heavy lists, so that a light request never stands behind many heavy ones.

The lanes take turns on the event loop, a batch each. Work is counted in plain lists.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from endcap.errors import EndcapError
from endcap.pipeline.request import Query, Result
from endcap.pipeline.rerank import pool_size
from endcap_service.batching import Batcher

BUDGET = 64  # of a batch: more would gain little, and hold up the event loop
HEAVY, HEAVY_BUDGET = 5, 20  # these gain less from a batch
SETUP = 5  # of each set of rules in a batch
REASONS = 20
ITEMS_A_LIST = 50  # listing or looking up so many items costs about a plain list
SCANNED_A_LIST = 20_000  # and so does searching so many under a filter


def work(query: Query) -> int:
    named = len(query.item_ids) + len(query.exclude) + len(query.shown)
    return 1 + (pool_size(query.options, query.k) + named) // ITEMS_A_LIST + REASONS * query.options.reasons


class Queues:
    def __init__(
        self, answer: Callable[[list[Query]], Awaitable[Sequence[Result | EndcapError]]], items: Callable[[], int]
    ) -> None:
        """`items` gives the size of the catalogue."""

        def setup(query: Query) -> int:
            filters = bool(query.options.filters) + len(query.options.pins)
            return SETUP + filters * (1 + items() // SCANNED_A_LIST)

        self._plain = Batcher[Query, Result]("lists", answer, BUDGET, setup)
        self._filtered = Batcher[Query, Result]("filtered_lists", answer, BUDGET, setup)
        self._heavy = Batcher[Query, Result]("heavy_lists", answer, HEAVY_BUDGET, setup)
        self.admit = self._plain.admit

    def submit(self, query: Query) -> asyncio.Future[Result]:
        options, cost = query.options, work(query)
        lane = self._heavy if cost > HEAVY else self._filtered if options.filters or options.pins else self._plain
        return lane.submit(query, cost, (options, query.k))
