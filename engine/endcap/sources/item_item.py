"""The `neighbours` source: item-to-item weights, summed over the items of a history."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Ints, mapped
from endcap.histories import Histories
from endcap.sources.sparse_scores import (
    Cells,
    SparseScores,
)

WINDOW = 300  # events
MIN_WEIGHT = 0.02  # an event that has faded further is left out


class Weights(NamedTuple):
    lines: Ints  # [items] which line of the other two each has, or -1
    targets: Ints  # [lines, n], padded with 0
    weights: Floats  # likewise


def neighbour_scores(histories: Histories, weights: Weights, fade: float, power: float) -> SparseScores:
    """Each step back counts `fade` times as much as the one after it. An item's total is raised to `power`."""
    rows, items, strengths = histories.positive
    later_events = np.bincount(rows).cumsum()[rows] - np.arange(len(rows))
    deepest = math.log(MIN_WEIGHT, fade) if fade < 1 else math.inf
    kept = ((histories.baskets_back <= deepest) & (later_events <= WINDOW)).nonzero()[0]
    faded = strengths[kept] * fade ** histories.baskets_back[kept]
    keys, totals = Cells(rows[kept], items[kept, None], faded).summed()
    lines = weights.lines[keys & 0xFFFFFFFF]
    keys, totals, lines = keys[lines >= 0], totals[lines >= 0], lines[lines >= 0]
    cells = Cells(keys >> 32, weights.targets.take(lines, 0), weights.weights.take(lines, 0) * totals[:, None] ** power)
    return SparseScores(histories, cells, histories.catalogue.released)


class Neighbours:
    """Item-to-item weights: for `/next-item` those of what follows what, else of what is liked together."""

    def __init__(self, folder: Path, tasks: dict[str, dict[str, float]]) -> None:
        self._routes = routes = {t: {"fade": v["decay"], "power": v["power"]} for t, v in tasks.items()}
        self._weights = {
            task: Weights(*(mapped(folder / f"{task}-{part}.npy") for part in Weights._fields)) for task in routes
        }

    def score_batch(self, histories: Histories, shares: Mapping[str, float]) -> SparseScores:
        task = histories.task if histories.task in self._routes else "recommend"
        return neighbour_scores(histories, self._weights[task], **self._routes[task])
