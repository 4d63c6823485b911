"""What each query's user has done, as the sources read it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from endcap.arrays import Floats, Ints
from endcap.catalogue.catalogue import Catalogue

# A weight of 1 is the log's usual sign of interest, and 0 is none.
RECORD = np.dtype(
    [("time", "<f8"), ("item", "<i4"), ("weight", "<f4"), ("rating", "<f4"), ("kind", "<u2"), ("live", "<u2")]
)
DAY = 24 * 3600


class Positives(NamedTuple):
    """The events that show interest, query by query and oldest first, with stand-ins for new items."""

    rows: Ints
    items: Ints
    weights: Floats


@dataclass
class Histories:
    """A batch's events laid end to end: `events[i]` belongs to query `rows[i]`."""

    catalogue: Catalogue
    task: str  # a trained one, whose settings the sources use
    users: Ints  # [queries] rows of the release; -1 where it doesn't know the user
    now: Floats  # [queries] when each is asked
    rows: Ints
    events: NDArray[np.void]
    lag: float = 0  # how much newer than their times the release's events are taken to be
    ablated_item: Ints | None = None  # [queries] an item to take out of each trained user vector, or -1
    live_counts: bool = False  # whether `trending` also counts the events that came after the training

    def __len__(self) -> int:
        return len(self.users)

    def only(self, row: int) -> "Histories":
        one, events = slice(row, row + 1), self.events[self.rows == row]
        return replace(
            self, users=self.users[one], now=self.now[one], rows=np.zeros(len(events), np.int64), events=events
        )

    @cached_property
    def positive_places(self) -> Ints:
        """Where the events of `positive` are in `events`."""
        return self._with_proxy_items((self.events["weight"] > 0).nonzero()[0])

    @cached_property
    def positive(self) -> Positives:
        return self._positive(self.positive_places)

    @cached_property
    def positive_live(self) -> Positives:
        live = (self.events["live"] > 0).nonzero()[0]
        return self._positive(self._with_proxy_items(live[self.events["weight"][live] > 0]))

    @cached_property
    def baskets_back(self) -> Ints:
        """For each event of `positive`, how many later times its history has. An order's lines share one."""
        rows, times = self.positive.rows, self.events["time"][self.positive_places]
        steps: Ints = np.zeros(len(times), np.int64)
        (times[1:] != times[:-1]).cumsum(out=steps[1:])
        lasts: Ints = np.bincount(rows).cumsum() - 1
        return steps[lasts[rows]] - steps

    @cached_property
    def days_ago(self) -> Floats:
        """For each of `events`."""
        seconds: Floats = self.now[self.rows] - self.events["time"] - self.lag * (self.events["live"] == 0)
        return np.maximum(seconds, 0) / DAY

    def _with_proxy_items(self, places: Ints) -> Ints:
        if self.catalogue.size == self.catalogue.released:
            return places
        return places[self.catalogue.as_released(self.events["item"][places]) >= 0]

    def _positive(self, places: Ints) -> Positives:
        items = self.catalogue.as_released(self.events["item"][places])
        return Positives(self.rows[places], items, self.events["weight"][places])

    def recent(self, window: int, weighed: bool = False) -> Ints:
        """[queries, 1 to window] the last liked items, as item + 1, padded on the left with 0.

        `weighed` is for a model that takes them as a set: a live purchase then stands five times to a view's once.
        That is more than its weight, since each further copy counts as older.
        """
        rows, items, weights = self.positive
        if weighed and len(live := self.positive_live.weights) and live.min() < live.max():
            is_live = self.events["live"][self.positive_places] > 0
            weakest = np.full(len(self), np.inf)
            np.minimum.at(weakest, rows[is_live], weights[is_live])
            times = np.where(is_live, ((weights / weakest[rows]) ** 1.5).round(), 1).astype(np.int64)
            rows, items = rows.repeat(times), items.repeat(times)
        if not len(items):
            return np.zeros((len(self), 1), np.int64)
        bounds = rows.searchsorted(np.arange(len(self) + 1))
        places = bounds[1:, None] + np.arange(-min(window, (bounds[1:] - bounds[:-1]).max()), 0)
        return (items.take(places, mode="clip") + np.int64(1)) * (places >= bounds[:-1, None])
