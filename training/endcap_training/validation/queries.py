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
from endcap.pipeline.request import TaskName
from endcap.retrieval.masks import BatchMask, ItemMask
from endcap_training.data.dataset import Dataset
from endcap_training.data.sequences import Sequences, rows_after, run_starts
from endcap_training.validation.metrics import accuracy

BATCH = 128
VISITS = 0.25  # of the queries are asked again as a guest who has only their last few events
LONGEST_VISIT = 8
MAX_EACH = 10  # steps of one actor that are asked about


@dataclass(frozen=True)
class Batch:
    numbers: Ints  # of its questions
    histories: Histories
    eligible: BatchMask


def _cuts(sequences: Sequences, held: Bools, task: TaskName, random: np.random.Generator) -> tuple[Ints, Ints]:
    """The rows at which questions are asked, in random order, and the rows before which their answers end."""
    actor, steps = sequences.events.actor, np.flatnonzero(run_starts(sequences.basket) & held)
    if task == "next_item":
        steps = steps[np.lexsort((random.random(len(steps)), actor[steps]))]
        cuts = random.permutation(steps[rows_after(actor[steps]) < MAX_EACH])
        return cuts, sequences.basket.searchsorted(sequences.basket[cuts], "right")
    actors, first, count = np.unique(actor[steps], return_index=True, return_counts=True)
    # Someone who has no older events is asked four fifths of the way through their own.
    new = held[actor.searchsorted(actors)]
    cuts = random.permutation(steps[first + new * (count - np.maximum(count // 5, 1))])
    return cuts, actor.searchsorted(actor[cuts], "right")


class EvalQueries:
    """`recommend` asks once for all of an actor's held-out items; `next_item` asks before a held-out step.

    Question `rows[i]` wants `items[i]`. The real questions come first, in random order, and then the made-up visits.
    """

    def __init__(
        self, dataset: Dataset, sequences: Sequences, held: Bools, task: TaskName, seen: Seen, most: int, seed: int
    ) -> None:
        events, positive, random = sequences.events, sequences.positive, np.random.default_rng(seed)
        self.task = task
        self.hides = np.array([seen == "hide" and kind != IMPRESSION for kind in dataset.event_types])
        cut, end = _cuts(sequences, held, task, random)
        begin, likes = events.actor.searchsorted(events.actor[cut]), np.append(0, np.cumsum(positive))
        real = np.flatnonzero((likes[begin] < likes[cut]) & (likes[cut] < likes[end]))[:most]
        again = real[random.random(len(real)) < VISITS]
        visits = np.maximum(begin[again], cut[again] - random.integers(1, LONGEST_VISIT + 1, len(again)))
        begin, cut, end = np.append(begin[real], visits), cut[np.r_[real, again]], end[np.r_[real, again]]

        which, places = spans(cut, end)
        wanted = np.unique((which << 32 | events.item[places])[positive[places]])
        which, places = spans(begin, cut)
        had = which << 32 | events.item[places]
        wanted = wanted[~np.isin(wanted, had[self.hides[events.event_type[places]]])]
        asked, self.rows = np.unique(wanted >> 32, return_inverse=True)
        self.items, self.repeats = wanted & 0xFFFFFFFF, np.isin(wanted, had)

        begin, cut = begin[asked], cut[asked]
        self.is_simulated_session, self.actors, self.lengths = asked >= len(real), events.actor[cut], cut - begin
        self._times = events.time[cut]
        self._users = np.where(
            self.is_simulated_session | held[begin] | (self.actors >= len(dataset.user_ids)), -1, self.actors
        )
        needed = np.flatnonzero(np.isin(events.actor, self.actors, kind="table"))
        self._records, self._begin = dataset.records_of(events[needed]), needed.searchsorted(begin)
        self._records["live"] = held[needed]

    def __len__(self) -> int:
        return len(self.actors)

    def histories(self, numbers: Ints) -> tuple[Ints, NDArray[np.void]]:
        """The events before these questions, end to end, and the place in `numbers` of each one's question."""
        rows, places = spans(self._begin[numbers], (self._begin + self.lengths)[numbers])
        events = self._records.take(places)
        events["live"] |= self._users[numbers][rows] < 0
        return rows, events

    def batches(self, catalogue: Catalogue, numbers: Ints | None = None) -> Iterator[Batch]:
        numbers = np.arange(len(self)) if numbers is None else numbers
        selection = ItemMask(np.ones(catalogue.released, bool), catalogue.released)
        for some in np.array_split(numbers, 1 + len(numbers) // BATCH):
            rows, events = self.histories(some)
            hidden = self.hides[events["kind"]]
            histories = Histories(catalogue, self.task, self._users[some], self._times[some], rows, events)
            yield Batch(some, histories, BatchMask(selection, rows[hidden], events["item"][hidden]))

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
        return float(self.ndcg(lists)[~self.is_simulated_session].mean())
