"""Shares out a training's time."""

import math
import time
from collections.abc import Sequence

from endcap_models.registry import MODELS
from endcap_training.config import TrainConfig
from endcap_training.validation.splits import MAX_QUERIES

USUAL_SECONDS = 9 * 60  # for each million events, when `auto` is trained and no budget is given
EX3_SHARE, NEIGHBOURS_SHARE = 0.2, 0.1  # at most
RANKER_SHARE, MAX_RANKER_SECONDS = 0.15, 60
EXPORT_SECONDS, EXPORT_SHARE = 3, 0.8  # kept back for each network: these, and this share of the time to prepare
RANKING_TIMES = 3.5  # a large log's rankers take up to so many times as long as preparing did
FEW_QUESTIONS, QUESTIONS_A_SECOND = 1000, 40  # the rankers' time goes by their questions


class Budget:
    """Every time is in seconds, and infinite where there is no limit."""

    def __init__(self, config: TrainConfig, events: int) -> None:
        self._began, self._ranks = time.monotonic(), "auto" in config.named
        self._seconds = config.budget or (USUAL_SECONDS * max(1, events / 1e6) if self._ranks else math.inf)
        self._deadline = (config.started or self._began) + self._seconds
        self._cpu, self._preparing = time.process_time(), 0.0
        self.questions = int(min(MAX_QUERIES, FEW_QUESTIONS + QUESTIONS_A_SECOND * self._seconds))
        self.for_neighbours = self._seconds * NEIGHBOURS_SHARE

    def prepared(self) -> None:
        """Exporting and ranking go by the size of the data and the speed of the machine, as the work so far did."""
        self._preparing = min(time.monotonic() - self._began, time.process_time() - self._cpu)

    def for_item_sets(self, alone: bool) -> float:
        return self._seconds * (1 if alone else EX3_SHARE)

    def affordable(self, networks: Sequence[str]) -> list[str]:
        """As many as can each train for longer than an export takes. With less, one would learn next to nothing."""
        kept = sorted(networks, key=lambda name: -MODELS[name].time_share)
        while kept and self.for_networks(len(kept)) < EXPORT_SECONDS * len(kept):
            kept.pop()
        return kept

    def for_networks(self, count: int) -> float:
        """What is left now, less the time to export and rank them."""
        now = time.monotonic()
        crowding = max(1, (now - self._began) / (time.process_time() - self._cpu))  # where cores are shared
        preparing = self._preparing * crowding
        exporting = preparing + count * (EXPORT_SECONDS + EXPORT_SHARE * preparing)
        ranking = max(min(self._seconds * RANKER_SHARE, MAX_RANKER_SECONDS), RANKING_TIMES * preparing)
        return max(1, self._deadline - now - exporting - self._ranks * ranking)
