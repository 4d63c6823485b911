"""The held-out events as queries to the engine's sources. No query's history has any of its answers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from endcap.arrays import Bools, Floats, Ints, offsets_of
from endcap.catalogue import Catalogue
from endcap.history import Histories
from endcap.interest import IMPRESSION
from endcap.query import Route
from endcap.selection import Eligible, Selection
from endcap_training.dataset import Dataset
from endcap_training.evaluation.metrics import accuracy
from endcap_training.export import records_of
from endcap_training.split import Timeline, changes

BATCH = 128
VISITS = 0.25  # of the queries are asked again as a guest who has only their last few events
LONGEST_VISIT = 8


def _spans(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Every place in the spans, and which span it is in."""
    which = np.repeat(np.arange(len(starts)), stops - starts)
    return which, np.arange(len(which)) + (starts - offsets_of(stops - starts)[:-1])[which]


@dataclass(frozen=True)
class Batch:
    numbers: Ints  # of its questions
    histories: Histories
    eligible: Eligible


class Questions:
    """`recommend` asks once for all of an owner's held-out items; `next_item` asks before each held-out step.

    Question `rows[i]` wants `items[i]`. They are in the order of their times.
    """

    def __init__(
        self, dataset: Dataset, timeline: Timeline, held: Bools, route: Route, hide_seen: bool, seed: int
    ) -> None:
        events, random = timeline.events, np.random.default_rng(seed)
        self.route, self._held, self._records = route, held, records_of(events, dataset)
        self._hides = np.array([hide_seen and kind != IMPRESSION for kind in dataset.event_types])
        unit = timeline.step if route == "next_item" else events.owner * np.int64(2) + held
        cut = np.flatnonzero(changes(unit) & held)
        begin = events.owner.searchsorted(events.owner[cut])
        again = np.flatnonzero(random.random(len(cut)) < VISITS)
        visit = np.arange(len(cut) + len(again)) >= len(cut)
        begin = np.append(
            begin, np.maximum(begin[again], cut[again] - random.integers(1, LONGEST_VISIT + 1, len(again)))
        )
        cut = np.append(cut, cut[again])

        which, places = _spans(cut, unit.searchsorted(unit[cut], "right"))
        wanted = np.unique((which << 32 | events.item[places])[timeline.liked[places]])
        which, places = _spans(begin, cut)
        had = which << 32 | events.item[places]
        wanted = wanted[~np.isin(wanted, had[self._hides[events.kind[places]]])]
        asked = np.unique(wanted >> 32)
        asked = asked[np.argsort(events.time[cut[asked]], kind="stable")]
        numbers = np.zeros(len(cut), np.int64)
        numbers[asked] = np.arange(len(asked))

        self.rows, self.items, self.repeats = numbers[wanted >> 32], wanted & 0xFFFFFFFF, np.isin(wanted, had)
        self.is_visit, self.owners, self.times = visit[asked], events.owner[cut[asked]], events.time[cut[asked]]
        self.lengths = (cut - begin)[asked]
        self._begin, self._cut = begin[asked], cut[asked]
        self._users = np.where(self.is_visit | (self.owners >= len(dataset.user_ids)), -1, self.owners)

    def __len__(self) -> int:
        return len(self.owners)

    def batches(self, catalogue: Catalogue, numbers: Ints | None = None) -> Iterator[Batch]:
        numbers = np.arange(len(self)) if numbers is None else numbers
        selection = Selection(np.ones(catalogue.released, bool), catalogue.released)
        for some in np.array_split(numbers, 1 + len(numbers) // BATCH):
            rows, places = _spans(self._begin[some], self._cut[some])
            events, users = self._records[places], self._users[some]
            events["live"] = self._held[places] | (users[rows] < 0)
            hidden = self._hides[events["kind"]]
            histories = Histories(catalogue, self.route, users, self.times[some], rows, events)
            yield Batch(some, histories, Eligible(selection, rows[hidden], events["item"][hidden]))

    def latest(self, number: int) -> Ints:
        """The liked items of a question's history, newest first."""
        events = self._records[self._begin[number] : self._cut[number]]
        return events["item"][events["weight"] > 0][::-1]

    def answered_by(self, candidates: Ints) -> Bools:
        """[questions, n] whether each candidate is wanted."""
        return np.isin(np.arange(len(self))[:, None] << 32 | candidates, self.rows << 32 | self.items)

    def ndcg(self, lists: Ints) -> Floats:
        """For each question, from [questions, k] lists."""
        return accuracy(lists, self.rows, self.items)["ndcg"]

    def score(self, lists: Ints) -> float:
        """The made-up visits teach the ranker, but don't count."""
        return float(self.ndcg(lists)[~self.is_visit].mean())
