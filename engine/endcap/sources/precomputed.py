"""The sources that keep a list for each item: its substitutes (`ex3`) or its complements (`together`)."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from endcap.arrays import Floats, Ints, mapped
from endcap.catalogue.catalogue import Catalogue
from endcap.histories import Histories
from endcap.retrieval.masks import BatchMask
from endcap.retrieval.topk import TopK
from endcap.sources.base import Scores

WINDOW = 50  # of a longer cart or history, the last items count


@dataclass
class ListedScores(Scores):
    catalogue: Catalogue
    items: Ints  # [queries, n] each query's own, distinct but for -1
    scores: Floats

    def top_k(self, k: int, eligible: BatchMask) -> TopK:
        return eligible.top_k_per_query(self.items, self.scores.copy(), k)

    def score_items(self, items: Ints) -> Floats:
        """A new item has its stand-in's score, times how alike the two are."""
        catalogue, items = self.catalogue, np.broadcast_to(items, (len(self.items), items.shape[-1]))
        scores = np.full(items.shape, -np.inf, np.float32)
        for row, (listed, own) in enumerate(zip(self.items, items, strict=True)):
            released = catalogue.as_released(own)
            found = np.flatnonzero(np.isin(released, listed[listed >= 0]))
            order = np.argsort(listed)
            scores[row, found] = self.scores[row, order[np.searchsorted(listed, released[found], sorter=order)]]
            new = found[own[found] >= catalogue.released]
            scores[row, new] *= np.vecdot(catalogue.vectors(own[new]), catalogue.vectors(released[new]))
        return scores


class Related:
    """An item's score is its mean over the lists of the query's items."""

    def __init__(self, folder: Path) -> None:
        self._rows: Ints = mapped(folder / "rows.npy")  # each item's list, which in a large catalogue may be another's
        # [lists + 1, n], padded with -1 and 0. The last is all padding, for the item -1.
        self._items: Ints = mapped(folder / "items.npy")
        self._scores: Floats = mapped(folder / "scores.npy")

    def score_batch(self, histories: Histories, shares: Mapping[str, float]) -> ListedScores:
        given = self._rows[histories.recent(WINDOW) - 1]
        items, scores = self._items[given].reshape(len(given), -1), self._scores[given].reshape(len(given), -1)
        if given.shape[1] > 1:
            items, scores = _summed(items, scores / (given >= 0).sum(axis=1, keepdims=True).clip(1))
        return ListedScores(histories.catalogue, items, scores)


def _summed(items: Ints, scores: Floats) -> tuple[Ints, Floats]:
    """Each row's items once, at their total score, with -1 in place of the repeats."""
    order = np.argsort(items, axis=1, kind="stable")
    items, scores = np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)
    first = np.diff(items, axis=1, prepend=-2) != 0
    totals = np.zeros(scores.shape, np.float32)
    totals[first] = np.add.reduceat(scores.ravel(), np.flatnonzero(first))
    return np.where(first, items, -1), totals
