"""`cooccurrence`: the chance of each item, given one that is in the same order or was seen just before it.

It is what a shop would write itself, and so the baseline of the lists that start from items.
"""

from collections.abc import Callable

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse

from endcap.arrays import Floats, Ints
from endcap.histories import DAY
from endcap.manifest import HistoryWeighting, ItemItemServing
from endcap.sources.item_item import ItemItemSource, ItemWeights
from endcap_training.data.dataset import Dataset
from endcap_training.data.memory import release_memory, spill
from endcap_training.data.orders import is_of_orders, order_lines, order_matrix
from endcap_training.data.sequences import Sequences, has_sequences
from endcap_training.item_sets.pairs import build_in_blocks, empty, keep_top
from endcap_training.sources.base import FitContext, FittedSource, SourceConfig, SourceTrainer, fit_both_parts
from endcap_training.validation.splits import Part

WINDOW = 4  # events before and after each one
BACKWARD_WEIGHT = 0.5  # of an item that came before the given one
MAX_WEIGHTS = 10_000_000  # of all items together
MIN_WEIGHTS_PER_ITEM = 20
SHRINKAGE = 1  # added to each item's count, so that one coincidence is no certainty


class CooccurrenceConfig(SourceConfig):
    half_life_days: PositiveFloat = 90
    decay: float = Field(default=0.8, gt=0, le=1)  # of a basket of the history against the one after it
    weights_per_item: PositiveInt = Field(default=200, le=2000)  # at most; a large catalogue keeps fewer


class CooccurrenceTrainer(SourceTrainer[CooccurrenceConfig]):
    config_class = CooccurrenceConfig

    def missing_data(self, dataset: Dataset) -> str | None:
        events = dataset.events
        has_orders = np.bincount(events.order[(events.order >= 0) & (events.weight > 0)]).max(initial=0) >= 2
        is_ordered = dataset.ordering != "none" and has_sequences(events)
        return None if has_orders or is_ordered else "needs orders with several lines, or events in order"

    def fit(self, context: FitContext, config: CooccurrenceConfig, seconds: float) -> FittedSource:
        full = context.split.full.sequences
        counters = {}
        if not is_of_orders(full):
            counters["next_item"] = _in_sequence
        if order_lines(full).any():
            counters["bought_together"] = _in_orders
        serving = ItemItemServing(tasks=dict.fromkeys(counters, HistoryWeighting(decay=config.decay, power=1)))
        size = len(context.split.dataset.item_ids)
        kept = min(config.weights_per_item, max(MAX_WEIGHTS // size, MIN_WEIGHTS_PER_ITEM))

        def fit_part(part: Part) -> ItemItemSource:
            recency = part.recency(config.half_life_days * DAY)
            weights = {}
            for task, count in counters.items():
                chances = ItemWeights.from_matrix(count(part.sequences, recency, size, kept))
                weights[task] = ItemWeights(*map(spill, chances))
                release_memory()
            return ItemItemSource(serving, weights)

        return fit_both_parts(context.split, fit_part, config)


def _in_orders(sequences: Sequences, recency: Floats, size: int, kept: int) -> sparse.csr_array:
    lines = order_matrix(sequences, recency, size)
    orders = lines.T.tocsr()
    return _chances(lambda items: orders[items] @ lines, lines.power(2).sum(axis=0), kept)


def _in_sequence(sequences: Sequences, recency: Floats, size: int, kept: int) -> sparse.csr_array:
    """A pair counts as one over its distance."""
    actor = sequences.events.actor[sequences.positive]
    item = sequences.events.item[sequences.positive]
    recency = recency[sequences.positive]
    release_memory()
    forward = empty(size)
    for distance in range(1, WINDOW + 1):
        first = np.flatnonzero(actor[:-distance] == actor[distance:])
        cells = (item[first], item[first + distance])
        forward = forward + sparse.csr_array((recency[first] / distance, cells), (size, size))
    backward = forward.T.tocsr()
    backward *= BACKWARD_WEIGHT
    return _chances(lambda items: forward[items] + backward[items], forward.sum(axis=1) + backward.sum(axis=1), kept)


def _chances(counts_of: Callable[[Ints], sparse.csr_array], totals: Floats, kept: int) -> sparse.csr_array:
    """The highest of each item's counts, over the item's total."""
    highest = build_in_blocks(len(totals), lambda items: keep_top(counts_of(items), kept))
    highest.data /= np.repeat(totals + SHRINKAGE, np.diff(highest.indptr))
    return highest
