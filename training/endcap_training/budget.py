"""Shares out a training's time."""

import math
import time
from collections.abc import Sequence

from endcap.manifest import AUTO
from endcap.retrieval.index import EXACT_ITEMS
from endcap_training.config import TrainConfig
from endcap_training.sources.registry import SOURCES
from endcap_training.validation.splits import MAX_QUERIES

# When `auto` is trained and no budget is given. The networks learn from a large log's head, which stops growing.
SECONDS_PER_MILLION_EVENTS = 9 * 60
MAX_DEFAULT_SECONDS = 60 * 60
ITEM_SETS_SHARE = 0.2  # at most
RANKER_SHARE = 0.2
MAX_RANKER_SECONDS = 90
# The rankers' time goes by the number of held-out queries.
MIN_QUERIES = 1000
QUERIES_PER_SECOND = 40
ITEMS_PER_SECOND = 125  # a query scores the whole catalogue, so a budget that is short for its size pays for fewer
# Exporting and ranking can't be cut short, so time is kept back for them. It goes by the size of the data and the
# speed of the machine, and so is estimated in multiples of the time that preparing the data took.
EXPORT_SECONDS = 3  # for each network, and
EXPORT_FACTOR = 0.4
RANKER_FACTOR = 1.5  # on top of the rankers' share
MIN_NETWORK_SHARE = 0.2  # of what is left goes to one network, however high those estimates are on a busy machine


class Budget:
    """Every time is in seconds, and infinite where there is no limit."""

    def __init__(self, config: TrainConfig, events: int, items: int) -> None:
        self._began = time.monotonic()
        self._cpu_began = time.process_time()
        self._has_rankers = AUTO in config.requested_models
        default = min(SECONDS_PER_MILLION_EVENTS * max(1, events / 1e6), MAX_DEFAULT_SECONDS)
        self._seconds = config.budget or (default if self._has_rankers else math.inf)
        self._deadline = (config.started or self._began) + self._seconds
        self._preparation = 0.0
        shortness = max(1, min(items, EXACT_ITEMS) / (ITEMS_PER_SECOND * self._seconds))
        self.max_queries = int(min(MAX_QUERIES, MIN_QUERIES + QUERIES_PER_SECOND * self._seconds / shortness))

    def end_preparation(self) -> None:
        self._preparation = min(time.monotonic() - self._began, time.process_time() - self._cpu_began)

    def for_item_sets(self, alone: bool) -> float:
        return self._seconds * (1 if alone else ITEM_SETS_SHARE)

    def for_closed_form(self, name: str) -> float:
        share = SOURCES[name].budget_share
        return self._seconds * share if share else math.inf

    def affordable(self, networks: Sequence[str]) -> list[str]:
        """As many as can each train for longer than an export takes. With less, one would learn next to nothing."""
        kept = sorted(networks, key=lambda name: -SOURCES[name].time_weight)
        while kept and self.for_networks(len(kept)) < EXPORT_SECONDS * len(kept):
            kept.pop()
        return [name for name in networks if name in kept]

    def for_networks(self, count: int) -> float:
        """What is left now, less the time to export and rank them."""
        now = time.monotonic()
        left = self._deadline - now
        slowdown = max(1, (now - self._began) / (time.process_time() - self._cpu_began))  # where cores are shared
        preparation = self._preparation * slowdown
        exporting = count * (EXPORT_SECONDS * slowdown + EXPORT_FACTOR * preparation)
        ranking = min(self._seconds * RANKER_SHARE, MAX_RANKER_SECONDS) + RANKER_FACTOR * preparation
        seconds = left - preparation - exporting - (ranking if self._has_rankers else 0)
        return max(seconds, MIN_NETWORK_SHARE * left if count == 1 else 0, 1)
