"""A log as each owner's steps, one after another."""

from dataclasses import dataclass

import numpy as np

from endcap.arrays import Bools, Ints
from endcap.manifest import Seen
from endcap_training.data.dataset import Dataset, Events

REPEATS_FROM = 0.15  # the share of repeats from which people are said to come back for the same items
ENOUGH_SEQUENCES = 100  # people; enough to hold some of their steps out


@dataclass(frozen=True)
class Timeline:
    """Events sorted by owner and step. A step is one order, or what one owner did at one time."""

    events: Events
    step: Ints  # numbered from 0 through the whole log
    ordered: bool  # if not, each row outside an order is a step, and an owner's steps are in random order

    def __getitem__(self, rows: Bools) -> "Timeline":
        if rows.all():
            return self
        return Timeline(self.events[rows], np.cumsum(changes(self.step[rows])) - 1, self.ordered)

    @property
    def liked(self) -> Bools:
        return self.events.strength > 0


def changes(*columns: np.ndarray) -> Bools:
    """Whether each row differs from the one before it."""
    changed = np.ones(len(columns[0]), bool)
    changed[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return changed


def rows_after(owner: Ints) -> Ints:
    """How many more rows each row's owner has. `owner` is sorted."""
    return np.cumsum(np.bincount(owner))[owner] - 1 - np.arange(len(owner))


def has_sequences(events: Events) -> bool:
    """Whether people liked one thing after another. Not if a few did, and more have one date for all they did."""
    liked = slice(None) if events.strength.all() else events.strength > 0
    owner, time, basket = events.owner[liked], events.time[liked], events.basket[liked]
    apart = (owner[1:] == owner[:-1]) & ((basket[1:] != basket[:-1]) | (basket[1:] < 0))
    several, in_turn = (
        np.count_nonzero(np.bincount(owner[1:][rows])) for rows in (apart, apart & (np.diff(time) != 0))
    )
    return bool(in_turn >= np.clip(several - in_turn, 1, ENOUGH_SEQUENCES))


def timeline_of(dataset: Dataset, seed: int) -> Timeline:
    """Group the events into steps, and keep only the last events of an owner who has far more than others."""
    events, random = dataset.events, np.random.default_rng(seed)
    ordered, rows = dataset.order != "none" and has_sequences(events), np.arange(len(events))
    # A step is named after its first row. The lines of one order may have different times.
    first = np.maximum.accumulate(rows * changes(events.owner, events.time, events.basket)) if ordered else rows
    lines = np.flatnonzero(events.basket >= 0)
    orders = np.unique_all(events.basket[lines] * np.int64(dataset.owners) + events.owner[lines])
    first[lines] = lines[orders.indices[orders.inverse_indices]]
    # Rows of one time come sorted by item. That order means nothing, so no model may see it.
    rows = random.permutation(len(events))
    place = first if ordered else events.owner * np.int64(len(events)) + random.permutation(len(events))[first]
    rows = rows[place[rows].argsort(kind="stable")]
    events = events[rows]
    timeline = Timeline(events, np.cumsum(changes(first[rows])) - 1, ordered)

    keep = np.ones(len(events), bool)
    # Counted apart, so that a flood of impressions can't push out what was liked.
    for kind in (timeline.liked, ~timeline.liked):
        if len(owner := events.owner[kind]):
            usual = np.quantile(np.unique_counts(owner).counts, 0.95, method="lower")
            keep[kind] = rows_after(owner) < max(200, 5 * usual)
    return timeline[keep]


def repeat_share(timeline: Timeline) -> float:
    """The share of liked events that repeat an earlier step's item and type. A view, then a purchase, is none."""
    timeline = timeline[timeline.liked]
    events = timeline.events
    if not len(events):
        return 0.0
    what = events.item * np.int64(events.kind.max() + 1) + events.kind
    rows = np.argsort(what, kind="stable")
    return float(1 - changes(what[rows], events.owner[rows]).sum() / changes(what[rows], timeline.step[rows]).sum())


def usual_seen(timeline: Timeline) -> Seen:
    """Where people come back for the same items, what they have seen should still be recommended."""
    return "allow" if repeat_share(timeline) >= REPEATS_FROM else "hide"
