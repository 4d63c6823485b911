"""The sources that add up weights from the items of a history: `neighbours` and `repeat`."""

from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Ints
from endcap.histories import Histories
from endcap.retrieval.masks import BatchMask
from endcap.retrieval.topk import TopK, top_k_among
from endcap.sources.base import Scores

DENSE_FROM = 16  # with a cell for every so many items, filling the whole matrix costs less than sorting them


class Cells(NamedTuple):
    """Entries of a [queries, items] matrix, a line of them at a time.

    SciPy's matrices took 150 µs to make, and their product sweeps the whole catalogue.
    """

    rows: Ints  # [lines], ascending
    items: Ints  # [lines, n]
    values: Floats

    def summed(self) -> tuple[Ints, Floats]:
        """Each cell once and in order: its `row << 32 | item`, and its total."""
        keys = (self.rows[:, None] << 32 | self.items).ravel()
        order = keys.argsort()
        keys = keys[order]
        first = np.append(True, keys[1:] != keys[:-1])[: len(keys)].nonzero()[0]
        return keys[first], np.add.reduceat(self.values.take(order), first, dtype=np.float64).astype(np.float32)


class SparseScores(Scores):
    """The sums of cells. Only items above 0 are proposed.

    New items have their stand-ins' scores, unless the `width` gives them columns of their own.
    """

    floor = 0

    def __init__(self, histories: Histories, cells: Cells, width: int) -> None:
        self._catalogue, self._width, count = histories.catalogue, width, len(histories)
        self._known = np.diff(cells.rows.searchsorted(np.arange(count + 1)))[:, None] > 0
        self._dense: Floats | None = None
        if count * width < DENSE_FROM * cells.items.size:
            self._dense = np.zeros((count, width), np.float32)
            places = (cells.rows[:, None] * width).astype(np.int32) + cells.items
            np.add.at(self._dense.ravel(), places.ravel(), cells.values.ravel())
        else:
            self._keys, self._sums = cells.summed()

    def top_k(self, k: int, eligible: BatchMask) -> TopK:
        released = self._catalogue.released
        if self._dense is not None:
            items, scores = eligible.top_k_dense(self._dense[:, :released], k)
            return TopK(items, np.where(scores > 0, scores, -np.inf))
        rows, items, values = self._keys >> 32, self._keys & 0xFFFFFFFF, self._sums
        kept = ((values > 0) & (items < released) & eligible.selection.mask[items]).nonzero()[0]
        rows = rows[kept]
        columns = np.arange(len(rows)) - rows.searchsorted(np.arange(len(self._known)))[rows]
        shape = len(self._known), columns.max(initial=0) + 1
        own, scores = np.full(shape, -1), np.full(shape, -np.inf, np.float32)
        own[rows, columns], scores[rows, columns] = items[kept], values[kept]
        if not len(eligible.rows):
            return top_k_among(own, scores, k)
        return eligible.top_k_per_query(*top_k_among(own, scores, k + eligible.most_hidden()), k)

    def score_items(self, items: Ints) -> Floats:
        own = items if self._width == self._catalogue.size else self._catalogue.as_released(items)
        rows = np.arange(len(self._known))[:, None]
        if self._dense is not None:
            scores = self._dense[rows, own]
        else:
            keys, wanted = np.append(self._keys, 1 << 62), rows << 32 | own
            places = keys.searchsorted(wanted)
            scores = np.append(self._sums, np.float32(0))[places] * (keys[places] == wanted)
        unproposed = (items >= self._catalogue.released) & (scores <= 0)
        return np.where(self._known & (own >= 0) & ~unproposed, scores, -np.inf)
