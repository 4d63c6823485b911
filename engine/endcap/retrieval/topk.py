"""The k highest scores of each query, with ties broken alike for every k."""

from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Ints

LOWEST = np.finfo(np.float32).min
FOLDS = 16


class TopK(NamedTuple):
    """[queries, k], best first. Where there were too few items, the score is -inf."""

    items: Ints
    scores: Floats

    @classmethod
    def empty(cls, count: int, k: int) -> "TopK":
        return cls(np.full((count, k), -1), np.full((count, k), -np.inf, np.float32))


def top_k(scores: Floats, k: int) -> TopK:
    """The k highest columns of each row. Ties go to the first, so that a short list always starts a longer one."""
    scores = np.ascontiguousarray(scores, np.float32)
    count, width = scores.shape
    places = (scores >= _floors(scores, k)).ravel().nonzero()[0]
    if count == 1:  # with a third of the calls
        places = places[(-scores[0, places]).argsort(kind="stable")[:k]]
        if len(places) == k:
            return TopK(places[None], scores[:, places])
    if not len(places):
        return TopK.empty(count, k)
    # Row, falling score and column in one integer: a plain sort is vectorised, and many times as fast as a stable one.
    rows, columns = np.divmod(places, width)
    bits, shift = (0 - scores.take(places)).view(np.int32), width.bit_length()
    keys = ((rows << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF)) << shift) + columns
    keys.sort()
    ordered = keys & (1 << shift) - 1
    bounds = rows.searchsorted(np.arange(count + 1))
    wanted = bounds[:-1, None] + np.arange(k)
    found = wanted < bounds[1:, None]
    values = scores[rows, ordered].take(wanted, mode="clip")
    return TopK(np.where(found, ordered.take(wanted, mode="clip"), -1), np.where(found, values, -np.inf))


def _floors(scores: Floats, k: int) -> Floats:
    """[queries, 1] a finite score that each row's best k reach, and few others do."""
    count, width = scores.shape
    if width <= k:
        return np.full((count, 1), LOWEST)
    # If k groups of columns reach a score, so do k columns; and a maximum costs a tenth of a partition.
    folds = min(FOLDS, width // (4 * k)) if scores.size > 10_000 else 1
    highs = scores[:, : width - width % folds].reshape(count, folds, -1).max(axis=1) if folds > 1 else scores.copy()
    highs.partition(-k)
    floors: Floats = np.fmax(highs[:, -k, None], LOWEST)
    return floors


def top_k_among(items: Ints, scores: Floats, k: int) -> TopK:
    """The same for scores [queries, n] of `items`, which are [n] or [queries, n]."""
    columns, values = top_k(scores, k)
    if not items.shape[-1]:
        return TopK(columns, values)
    return TopK(items[columns] if items.ndim == 1 else items[np.arange(len(items))[:, None], columns], values)
