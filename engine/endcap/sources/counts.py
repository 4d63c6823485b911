"""The sources that give everyone the same scores. They score every item, so they can fill any list."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from endcap.arrays import Floats, Ints, mapped
from endcap.catalogue import Catalogue
from endcap.event import Event
from endcap.history import Histories, TrainedEvents
from endcap.selection import Eligible, Top, best_of
from endcap.sources.base import Scores

TREND_HALF_LIFE = 3 * 24 * 3600
LEADERS = 16  # for each place of a list
REMEMBERED_EVENTS = 100_000


@dataclass
class SharedScores(Scores):
    scores: Floats  # of the first items; the rest have 0
    queries: int
    name: str | None = None  # set when the scores never change, so that their leaders can be kept

    def top(self, k: int, eligible: Eligible) -> Top:
        """Few people have seen most of the leaders, so a few of those are tried before as many as may be hidden."""
        for depth in (LEADERS * k, None):
            top = self._among_leaders(1 << (depth or k + eligible.most_hidden()).bit_length(), k, eligible)
            if top.scores[:, -1].min() > -np.inf:
                break
        return top

    def _among_leaders(self, depth: int, k: int, eligible: Eligible) -> Top:
        selection = eligible.selection
        leaders = selection.items if selection.count <= depth else selection.memo.get((self.name, depth))
        if leaders is None:
            items, scores = best_of(selection.items, self.scores[None, selection.items], depth)
            leaders = np.sort(items[scores > -np.inf])
            if self.name:
                selection.memo[self.name, depth] = leaders
        return eligible.top_of_some(leaders, self.of(leaders), k)

    def of(self, items: Ints) -> Floats:
        scores = np.where(items < len(self.scores), self.scores.take(items, mode="clip"), 0)
        return np.tile(scores.astype(np.float32), (self.queries if items.ndim == 1 else 1, 1))


class Popular:
    def __init__(self, folder: Path) -> None:
        self._scores = mapped(folder / "scores.npy")

    def ask(self, histories: Histories, shares: Mapping[str, float]) -> SharedScores:
        return SharedScores(self._scores, len(histories), "popular")


class Trending:
    """Counts that fade within days. The release's are taken as of when it was made, and live events add to them."""

    def __init__(self, folder: Path, since: float, as_of: float) -> None:
        self._counts = np.array(mapped(folder / "scores.npy"), np.float64)
        self._trained = (self._counts / (self._counts.max() or 1)).astype(np.float32)
        self._since, self._as_of = since, as_of
        self._counted: dict[int, None] = {}
        self._scores: Floats | None = None
        self.places: dict[int, int] = {}  # how far the store's log has been read

    def add(self, events: Iterable[Event], catalogue: Catalogue, trained_events: TrainedEvents) -> None:
        """One person counts once a day for an item and type, so that no one can make a trend alone."""
        if catalogue.size > len(self._counts):
            self._counts = np.pad(self._counts, (0, catalogue.size - len(self._counts)))
        now = time.time()
        for event in events:
            deed = event.item_id, event.event_type, event.time // 86400
            people = {hash((who, *deed)) for who in (event.owner, event.session_id) if who}
            item = catalogue.find(event.item_id)
            if item >= 0 and event.time > self._since and self._counted.keys().isdisjoint(people):
                growth = 2 ** ((min(event.time, now) - self._as_of) / TREND_HALF_LIFE)
                self._counts[item] += trained_events.weight_of(event.event_type, event.rating) * growth
                self._scores = None
            self._counted.update(dict.fromkeys(people))
        if len(self._counted) > 2 * REMEMBERED_EVENTS:
            self._counted = dict.fromkeys(list(self._counted)[-REMEMBERED_EVENTS:])

    def ask(self, histories: Histories, shares: Mapping[str, float]) -> SharedScores:
        if histories.route != "trending":  # the log is followed for that route alone, and workers must agree
            return SharedScores(self._trained, len(histories))
        if self._scores is None:
            self._scores = self._counts / (self._counts.max() or 1)
        return SharedScores(self._scores, len(histories))
