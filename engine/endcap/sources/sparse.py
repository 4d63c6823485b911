"""The sources that add up weights from the items of a history: `neighbours` and `repeat`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Ints, mapped
from endcap.history import Histories
from endcap.selection import Eligible, Top, best_of
from endcap.sources.base import Scores

WINDOW = 300  # events
FAINTEST = 0.02  # an event that has faded further is left out
DENSE_FROM = 16  # with a cell for every so many items, filling the whole matrix costs less than sorting them
REPEAT_HALF_LIFE_DAYS, REPEAT_HALF_LIFE_STEPS = 90, 20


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


class Weights(NamedTuple):
    lines: Ints  # [items] which line of the other two each has, or -1
    targets: Ints  # [lines, n], padded with 0
    weights: Floats  # likewise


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

    def top(self, k: int, eligible: Eligible) -> Top:
        released = self._catalogue.released
        if self._dense is not None:
            items, scores = eligible.top_of_all(self._dense[:, :released], k)
            return Top(items, np.where(scores > 0, scores, -np.inf))
        rows, items, values = self._keys >> 32, self._keys & 0xFFFFFFFF, self._sums
        kept = ((values > 0) & (items < released) & eligible.selection.mask[items]).nonzero()[0]
        rows = rows[kept]
        columns = np.arange(len(rows)) - rows.searchsorted(np.arange(len(self._known)))[rows]
        shape = len(self._known), columns.max(initial=0) + 1
        own, scores = np.full(shape, -1), np.full(shape, -np.inf, np.float32)
        own[rows, columns], scores[rows, columns] = items[kept], values[kept]
        if not len(eligible.rows):
            return best_of(own, scores, k)
        return eligible.top_of_own(*best_of(own, scores, k + eligible.most_hidden()), k)

    def of(self, items: Ints) -> Floats:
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


def neighbour_scores(histories: Histories, weights: Weights, fade: float, power: float) -> SparseScores:
    """Each step back counts `fade` times as much as the one after it. An item's total is raised to `power`."""
    rows, items, strengths = histories.liked
    later_events = np.bincount(rows).cumsum()[rows] - np.arange(len(rows))
    deepest = math.log(FAINTEST, fade) if fade < 1 else math.inf
    kept = ((histories.steps_back <= deepest) & (later_events <= WINDOW)).nonzero()[0]
    faded = strengths[kept] * fade ** histories.steps_back[kept]
    keys, totals = Cells(rows[kept], items[kept, None], faded).summed()
    lines = weights.lines[keys & 0xFFFFFFFF]
    keys, totals, lines = keys[lines >= 0], totals[lines >= 0], lines[lines >= 0]
    cells = Cells(keys >> 32, weights.targets.take(lines, 0), weights.weights.take(lines, 0) * totals[:, None] ** power)
    return SparseScores(histories, cells, histories.catalogue.released)


class Neighbours:
    """Item-to-item weights: for `/next-item` those of what follows what, else of what is liked together."""

    def __init__(self, folder: Path, routes: dict[str, dict[str, float]]) -> None:
        self._routes = routes
        self._weights = {
            route: Weights(*(mapped(folder / f"{route}-{part}.npy") for part in Weights._fields)) for route in routes
        }

    def ask(self, histories: Histories, shares: Mapping[str, float]) -> SparseScores:
        route = histories.route if histories.route in self._routes else "recommend"
        return neighbour_scores(histories, self._weights[route], **self._routes[route])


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
        faded = weights * np.exp2(-half_lives.clip(max=60), dtype=np.float32)
        own = Cells(rows, histories.events["item"][histories.liked_places, None], faded)
        return SparseScores(histories, own, histories.catalogue.size)
