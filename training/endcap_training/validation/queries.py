"""The held-out events as queries to the engine's sources. No query's history has any of its answers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from endcap.arrays import Bools, Floats, Ints, spans
from endcap.catalogue.catalogue import Catalogue
from endcap.events.weights import IMPRESSION
from endcap.histories import Histories
from endcap.manifest import Seen
from endcap.pipeline.request import Route
from endcap.retrieval.masks import Eligible, Selection
from endcap_training.data.dataset import Dataset
from endcap_training.data.sequences import Timeline, changes, rows_after
from endcap_training.validation.metrics import accuracy

BATCH = 128
VISITS = 0.25  # of the queries are asked again as a guest who has only their last few events
LONGEST_VISIT = 8
MOST_EACH = 10  # steps of one owner that are asked about


@dataclass(frozen=True)
class Batch:
    numbers: Ints  # of its questions
    histories: Histories
    eligible: Eligible


def _cuts(timeline: Timeline, held: Bools, route: Route, random: np.random.Generator) -> tuple[Ints, Ints]:
    """The rows at which questions are asked, in random order, and the rows before which their answers end."""
    owner, steps = timeline.events.owner, np.flatnonzero(changes(timeline.step) & held)
    if route == "next_item":
        steps = steps[np.lexsort((random.random(len(steps)), owner[steps]))]
        cuts = random.permutation(steps[rows_after(owner[steps]) < MOST_EACH])
        return cuts, timeline.step.searchsorted(timeline.step[cuts], "right")
    owners, first, count = np.unique(owner[steps], return_index=True, return_counts=True)
    # Someone who has no older events is asked four fifths of the way through their own.
    new = held[owner.searchsorted(owners)]
    cuts = random.permutation(steps[first + new * (count - np.maximum(count // 5, 1))])
    return cuts, owner.searchsorted(owner[cuts], "right")


class Questions:
    """`recommend` asks once for all of an owner's held-out items; `next_item` asks before a held-out step.

    Question `rows[i]` wants `items[i]`. The real questions come first, in random order, and then the made-up visits.
    """

    def __init__(
        self, dataset: Dataset, timeline: Timeline, held: Bools, route: Route, seen: Seen, most: int, seed: int
    ) -> None:
        events, liked, random = timeline.events, timeline.liked, np.random.default_rng(seed)
        self.route = route
        self.hides = np.array([seen == "hide" and kind != IMPRESSION for kind in dataset.event_types])
        cut, end = _cuts(timeline, held, route, random)
        begin, likes = events.owner.searchsorted(events.owner[cut]), np.append(0, np.cumsum(liked))
        real = np.flatnonzero((likes[begin] < likes[cut]) & (likes[cut] < likes[end]))[:most]
        again = real[random.random(len(real)) < VISITS]
        visits = np.maximum(begin[again], cut[again] - random.integers(1, LONGEST_VISIT + 1, len(again)))
        begin, cut, end = np.append(begin[real], visits), cut[np.r_[real, again]], end[np.r_[real, again]]

        which, places = spans(cut, end)
        wanted = np.unique((which << 32 | events.item[places])[liked[places]])
        which, places = spans(begin, cut)
        had = which << 32 | events.item[places]
        wanted = wanted[~np.isin(wanted, had[self.hides[events.kind[places]]])]
        asked, self.rows = np.unique(wanted >> 32, return_inverse=True)
        self.items, self.repeats = wanted & 0xFFFFFFFF, np.isin(wanted, had)

        begin, cut = begin[asked], cut[asked]
        self.is_visit, self.owners, self.lengths = asked >= len(real), events.owner[cut], cut - begin
        self._times = events.time[cut]
        self._users = np.where(self.is_visit | held[begin] | (self.owners >= len(dataset.user_ids)), -1, self.owners)
        needed = np.flatnonzero(np.isin(events.owner, self.owners, kind="table"))
        self._records, self._begin = dataset.records_of(events[needed]), needed.searchsorted(begin)
        self._records["live"] = held[needed]

    def __len__(self) -> int:
        return len(self.owners)

    def histories(self, numbers: Ints) -> tuple[Ints, NDArray[np.void]]:
        """The events before these questions, end to end, and the place in `numbers` of each one's question."""
        rows, places = spans(self._begin[numbers], (self._begin + self.lengths)[numbers])
        events = self._records.take(places)
        events["live"] |= self._users[numbers][rows] < 0
        return rows, events

    def batches(self, catalogue: Catalogue, numbers: Ints | None = None) -> Iterator[Batch]:
        numbers = np.arange(len(self)) if numbers is None else numbers
        selection = Selection(np.ones(catalogue.released, bool), catalogue.released)
        for some in np.array_split(numbers, 1 + len(numbers) // BATCH):
            rows, events = self.histories(some)
            hidden = self.hides[events["kind"]]
            histories = Histories(catalogue, self.route, self._users[some], self._times[some], rows, events)
            yield Batch(some, histories, Eligible(selection, rows[hidden], events["item"][hidden]))

    def latest(self, number: int) -> Ints:
        """The liked items of a question's history, newest first."""
        _, events = self.histories(np.array([number]))
        return events["item"][events["weight"] > 0][::-1]

    def answered_by(self, numbers: Ints, candidates: Ints) -> Bools:
        """[numbers, n] whether each candidate is wanted."""
        return np.isin(numbers[:, None] << 32 | candidates, self.rows << 32 | self.items)

    def ndcg(self, lists: Ints) -> Floats:
        """For each question, from [questions, k] lists."""
        return accuracy(lists, self.rows, self.items)["ndcg"]

    def score(self, lists: Ints) -> float:
        """The made-up visits teach the ranker, but don't count."""
        return float(self.ndcg(lists)[~self.is_visit].mean())
