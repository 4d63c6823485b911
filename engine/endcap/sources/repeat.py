"""The `repeat` source, or buy-again: the user's own items, by how often and how lately they had them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from endcap.histories import Histories
from endcap.manifest import RepeatServing
from endcap.sources.sparse_scores import SparseEntries, SparseScores

MAX_HALF_LIVES = 60  # so that the oldest event still scores above 0


@dataclass(frozen=True)
class Repeat:
    serving: RepeatServing

    def save(self, folder: Path) -> None:
        """It has no files: all that it reads is in the histories."""

    @classmethod
    def load(cls, folder: Path, serving: RepeatServing) -> Self:
        return cls(serving)

    def score_batch(self, histories: Histories, component_weights: Mapping[str, float]) -> SparseScores:
        in_days = self.serving.unit == "days"
        ages = histories.days_ago[histories.positive_indices] if in_days else histories.baskets_back
        half_lives = (ages / self.serving.half_life).clip(max=MAX_HALF_LIVES)
        rows, _, weights = histories.positive
        decayed = weights * np.exp2(-half_lives, dtype=np.float32)
        # The items themselves, and not the proxies of new ones.
        items = histories.events["item"][histories.positive_indices, None]
        return SparseScores(histories, SparseEntries(rows, items, decayed), histories.catalogue.size)
