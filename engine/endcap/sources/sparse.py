"""The sources that add up weights from the items of a history: `neighbours` and `repeat`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy import sparse

from endcap.arrays import Floats, Ints, mapped, offsets_of
from endcap.history import Histories, Liked
from endcap.index import EXACT_ITEMS
from endcap.selection import Eligible, Top
from endcap.sources.base import Scores

WINDOW = 300  # events
FAINTEST = 0.02  # an event that has faded further is left out
REPEAT_HALF_LIFE_DAYS, REPEAT_HALF_LIFE_STEPS = 90, 20


class SparseScores(Scores):
    """From a [queries, items] matrix. Only items above 0 are proposed.

    New items have their stand-ins' scores, unless they have columns of their own.
    """

    floor = 0

    def __init__(self, histories: Histories, matrix: sparse.csr_array) -> None:
        self._catalogue, self._matrix = histories.catalogue, matrix
        self._dense = matrix.toarray() if matrix.shape[1] <= EXACT_ITEMS else None
        self._known = np.diff(matrix.indptr) > 0

    def top(self, k: int, eligible: Eligible) -> Top:
        released = self._catalogue.released
        if self._dense is not None:
            return eligible.top_of_all(np.where(self._dense > 0, self._dense, -np.inf)[:, :released], k)
        self._matrix.sort_indices()
        lengths = np.diff(self._matrix.indptr)
        filled = np.arange(max(1, lengths.max())) < lengths[:, None]
        items, scores = np.full(filled.shape, -1), np.zeros(filled.shape, np.float32)
        items[filled], scores[filled] = self._matrix.indices, self._matrix.data
        return eligible.top_of_own(np.where((scores > 0) & (items < released), items, -1), scores, k)

    def of(self, items: Ints) -> Floats:
        own = items if self._matrix.shape[1] == self._catalogue.size else self._catalogue.as_released(items)
        rows, columns = np.broadcast_arrays(np.arange(len(self._known))[:, None], own)
        if self._dense is not None:
            scores = self._dense[rows, columns]
        else:
            scores = self._matrix[rows.ravel(), columns.ravel()].reshape(rows.shape)
        unproposed = (items >= self._catalogue.released) & (scores <= 0)
        return np.where(self._known[:, None] & (own >= 0) & ~unproposed, scores, -np.inf)


def _summed(liked: Liked, shape: tuple[int, int]) -> sparse.csr_array:
    offsets = offsets_of(np.bincount(liked.rows, minlength=shape[0])).astype(np.int32)
    matrix = sparse.csr_array((liked.weights.astype(np.float32), liked.items.astype(np.int32), offsets), shape)
    matrix.sum_duplicates()
    return matrix


def faded_history(histories: Histories, fade: float, power: float) -> sparse.csr_array:
    """Each step back counts `fade` times as much as the one after it. An item's total is raised to `power`."""
    rows, items, weights = histories.liked
    faded = fade**histories.steps_back
    later_events = np.searchsorted(rows, rows, "right") - np.arange(len(rows))
    kept = np.flatnonzero((faded >= FAINTEST) & (later_events <= WINDOW))
    matrix = _summed(
        Liked(rows[kept], items[kept], (weights * faded)[kept]), (len(histories), histories.catalogue.released)
    )
    matrix.data **= power
    return matrix


class Neighbours:
    """Item-to-item weights: for `/next-item` those of what follows what, else of what is liked together."""

    def __init__(self, folder: Path, routes: dict[str, dict[str, float]]) -> None:
        self._routes, self._weights = routes, {}
        for route in routes:
            parts = [mapped(folder / f"{route}-{part}.npy") for part in ("data", "indices", "indptr")]
            self._weights[route] = sparse.csr_array(tuple(parts), shape=(len(parts[2]) - 1,) * 2)

    def ask(self, histories: Histories, shares: Mapping[str, float]) -> SparseScores:
        route = histories.route if histories.route in self._routes else "recommend"
        return SparseScores(histories, faded_history(histories, **self._routes[route]) @ self._weights[route])


class Repeat:
    """The user's own items, by how often and how lately they were liked."""

    def __init__(self, folder: Path, timed: bool) -> None:
        self._timed = timed

    def ask(self, histories: Histories, shares: Mapping[str, float]) -> SparseScores:
        if self._timed:
            half_lives = histories.days_ago[histories.liked_places] / REPEAT_HALF_LIFE_DAYS
        else:
            half_lives = histories.steps_back / REPEAT_HALF_LIFE_STEPS
        rows, _, weights = histories.liked
        own = Liked(rows, histories.events["item"][histories.liked_places], weights * 0.5 ** half_lives.clip(max=60))
        return SparseScores(histories, _summed(own, (len(histories), histories.catalogue.size)))
