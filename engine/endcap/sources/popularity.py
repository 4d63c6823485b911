"""The sources that give everyone the same scores. They score every item, so they can fill any list."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from endcap.arrays import Floats, Ints, mapped
from endcap.catalogue.catalogue import Catalogue
from endcap.events.event import Event
from endcap.histories import Histories
from endcap.release.interactions import TrainedEvents
from endcap.retrieval.masks import BatchMask, ItemMask
from endcap.retrieval.topk import TopK, top_k_among
from endcap.sources.base import Scores

TREND_HALF_LIFE = 3 * 24 * 3600
LEADERS = 16  # for each place of a list
OVERALL = 8  # leaders of the whole catalogue, for each of a selection's
MAX_RISEN = 1024  # items, before the leaders are found anew
SPARE = 1024  # places for new items, so that the counts are seldom copied
REMEMBERED_EVENTS = 100_000


class Counts:
    """A count for each of the first items, which can only rise. A score is a count over `scale`; the rest have 0."""

    def __init__(self, counts: Floats, scale: float = 1) -> None:
        self._counts, self._scale = counts, scale
        self._leaders: WeakKeyDictionary[ItemMask, dict[int, Ints]] = WeakKeyDictionary()  # and by depth
        self._overall: dict[int, Ints] = {}  # likewise, whatever the selection
        self._risen: set[int] = set()  # only these can have overtaken a leader

    def score_items(self, items: Ints) -> Floats:
        counts = np.where(items < len(self._counts), self._counts.take(items, mode="clip"), 0)
        return (counts / (self._scale or 1)).astype(np.float32, copy=False)

    def add(self, item: int, amount: float) -> None:
        if item >= len(self._counts):
            self._counts = np.pad(self._counts, (0, item + SPARE - len(self._counts)))
        self._counts[item] += amount
        self._scale = max(self._scale, self._counts.item(item))
        self._risen.add(item)
        if len(self._risen) > MAX_RISEN:
            self._leaders.clear()
            self._overall.clear()
            self._risen.clear()

    def leaders(self, selection: ItemMask, depth: int) -> Ints:
        """A selection's highest items of the release, in ascending order."""
        if selection.count <= depth:
            return selection.items
        kept = self._leaders.setdefault(selection, {})
        if depth not in kept:
            kept[depth] = self._highest(self._contenders(selection, depth), depth)
        if not self._risen:
            return kept[depth]
        risen = np.fromiter(self._risen, np.int64)
        risen = risen[risen < selection.released]
        return self._highest(np.union1d(kept[depth], risen[selection.mask[risen]]), depth)

    def _contenders(self, selection: ItemMask, depth: int) -> Ints:
        """Each stock change makes a new selection, which mustn't cost a scan of the catalogue."""
        if depth not in self._overall:
            self._overall[depth] = self._highest(np.arange(selection.released), OVERALL * depth)
        passing = self._overall[depth][selection.mask[self._overall[depth]]]
        return passing if len(passing) >= depth else selection.items

    def _highest(self, items: Ints, depth: int) -> Ints:
        found, scores = top_k_among(items, self._counts[None, items] / (self._scale or 1), depth)
        return np.sort(found[scores > -np.inf])


@dataclass
class SharedScores(Scores):
    counts: Counts
    queries: int

    def top_k(self, k: int, eligible: BatchMask) -> TopK:
        """Few people have seen most of the leaders, so a few of those are tried before as many as may be hidden."""
        for depth in (LEADERS * k, None):
            leaders = self.counts.leaders(eligible.selection, 1 << (depth or k + eligible.most_hidden()).bit_length())
            top = eligible.top_k_subset(leaders, self.score_items(leaders), k)
            if top.scores[:, -1].min() > -np.inf:
                break
        return top

    def score_items(self, items: Ints) -> Floats:
        return np.tile(self.counts.score_items(items), (self.queries if items.ndim == 1 else 1, 1))


class Popular:
    def __init__(self, folder: Path) -> None:
        self._counts = Counts(mapped(folder / "scores.npy"))

    def score_batch(self, histories: Histories, shares: Mapping[str, float]) -> SharedScores:
        return SharedScores(self._counts, len(histories))


class Trending:
    """Counts that fade within days. The release's are taken as of when it was made, and live events add to them."""

    def __init__(self, folder: Path, half_life: float, since: float, as_of: float) -> None:
        counts = np.array(mapped(folder / "scores.npy"), np.float64)
        highest = float(counts.max())
        self._trained, self._live = Counts((counts / (highest or 1)).astype(np.float32)), Counts(counts, highest)
        self._since, self._as_of = since, as_of
        self._counted: dict[int, None] = {}
        self.places: dict[int, int] = {}  # how far the store's log has been read

    def add(self, events: Iterable[Event], catalogue: Catalogue, trained_events: TrainedEvents) -> None:
        """One person counts once a day for an item and type, so that no one can make a trend alone."""
        now = time.time()
        for event in events:
            deed = event.item_id, event.event_type, event.time // 86400
            people = {hash((who, *deed)) for who in (event.actor, event.session_id) if who}
            item = catalogue.find(event.item_id)
            if item >= 0 and event.time > self._since and self._counted.keys().isdisjoint(people):
                growth = 2 ** ((min(event.time, now) - self._as_of) / TREND_HALF_LIFE)
                self._live.add(item, trained_events.weight_of(event.event_type, event.rating) * growth)
            self._counted.update(dict.fromkeys(people))
        if len(self._counted) > 2 * REMEMBERED_EVENTS:
            self._counted = dict.fromkeys(list(self._counted)[-REMEMBERED_EVENTS:])

    def score_batch(self, histories: Histories, shares: Mapping[str, float]) -> SharedScores:
        # The log is followed for that route alone, and workers must agree.
        return SharedScores(self._live if histories.live_counts else self._trained, len(histories))
