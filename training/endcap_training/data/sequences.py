"""A log as each actor's steps, one after another."""

from dataclasses import dataclass

import numpy as np

from endcap.arrays import Bools, Ints
from endcap.manifest import Seen
from endcap_training.data.dataset import Dataset, Events

REPEATS_FROM = 0.15  # the share of repeats from which people are said to come back for the same items
ENOUGH_SEQUENCES = 100  # people; enough to hold some of their steps out


@dataclass(frozen=True)
class Sequences:
    """Events sorted by actor and step. A step is one order, or what one actor did at one time."""

    events: Events
    basket: Ints  # numbered from 0 through the whole log
    ordered: bool  # if not, each row outside an order is a step, and an actor's steps are in random order

    def __getitem__(self, rows: Bools) -> "Sequences":
        if rows.all():
            return self
        return Sequences(self.events[rows], np.cumsum(run_starts(self.basket[rows])) - 1, self.ordered)

    @property
    def positive(self) -> Bools:
        return self.events.weight > 0


def run_starts(*columns: np.ndarray) -> Bools:
    """Whether each row differs from the one before it."""
    changed = np.ones(len(columns[0]), bool)
    changed[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return changed


def rows_after(actor: Ints) -> Ints:
    """How many more rows each row's actor has. `actor` is sorted."""
    return np.cumsum(np.bincount(actor))[actor] - 1 - np.arange(len(actor))


def has_sequences(events: Events) -> bool:
    """Whether people liked one thing after another. Not if a few did, and more have one date for all they did."""
    positive = slice(None) if events.weight.all() else events.weight > 0
    actor, time, basket = events.actor[positive], events.time[positive], events.order[positive]
    apart = (actor[1:] == actor[:-1]) & ((basket[1:] != basket[:-1]) | (basket[1:] < 0))
    several, in_turn = (
        np.count_nonzero(np.bincount(actor[1:][rows])) for rows in (apart, apart & (np.diff(time) != 0))
    )
    return bool(in_turn >= np.clip(several - in_turn, 1, ENOUGH_SEQUENCES))


def sequences_of(dataset: Dataset, seed: int) -> Sequences:
    """Group the events into steps, and keep only the last events of an actor who has far more than others."""
    events, random = dataset.events, np.random.default_rng(seed)
    ordered, rows = dataset.ordering != "none" and has_sequences(events), np.arange(len(events))
    # A step is named after its first row. The lines of one order may have different times.
    first = np.maximum.accumulate(rows * run_starts(events.actor, events.time, events.order)) if ordered else rows
    lines = np.flatnonzero(events.order >= 0)
    orders = np.unique_all(events.order[lines] * np.int64(dataset.actors) + events.actor[lines])
    first[lines] = lines[orders.indices[orders.inverse_indices]]
    # Rows of one time come sorted by item. That order means nothing, so no model may see it.
    rows = random.permutation(len(events))
    place = first if ordered else events.actor * np.int64(len(events)) + random.permutation(len(events))[first]
    rows = rows[place[rows].argsort(kind="stable")]
    events = events[rows]
    sequences = Sequences(events, np.cumsum(run_starts(first[rows])) - 1, ordered)

    keep = np.ones(len(events), bool)
    # Counted apart, so that a flood of impressions can't push out what was liked.
    for kind in (sequences.positive, ~sequences.positive):
        if len(actor := events.actor[kind]):
            usual = np.quantile(np.unique_counts(actor).counts, 0.95, method="lower")
            keep[kind] = rows_after(actor) < max(200, 5 * usual)
    return sequences[keep]


def repeat_share(sequences: Sequences) -> float:
    """The share of liked events that repeat an earlier step's item and type. A view, then a purchase, is none."""
    sequences = sequences[sequences.positive]
    events = sequences.events
    if not len(events):
        return 0.0
    what = events.item * np.int64(events.event_type.max() + 1) + events.event_type
    rows = np.argsort(what, kind="stable")
    return float(
        1 - run_starts(what[rows], events.actor[rows]).sum() / run_starts(what[rows], sequences.basket[rows]).sum()
    )


def usual_seen(sequences: Sequences) -> Seen:
    """Where people come back for the same items, what they have seen should still be recommended."""
    return "allow" if repeat_share(sequences) >= REPEATS_FROM else "hide"
