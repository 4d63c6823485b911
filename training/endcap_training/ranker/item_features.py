"""What the ranker knows of each item, whoever asks."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap_training.data.dataset import Dataset
from endcap_training.data.matrices import faded_counts, positive_matrix
from endcap_training.data.sequences import Sequences, rows_after
from endcap_training.validation.splits import Split

HALF_LIVES = (1 / 16, 1 / 4, 1, 4)  # in the time that the log's last tenth took: days for news, months for books
RISE = 1.5  # an item is rising if its share of the latest sales is so many times its share of the older


class ItemFeatures(NamedTuple):
    """Each has one more row than there are items, for an item that nothing is known of."""

    table: Floats
    rising: Bools


def item_features_of(split: Split, sequences: Sequences) -> ItemFeatures:
    """From these of the split's events: sales, how often buyers come back, and mean rating, strength and price."""
    dataset, items = replace(split.dataset, events=sequences.events), len(split.dataset.item_ids)
    events, positive = sequences.events[sequences.positive], positive_matrix(dataset)
    sales = [_log_share(faded_counts(dataset, half_life, dataset.end)) for half_life in _half_lives(split)]
    item_features = [
        *sales,
        _shrunk(positive.indices, positive.data > 1, items),
        _shrunk(events.item, events.weight, items),
    ]
    if sequences.ordered:  # without a clock, what is new shows in that histories end with it
        later = rows_after(events.actor)
        item_features.append(_log_share(np.bincount(events.item, 0.7 ** np.minimum(later, 50), items)))
        item_features.append(_shrunk(events.item, (later + 0.5) / np.bincount(events.actor)[events.actor], items))
    if (rated := ~np.isnan(dataset.events.rating)).any():
        item_features.append(_shrunk(dataset.events.item[rated], dataset.events.rating[rated], items))
    table = np.column_stack([*item_features, *_log_prices(dataset)])
    rising = sales[len(sales) // 4] - sales[-1] > math.log(RISE)
    return ItemFeatures(np.vstack([table, table.mean(axis=0)]).astype(np.float32), np.append(rising, False))


def _half_lives(split: Split) -> list[float]:
    if split.dataset.ordering != "timestamp":
        return [math.inf]
    times = split.train.events.time
    start, end = np.quantile(times, [0.899, 0.999])
    if start == end:  # dates with no time of day
        start = times[times < end].max(initial=times.min())
    return [max(end - start, 60) * share for share in HALF_LIVES]


def _log_share(counts: Floats | Ints) -> Floats:
    """Against the average item's, so that it means the same once more events are counted."""
    shares: Floats = np.log(counts / (counts.mean() or 1) + 0.02)
    return shares


def _shrunk(items: Ints, values: np.ndarray, count: int) -> Floats:
    """Each item's mean, pulled towards everyone's as if by five more events."""
    means: Floats = (np.bincount(items, values, count) + 5 * values.mean()) / (np.bincount(items, minlength=count) + 5)
    return means


def _log_prices(dataset: Dataset) -> list[Floats]:
    prices = np.array([each if isinstance(each, float) else np.nan for each in dataset.attributes.get("price", ())])
    if not (priced := prices > 0).any():
        return []
    logs = np.log(prices, where=priced, out=prices)
    return [np.where(priced, logs, logs[priced].mean())]
