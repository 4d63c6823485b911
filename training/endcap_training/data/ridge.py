"""Ridge regressions from items to items, pruned to each item's largest weights.

A large catalogue is solved a block of similar items at a time, each from only the items that are most related to the
block, its support. Of a huge one, only the most popular items are solved for.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from endcap.arrays import Floats, Ints, offsets_of
from endcap_training.data.sequences import run_starts


class Blocks(NamedTuple):
    targets: int  # items that are solved for together
    support: int  # items that they are solved from
    max_unblocked: int  # up to this many items are solved at once
    seconds_per_item: float  # on one core


USUAL_BLOCKS = Blocks(600, 3000, 6000, 6e-4)
SMALL_BLOCKS = Blocks(200, 1000, 1000, 1e-4)
MAX_ITEMS_IN_USUAL_BLOCKS = 50_000
MAX_TARGETS = 200_000  # items that are solved for, though from any
MAX_WEIGHTS = 10_000_000  # in all, as long as each item keeps MIN_WEIGHTS_PER_ITEM
MIN_WEIGHTS_PER_ITEM = 40
SKETCH_SIZE = 32
KMEANS_ITERATIONS = 10


@dataclass(frozen=True)
class Regression:
    """Predict `outputs` from `inputs`, both [examples, items]. Where they are one matrix, no item predicts itself."""

    inputs: sparse.csc_array
    outputs: sparse.csc_array


def seconds_to_solve(items: int) -> float:
    blocks = SMALL_BLOCKS if items > MAX_ITEMS_IN_USUAL_BLOCKS else USUAL_BLOCKS
    return min(items, MAX_TARGETS) * blocks.seconds_per_item


def solve(
    regression: Regression, regularizations: Sequence[float], max_weights: int, rough: bool = False
) -> list[sparse.csr_array]:
    """[items, items] for each regularization, with at most `max_weights` in a row. `rough` takes small blocks."""
    items = regression.inputs.shape[1]
    width = min(max_weights, max(MAX_WEIGHTS // items, MIN_WEIGHTS_PER_ITEM))
    solutions = [LargestWeights(items, width) for _ in regularizations]
    is_autoencoder = regression.outputs is regression.inputs
    for block, support in _blocks(regression, rough):
        inputs = regression.inputs[:, support]
        gram = (inputs.T @ inputs.tocsr()).toarray()
        diagonal = gram.diagonal().copy()
        if is_autoencoder:
            right_side = np.eye(len(support), len(block), dtype=np.float32)
        else:
            right_side = (inputs.T @ regression.outputs[:, block].tocsr()).toarray()
        for solution, regularization in zip(solutions, regularizations, strict=True):
            np.fill_diagonal(gram, diagonal + regularization * (np.sqrt(diagonal) + 1e-3))
            weights = linalg.cho_solve(linalg.cho_factor(gram, check_finite=False), right_side, check_finite=False)
            if is_autoencoder:  # EASE's closed form, from the inverse of the Gram matrix
                weights /= -weights.diagonal()
                np.fill_diagonal(weights, 0)
            solution.add(support, block, weights)
    return [solution.matrix() for solution in solutions]


class LargestWeights:
    """Each item's weights of the largest magnitude, among the blocks so far."""

    def __init__(self, items: int, width: int) -> None:
        self._weights = np.zeros((items, width), np.float32)
        self._targets = np.zeros((items, width), np.int32)

    def add(self, support: Ints, block: Ints, weights: Floats) -> None:
        targets = np.hstack([self._targets[support], np.broadcast_to(block.astype(np.int32), weights.shape)])
        weights = np.hstack([self._weights[support], weights])
        width = self._weights.shape[1]
        largest = np.argpartition(np.abs(weights), -width)[:, -width:]
        self._weights[support] = np.take_along_axis(weights, largest, 1)
        self._targets[support] = np.take_along_axis(targets, largest, 1)

    def matrix(self) -> sparse.csr_array:
        kept = self._weights != 0
        offsets = offsets_of(kept.sum(axis=1)).astype(np.int32)
        return sparse.csr_array((self._weights[kept], self._targets[kept], offsets), (len(kept), len(kept)))


def _blocks(regression: Regression, rough: bool) -> Iterator[tuple[Ints, Ints]]:
    """Each block and its support, which starts with the block."""
    inputs = regression.inputs
    outputs = regression.outputs
    counts = np.diff(inputs.indptr) + np.diff(outputs.indptr)
    targets = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_TARGETS)])
    sizes = SMALL_BLOCKS if rough or len(targets) > MAX_ITEMS_IN_USUAL_BLOCKS else USUAL_BLOCKS
    if len(targets) <= sizes.max_unblocked:
        yield targets, targets
        return
    examples = inputs if outputs is inputs else inputs + outputs
    clusters = _cluster(_sketch(examples[:, targets].tocsr()), len(targets) // sizes.targets)
    order = np.argsort(clusters, kind="stable")
    input_rows = inputs.tocsr()
    norms = np.sqrt(inputs.power(2).sum(axis=0)).clip(1e-6)
    for cluster in np.split(targets[order], np.flatnonzero(run_starts(clusters[order]))[1:]):
        # A cluster is divided once it is half as large again as a block should be.
        for block in np.array_split(cluster, 1 + len(cluster) * 2 // (3 * sizes.targets)):
            block_outputs = outputs[:, block]
            overlaps = block_outputs.data @ input_rows[block_outputs.indices]
            overlaps[block] = 0
            related = np.flatnonzero(overlaps > 0)
            closest = np.argsort(-overlaps[related] / norms[related])[: sizes.support - len(block)]
            yield block, np.concatenate([block, related[closest]])


def _sketch(examples: sparse.csr_array) -> Floats:
    """A unit vector for each item. Noise that is smoothed over the examples comes out alike for related items."""
    example_sums = examples.sum(axis=1).clip(1e-6)[:, None]
    item_sums = examples.sum(axis=0).clip(1e-6)[:, None]
    sketch: Floats = np.random.default_rng(0).standard_normal((examples.shape[1], SKETCH_SIZE), np.float32)
    for _ in range(4):
        sketch = examples.T @ (examples @ sketch / example_sums) / item_sums
        sketch = _unit_rows(sketch - sketch.mean(axis=0))
    return sketch


def _cluster(vectors: Floats, count: int) -> Ints:
    """Spherical k-means. FAISS has one, but on a Mac it can't share a process with torch."""
    centroids = np.random.default_rng(0).choice(vectors, count, replace=False)
    pieces = np.array_split(vectors, 1 + len(vectors) // 1024)
    for _ in range(KMEANS_ITERATIONS):
        clusters = np.concatenate([(piece @ centroids.T).argmax(axis=1) for piece in pieces])
        members = sparse.csr_array((np.ones(len(vectors), np.float32), (clusters, np.arange(len(vectors)))))
        centroids = _unit_rows(members @ vectors)
    return clusters


def _unit_rows(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return unit
