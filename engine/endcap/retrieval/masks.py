"""Which items a query may be given, and the top-k that respects it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, Ints, pair_key
from endcap.retrieval.topk import TopK, top_k, top_k_among

HIGHEST_KEY = np.iinfo(np.int64).max


class ItemMask:
    """The items that are available and pass a filter. The release has the first `release_size`; the rest came since."""

    def __init__(self, mask: Bools, release_size: int) -> None:
        self.mask = mask
        self.release_size = release_size
        self.count = int(np.count_nonzero(mask[:release_size]))
        self.new = np.flatnonzero(mask[release_size:]) + release_size
        self.size = self.count + len(self.new)

    @cached_property
    def items(self) -> Ints:
        return np.flatnonzero(self.mask[: self.release_size])

    @cached_property
    def penalty(self) -> Floats:
        return np.where(self.mask[: self.release_size], np.float32(0), np.float32(-np.inf))

    @cached_property
    def bitmap(self) -> Ints:
        return np.packbits(self.mask[: self.release_size], bitorder="little")


class BatchMask(NamedTuple):
    """A selection for a whole batch, less the items that single queries hide."""

    selection: ItemMask
    rows: Ints  # query `rows[i]` must not get `items[i]`
    items: Ints

    def only(self, queries: Bools) -> "BatchMask":
        """For a batch of these queries alone."""
        is_kept = queries[self.rows]
        new_rows = queries.cumsum() - 1
        return BatchMask(self.selection, new_rows[self.rows[is_kept]], self.items[is_kept])

    def max_hidden(self) -> int:
        """The highest number of items that any one query hides."""
        return int(np.bincount(self.rows, minlength=1).max())

    def top_k_dense(self, scores: Floats, k: int) -> TopK:
        """From scores [queries, every item of the release], which are left as they were."""
        selection, rows, items = self
        if selection.count < selection.release_size:
            scores = scores + selection.penalty
        if not len(rows):
            return top_k(scores, k)
        scores = np.ascontiguousarray(scores)
        if len(selection.mask) > selection.release_size:
            is_released = items < selection.release_size
            rows = rows[is_released]
            items = items[is_released]
        # Hiding a few cells and restoring them costs less than a copy.
        flat_scores = scores.ravel()
        cells = rows * selection.release_size + items
        hidden_scores = flat_scores[cells]
        flat_scores[cells] = -np.inf
        top = top_k(scores, k)
        flat_scores[cells] = hidden_scores
        return top

    def top_k_subset(self, items: Ints, scores: Floats, k: int) -> TopK:
        """From scores [queries, n] of n selected items, in ascending order. It overwrites the scores."""
        if not len(self.rows):
            return top_k_among(items, scores, k)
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
        keys = pair_key(np.arange(len(items))[:, None], items)
        # The last is above every key, so that each search ends inside the array.
        hidden_keys = np.sort(np.append(pair_key(self.rows, self.items), HIGHEST_KEY))
        is_hidden = hidden_keys[hidden_keys.searchsorted(keys)] == keys
        scores[(items < 0) | ~self.selection.mask[items] | is_hidden] = -np.inf
        return top_k_among(items, scores, k)
