"""Which items a query may be given, and the top-k that respects it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap.retrieval.topk import TopK, top_k, top_k_among


class ItemMask:
    """The items that are available and pass a filter. The release has the first `released`; the rest came since."""

    def __init__(self, mask: Bools, released: int) -> None:
        self.mask, self.released = mask, released
        self.count = int(np.count_nonzero(mask[:released]))
        self.new = np.flatnonzero(mask[released:]) + released
        self.size = self.count + len(self.new)

    @cached_property
    def items(self) -> Ints:
        return np.flatnonzero(self.mask[: self.released])

    @cached_property
    def penalty(self) -> Floats:
        return np.where(self.mask[: self.released], np.float32(0), np.float32(-np.inf))

    @cached_property
    def bitmap(self) -> Ints:
        return np.packbits(self.mask[: self.released], bitorder="little")


class BatchMask(NamedTuple):
    """A selection for a whole batch, less the items that single queries hide."""

    selection: ItemMask
    rows: Ints  # query `rows[i]` must not get `items[i]`
    items: Ints

    def only(self, queries: Bools) -> "BatchMask":
        """For a batch of these queries alone."""
        kept = queries[self.rows]
        return BatchMask(self.selection, (queries.cumsum() - 1)[self.rows[kept]], self.items[kept])

    def most_hidden(self) -> int:
        return int(np.bincount(self.rows, minlength=1).max())

    def top_k_dense(self, scores: Floats, k: int) -> TopK:
        """From scores [queries, every item of the release], which are left as they were."""
        selection, rows, items = self
        scores = scores + selection.penalty if selection.count < selection.released else np.ascontiguousarray(scores)
        if len(selection.mask) > selection.released:
            rows, items = rows[items < selection.released], items[items < selection.released]
        cells, places = scores.ravel(), rows * selection.released + items
        hidden, cells[places] = cells[places], -np.inf
        top = top_k(scores, k)
        cells[places] = hidden
        return top

    def top_k_subset(self, items: Ints, scores: Floats, k: int) -> TopK:
        """From scores [queries, n] of n selected items, in ascending order. It overwrites the scores."""
        if len(self.selection.mask) < 30 * len(self.items):  # then a table costs less than a search for each
            table = np.full(len(self.selection.mask), -1)
            table[items] = np.arange(len(items))
            columns = table.take(self.items)
            hidden = (columns >= 0).nonzero()[0]
        else:
            columns = items.searchsorted(self.items)
            hidden = (np.append(items, -1)[columns] == self.items).nonzero()[0]
        scores[self.rows[hidden], columns[hidden]] = -np.inf
        return top_k_among(items, scores, k)

    def top_k_per_query(self, items: Ints, scores: Floats, k: int) -> TopK:
        """From each query's own candidates [queries, n], distinct but for any -1. It overwrites the scores."""
        mask = self.selection.mask
        pairs = np.arange(len(items))[:, None] * len(mask) + items
        hidden = np.sort(np.append(self.rows * len(mask) + self.items, len(items) * len(mask)))
        scores[(items < 0) | ~mask[items] | (hidden[np.searchsorted(hidden, pairs)] == pairs)] = -np.inf
        return top_k_among(items, scores, k)
