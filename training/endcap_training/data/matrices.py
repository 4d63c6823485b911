"""The log as a user-item matrix, and as a count for each item."""

import math

import numpy as np
from scipy import sparse

from endcap.arrays import Floats, offsets_of
from endcap_training.data.dataset import Dataset

MAX_VOTES = 3  # of one actor for one item


def positive_matrix(dataset: Dataset, half_life: float = math.inf, until: float = 0) -> sparse.csr_array:
    """[actors, items] the summed weight of each actor's liked events, faded up to `until` where there are times."""
    events = dataset.events
    positive = events.weight > 0
    weights = events.weight[positive] / np.float32(dataset.median_weight)
    if dataset.ordering == "timestamp" and half_life < math.inf:
        weights *= np.exp2(((events.time[positive] - until).astype(np.float32) / float(half_life)).clip(-60, 0))
    offsets = offsets_of(np.bincount(events.actor[positive], minlength=dataset.actors))
    offsets = offsets.astype(sparse.get_index_dtype(maxval=len(weights)))  # or the items would be widened to match
    matrix = sparse.csr_array((weights, events.item[positive], offsets), (dataset.actors, len(dataset.item_ids)))
    matrix.sum_duplicates()
    return matrix


def faded_counts(dataset: Dataset, half_life: float, until: float) -> Floats:
    """One actor's repeats count less and less, so that no bot can make a bestseller."""
    positive = positive_matrix(dataset, half_life, until)
    positive.data = (np.log1p(positive.data) / math.log(2)).clip(max=MAX_VOTES)
    return np.bincount(positive.indices, positive.data, positive.shape[1]).astype(np.float64, copy=False)
