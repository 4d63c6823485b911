"""The `repeat` source: buy-again."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from endcap.histories import Histories
from endcap.sources.sparse_scores import Cells, SparseScores

REPEAT_HALF_LIFE_DAYS, REPEAT_HALF_LIFE_STEPS = 90, 20


class Repeat:
    """The user's own items, by how often and how lately they were liked."""

    def __init__(self, folder: Path, half_life: float, unit: str) -> None:
        self._timed = unit == "days"

    def score_batch(self, histories: Histories, shares: Mapping[str, float]) -> SparseScores:
        if self._timed:
            half_lives = histories.days_ago[histories.positive_places] / REPEAT_HALF_LIFE_DAYS
        else:
            half_lives = histories.baskets_back / REPEAT_HALF_LIFE_STEPS
        rows, _, weights = histories.positive
        faded = weights * np.exp2(-half_lives.clip(max=60), dtype=np.float32)
        own = Cells(rows, histories.events["item"][histories.positive_places, None], faded)
        return SparseScores(histories, own, histories.catalogue.size)
