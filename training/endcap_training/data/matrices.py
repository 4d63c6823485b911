"""The log as a user-item matrix, its singular vectors, and a count for each item."""

import math

import numpy as np
from scipy import linalg, sparse

from endcap.arrays import Floats, offsets_of
from endcap_training.data.dataset import Dataset

MAX_COUNT_PER_ACTOR = 3  # for one item
MAX_HALF_LIVES = 60  # so that the oldest event still counts for more than none


def positive_matrix(dataset: Dataset, half_life: float = math.inf, until: float = 0) -> sparse.csr_array:
    """[actors, items] the summed weight of each actor's positives, decayed up to `until` where there are times."""
    events = dataset.events
    positive = events.weight > 0
    weights = events.weight[positive] / np.float32(dataset.median_weight)
    if dataset.ordering == "timestamp" and half_life < math.inf:
        half_lives = (until - events.time[positive]).astype(np.float32) / float(half_life)
        weights *= np.exp2(-half_lives.clip(0, MAX_HALF_LIVES))
    offsets = offsets_of(np.bincount(events.actor[positive], minlength=dataset.actors))
    offsets = offsets.astype(sparse.get_index_dtype(maxval=len(weights)))  # or the items would be widened to match
    matrix = sparse.csr_array((weights, events.item[positive], offsets), (dataset.actors, len(dataset.item_ids)))
    matrix.sum_duplicates()
    return matrix


def decayed_counts(dataset: Dataset, half_life: float, until: float) -> Floats:
    """[items]. One actor's repeats count less and less, so that no bot can make a bestseller."""
    matrix = positive_matrix(dataset, half_life, until)
    counts = (np.log1p(matrix.data) / math.log(2)).clip(max=MAX_COUNT_PER_ACTOR)
    return np.bincount(matrix.indices, counts, matrix.shape[1]).astype(np.float64, copy=False)


def randomised_svd(
    matrix: sparse.csr_array | sparse.csc_array, rank: int, random: np.random.Generator, iterations: int
) -> tuple[Floats, Floats]:
    """The largest singular values [rank] and their right vectors [columns, rank], by subspace iteration."""
    basis = random.standard_normal((matrix.shape[1], min(rank, *matrix.shape)), np.float32)
    for _ in range(iterations):
        basis, _ = linalg.qr(matrix.T @ (matrix @ basis), mode="economic", check_finite=False)
    projected = matrix @ basis
    eigenvalues, rotation = np.linalg.eigh(projected.T @ projected)
    return np.sqrt(eigenvalues[::-1].clip(0)), basis @ rotation[:, ::-1]
