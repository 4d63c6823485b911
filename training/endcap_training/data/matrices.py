"""The log as a user-item matrix, and as a count for each item."""

import math

import numpy as np
from scipy import sparse

from endcap.arrays import Floats, offsets_of
from endcap_training.data.dataset import Dataset

MOST_VOTES = 3  # of one owner for one item


def liked_matrix(dataset: Dataset, half_life: float = math.inf, until: float = 0) -> sparse.csr_array:
    """[owners, items] the summed weight of each owner's liked events, faded up to `until` where there are times."""
    events = dataset.events
    liked = events.strength > 0
    weights = events.strength[liked] / np.float32(dataset.usual_strength)
    if dataset.order == "timestamp" and half_life < math.inf:
        weights *= np.exp2(((events.time[liked] - until).astype(np.float32) / float(half_life)).clip(-60, 0))
    offsets = offsets_of(np.bincount(events.owner[liked], minlength=dataset.owners))
    offsets = offsets.astype(sparse.get_index_dtype(maxval=len(weights)))  # or the items would be widened to match
    matrix = sparse.csr_array((weights, events.item[liked], offsets), (dataset.owners, len(dataset.item_ids)))
    matrix.sum_duplicates()
    return matrix


def faded_counts(dataset: Dataset, half_life: float, until: float) -> Floats:
    """One owner's repeats count less and less, so that no bot can make a bestseller."""
    liked = liked_matrix(dataset, half_life, until)
    liked.data = (np.log1p(liked.data) / math.log(2)).clip(max=MOST_VOTES)
    return np.bincount(liked.indices, liked.data, liked.shape[1]).astype(np.float64, copy=False)
