"""Which items a query may be given, and the top-k that respects it."""

from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

import faiss
import numpy as np

from endcap.arrays import Bools, Floats, Ints


class Top(NamedTuple):
    """[queries, k], best first. Where there were too few items, the score is -inf."""

    items: Ints
    scores: Floats


def best(scores: Floats, k: int) -> Top:
    """The k highest columns of each row. Ties go to the first, so that a short list always starts a longer one."""
    values, columns = faiss.kmax(scores, k + 1)
    values[columns < 0] = -np.inf
    for row in np.flatnonzero(((values[:, 1:] == values[:, :-1]) & (columns[:, 1:] >= 0)).any(axis=1)):
        contenders = np.flatnonzero(scores[row] >= values[row][columns[row] >= 0][-1])
        winners = contenders[np.argsort(-scores[row, contenders], kind="stable")[: k + 1]]
        columns[row, : len(winners)] = winners
    return Top(columns[:, :k], values[:, :k])


def best_of(items: Ints, scores: Floats, k: int) -> Top:
    """The same for scores [queries, n] of `items`, which are [n] or [queries, n]."""
    columns, values = best(scores, k)
    if not items.shape[-1]:
        return Top(columns, values)
    return Top(items[columns] if items.ndim == 1 else np.take_along_axis(items, columns, 1), values)


class Selection:
    """The items that are available and pass a filter. The release has the first `released`; the rest came since."""

    def __init__(self, mask: Bools, released: int) -> None:
        self.mask, self.released = mask, released
        self.count = int(np.count_nonzero(mask[:released]))
        self.new = np.flatnonzero(mask[released:]) + released
        self.memo: dict[Hashable, Ints] = {}  # for what a source works out from the selection alone

    @cached_property
    def items(self) -> Ints:
        return np.flatnonzero(self.mask[: self.released])

    @cached_property
    def penalty(self) -> Floats:
        return np.where(self.mask[: self.released], np.float32(0), np.float32(-np.inf))

    @cached_property
    def bitmap(self) -> Ints:
        return np.packbits(self.mask[: self.released], bitorder="little")


class Eligible(NamedTuple):
    """A selection for a whole batch, less the items that single queries hide. Its methods overwrite `scores`."""

    selection: Selection
    rows: Ints  # query `rows[i]` must not get `items[i]`
    items: Ints

    def most_hidden(self) -> int:
        return int(np.bincount(self.rows, minlength=1).max())

    def top_of_all(self, scores: Floats, k: int) -> Top:
        """From scores [queries, every item of the release]."""
        selection, rows, items = self
        if selection.count < selection.released:
            scores += selection.penalty
        if len(selection.mask) > selection.released:
            rows, items = rows[items < selection.released], items[items < selection.released]
        scores[rows, items] = -np.inf
        return best(scores, k)

    def top_of_some(self, items: Ints, scores: Floats, k: int) -> Top:
        """From scores [queries, n] of n selected items, in ascending order."""
        if len(items):
            columns = np.searchsorted(items, self.items).clip(max=len(items) - 1)
            hidden = items[columns] == self.items
            scores[self.rows[hidden], columns[hidden]] = -np.inf
        return best_of(items, scores, k)

    def top_of_own(self, items: Ints, scores: Floats, k: int) -> Top:
        """From each query's own candidates [queries, n], which are distinct but for any -1."""
        mask = self.selection.mask
        pairs = np.arange(len(items))[:, None] * len(mask) + items
        hidden = np.sort(np.append(self.rows * len(mask) + self.items, len(items) * len(mask)))
        scores[(items < 0) | ~mask[items] | (hidden[np.searchsorted(hidden, pairs)] == pairs)] = -np.inf
        return best_of(items, scores, k)
