"""What the ranker knows of a query and a candidate. Training and serving both get it from here.

A feature is a function in `FEATURES`. A release lists the names that its ranker reads, so adding one disturbs no stored
release. For the same reason a feature's values must never change: give a changed one a new name.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, pair_key
from endcap.manifest import RankerSpec
from endcap.ranker.inputs import FeatureInputs

# Gives [queries, candidates], or [queries, 1], or a stack of n columns as [n, queries, candidates].
Compute = Callable[[FeatureInputs], np.ndarray]


class Feature(NamedTuple):
    compute: Compute
    per_source: bool  # it has a column for each of the ranker's sources
    needs_repeats: bool  # it is used only where people come back for the same items
    needs_clock: bool  # it is used only where events have clock times


FEATURES: dict[str, Feature] = {}


def feature(
    *, per_source: bool = False, needs_repeats: bool = False, needs_clock: bool = False
) -> Callable[[Compute], Compute]:
    """Add a function to `FEATURES`, under its own name."""

    def register(compute: Compute) -> Compute:
        FEATURES[compute.__name__] = Feature(compute, per_source, needs_repeats, needs_clock)
        return compute

    return register


def usable_features(has_repeats: bool, has_clock: bool) -> list[str]:
    """The features that a new ranker is trained on."""
    return [
        name
        for name, each in FEATURES.items()
        if (has_repeats or not each.needs_repeats) and (has_clock or not each.needs_clock)
    ]


def compute_features(names: Sequence[str], inputs: FeatureInputs) -> Floats:
    """[columns, queries, candidates]"""
    blocks = [_columns(name, inputs) for name in names]
    table = np.empty((sum(map(len, blocks)), *inputs.candidates.shape), np.float32)
    start = 0
    for block in blocks:
        table[start : start + len(block)] = block
        start += len(block)
    return table


def column_sources(spec: RankerSpec, inputs: FeatureInputs) -> list[str | None]:
    """For each column of a ranker's features, the source that it comes from, if any."""
    sources: list[str | None] = []
    for name in spec.features:
        sources += spec.sources if FEATURES[name].per_source else [None] * len(_columns(name, inputs))
    return sources


def _columns(name: str, inputs: FeatureInputs) -> np.ndarray:
    values = FEATURES[name].compute(inputs)
    return values if values.ndim == 3 else values[None]


@feature(per_source=True)
def z_score(inputs: FeatureInputs) -> Floats:
    """Each source's score, standardised over the query's candidates.

    Raw scores would change their scale when the source is refitted on all events, and the ranker would no longer fit.
    """
    return inputs.z_scores


@feature(per_source=True)
def has_score(inputs: FeatureInputs) -> Bools:
    """Whether each source knows the query and the candidate."""
    return inputs.has_scores


@feature()
def item_features(inputs: FeatureInputs) -> Floats:
    """The columns that training worked out for each item, such as its recent sales."""
    released = inputs.histories.catalogue.as_released(inputs.candidates)
    return inputs.item_features.take(released, axis=0).transpose(2, 0, 1)


@feature()
def history_length(inputs: FeatureInputs) -> Floats:
    """The log of the number of positives. With it the ranker can trust a source more for some people than others."""
    lengths: Floats = np.log1p(inputs.history_lengths)
    return lengths[:, None]


@feature()
def is_known_user(inputs: FeatureInputs) -> Bools:
    """Whether the sources were trained on this user."""
    return inputs.histories.users[:, None] >= 0


@feature(needs_repeats=True)
def distinct_share(inputs: FeatureInputs) -> Floats:
    """The share of the history's positives that are not repeats."""
    rows, items, _ = inputs.histories.positive
    is_first = np.diff(np.sort(pair_key(rows, items)), prepend=-1) > 0
    distinct = np.bincount(rows, is_first, len(inputs.histories))
    shares: Floats = distinct / np.maximum(inputs.history_lengths, 1)
    return shares[:, None]


# The rest describe the query's own positives with the candidate. They are 0 for an item that is new to it.


@feature(needs_repeats=True)
def had_before(inputs: FeatureInputs) -> Floats:
    own = inputs.own_items
    return own.by_candidate(np.ones(len(own.counts)))


@feature(needs_repeats=True)
def times_had(inputs: FeatureInputs) -> Floats:
    """The log of the count."""
    own = inputs.own_items
    return own.by_candidate(np.log(own.counts))


@feature(needs_repeats=True)
def highest_weight(inputs: FeatureInputs) -> Floats:
    """Its log. It tells a purchase from a view."""
    own = inputs.own_items
    return own.by_candidate(np.log(own.highest(inputs.histories.positive.weights)))


@feature(needs_repeats=True)
def baskets_since(inputs: FeatureInputs) -> Floats:
    """The log of the number of baskets since the last one with the item."""
    own = inputs.own_items
    return own.by_candidate(np.log1p(own.lowest(inputs.histories.baskets_back)))


@feature(needs_repeats=True)
def repeat_rate(inputs: FeatureInputs) -> Floats:
    """The count, over the number of baskets from the first one with the item."""
    own = inputs.own_items
    return own.by_candidate(own.counts / (1 + own.highest(inputs.histories.baskets_back)))


@feature(needs_repeats=True, needs_clock=True)
def days_since(inputs: FeatureInputs) -> Floats:
    """The log of the days since the latest time."""
    own = inputs.own_items
    return own.by_candidate(np.log1p(own.lowest(inputs.days_ago)))


@feature(needs_repeats=True, needs_clock=True)
def overdue(inputs: FeatureInputs) -> Floats:
    """The log of the days since the latest time over the mean days between times; 0 for an item had once."""
    own = inputs.own_items
    # Not the history's last and first: a back-dated event comes after events that are newer than it.
    latest = own.lowest(inputs.days_ago)
    earliest = own.highest(inputs.days_ago)
    interval = (earliest - latest) / np.maximum(own.counts - 1, 1)
    return own.by_candidate(np.log((1 + latest) / (1 + interval)) * (own.counts > 1))
