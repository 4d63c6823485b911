"""Item-to-item weights in closed form: ridge regressions from a history to each item.

For what is liked together this is EASE (Steck, WWW 2019), with heavy users counting less and a penalty that grows with
an item's popularity. For what comes next, each step is regressed on the faded steps before it. A large catalogue is
solved a block of similar items at a time, each from only the items that are most related to the block. Of a huge
one only the most liked items are solved for.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np
import torch
from scipy import sparse

from endcap.arrays import Floats, Ints, offsets_of
from endcap.sources.item_item import MIN_WEIGHT, Weights
from endcap_training.data.sequences import Sequences, run_starts

WHOLE = 6000  # up to this many items are solved at once
BLOCK, SUPPORT = 600, 3000  # items solved for, and from
LARGE, SMALL_BLOCK, SMALL_SUPPORT = 50_000, 200, 1000  # above so many items; a ninth of the work for each
SECONDS_AN_ITEM, SMALL_SECONDS_AN_ITEM = 6e-4, 1e-4  # to solve for it on one core, and in a small block
MAX_TARGETS = 200_000  # only the most liked items are solved for, though from any
KEPT, MIN_KEPT, MAX_WEIGHTS = 200, 40, 10_000_000  # weights an item, and in all
LONGEST_STEP = 100  # of a larger order, only so many lines count
MAX_STEP_LINES = 8_000_000


@dataclass(frozen=True)
class Problem:
    """Predict `outputs` from `inputs`, both [examples, items]. Where they are one matrix, no item predicts itself."""

    inputs: sparse.csc_array
    outputs: sparse.csc_array


def _tempered(sizes: Ints | Floats) -> Floats:
    """Factors for examples of these sizes. A large one would otherwise count as the square of its size."""
    factors: Floats = ((sizes / sizes[sizes > 0].mean()).clip(1e-3) ** -0.25).astype(np.float32)
    return factors


def positive_together(sequences: Sequences, items: int) -> Problem:
    actor, item = sequences.events.actor[sequences.positive], sequences.events.item[sequences.positive]
    matrix = sparse.csr_array((np.ones(len(item), np.float32), (actor, item)), (actor.max() + 1, items))
    sizes = np.diff(matrix.indptr)
    matrix.data = np.repeat(_tempered(sizes), sizes).astype(np.float32)
    columns = matrix.tocsc()
    return Problem(columns, columns)


def what_follows(sequences: Sequences, items: int, fade: float) -> Problem:
    positive = sequences[sequences.positive]
    step, starts = positive.basket, np.flatnonzero(run_starts(positive.basket))
    lines = np.flatnonzero(np.arange(len(step)) - starts[step] < LONGEST_STEP)
    baskets = sparse.csr_array(
        (np.ones(len(lines), np.float32), (step[lines], positive.events.item[lines])), (len(starts), items)
    )
    actor = positive.events.actor[starts]
    depth = int(np.log(MIN_WEIGHT) / np.log(fade)) + 1
    targets = np.flatnonzero(~run_starts(actor))
    most = int(MAX_STEP_LINES / depth / (len(lines) / len(starts)))
    targets = targets[:: 1 + len(targets) // most]
    earlier = targets[:, None] - 1 - np.arange(depth)
    rows, backs = np.nonzero((earlier >= 0) & (actor[earlier.clip(0)] == actor[targets, None]))
    fading = sparse.csr_array(
        ((fade**backs).astype(np.float32), (rows, earlier[rows, backs])), (len(targets), len(starts))
    )
    inputs, outputs = fading @ baskets, baskets[targets]
    scale = sparse.diags_array(_tempered(inputs.sum(axis=1)))
    return Problem((scale @ inputs).tocsc(), (scale @ outputs).tocsc())


def _clusters(examples: sparse.csc_array, count: int) -> Ints:
    """A number for each column. Noise, smoothed over who liked what, comes out alike for related items."""
    rows = examples.tocsr()
    by_row, by_column = (rows.sum(axis=axis).clip(1e-6)[:, None] for axis in (1, 0))
    sketch = np.random.default_rng(0).standard_normal((rows.shape[1], 32), np.float32)
    for _ in range(4):
        sketch = rows.T @ (rows @ sketch / by_row) / by_column
        sketch -= sketch.mean(axis=0)
        sketch /= np.linalg.norm(sketch, axis=1, keepdims=True).clip(1e-9)
    means = faiss.Kmeans(32, count, niter=10, spherical=True, min_points_per_centroid=1)
    means.train(sketch)
    clusters: Ints = means.assign(sketch)[1]
    return clusters


def _blocks(problem: Problem, rough: bool) -> Iterator[tuple[Ints, Ints]]:
    """The items to solve for, and the items to solve them from, which start with the former."""
    counts = np.diff(problem.inputs.indptr) + np.diff(problem.outputs.indptr)
    used = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_TARGETS)])
    if len(used) <= (SMALL_SUPPORT if rough else WHOLE):
        yield used, used
        return
    size, support = (SMALL_BLOCK, SMALL_SUPPORT) if rough or len(used) > LARGE else (BLOCK, SUPPORT)
    both = problem.inputs if problem.outputs is problem.inputs else problem.inputs + problem.outputs
    clusters = _clusters(both[:, used], len(used) // size)
    inputs, strength = problem.inputs.tocsr(), np.sqrt(problem.inputs.power(2).sum(axis=0)).clip(1e-6)
    order = np.argsort(clusters, kind="stable")
    for cluster in np.split(used[order], np.flatnonzero(np.diff(clusters[order])) + 1):
        for block in np.array_split(cluster, 1 + len(cluster) * 2 // (3 * size)):
            examples = problem.outputs[:, block]
            related = examples.data @ inputs[examples.indices]
            related[block] = 0
            others = np.flatnonzero(related > 0)
            closest = np.argsort(-related[others] / strength[others])[: support - len(block)]
            yield block, np.concatenate([block, others[closest]])


def _products(left: sparse.csc_array, right: sparse.csc_array) -> torch.Tensor:
    return torch.from_numpy((left.T @ right.tocsr()).toarray())


class Largest:
    """Each item's largest weights, of the blocks so far."""

    def __init__(self, items: int) -> None:
        self._kept = min(KEPT, max(MAX_WEIGHTS // items, MIN_KEPT))
        self._weights, self._targets = (torch.zeros(items, self._kept, dtype=kind) for kind in (torch.float, torch.int))

    def add(self, support: Ints, block: Ints, weights: torch.Tensor) -> None:
        rows, targets = torch.from_numpy(support), torch.from_numpy(block).int().expand_as(weights)
        weights, targets = torch.cat([self._weights[rows], weights], 1), torch.cat([self._targets[rows], targets], 1)
        places = weights.abs().topk(self._kept, sorted=False).indices
        self._weights[rows], self._targets[rows] = weights.gather(1, places), targets.gather(1, places)

    def matrix(self) -> sparse.csr_array:
        weights, targets = self._weights.numpy(), self._targets.numpy()
        kept = weights != 0
        offsets = offsets_of(kept.sum(axis=1)).astype(np.int32)
        return sparse.csr_array((weights[kept], targets[kept], offsets), (len(kept),) * 2)


def solve(problem: Problem, penalties: list[float], rough: bool = False) -> list[sparse.csr_array]:
    """[items, items] pruned weights for each penalty.

    A `rough` solution is made of small blocks, as a large catalogue's always is.
    """
    solutions = [Largest(problem.inputs.shape[1]) for _ in penalties]
    for block, support in _blocks(problem, rough):
        inputs = problem.inputs[:, support]
        gram = _products(inputs, inputs)
        own = gram.diagonal().clone()
        itself = problem.outputs is problem.inputs
        wanted = torch.eye(len(support), len(block)) if itself else _products(inputs, problem.outputs[:, block])
        for solution, penalty in zip(solutions, penalties, strict=True):
            gram.diagonal().copy_(own + penalty * (own.sqrt() + 1e-3))
            weights = torch.cholesky_solve(wanted, torch.linalg.cholesky(gram))
            solution.add(support, block, (-weights / weights.diagonal()).fill_diagonal_(0) if itself else weights)
    return [solution.matrix() for solution in solutions]


def seconds_to_solve(items: int) -> float:
    return min(items, MAX_TARGETS) * (SMALL_SECONDS_AN_ITEM if items > LARGE else SECONDS_AN_ITEM)


def served(matrix: sparse.csr_array) -> Weights:
    """In lines of one length, which are the quickest to look up."""
    lengths = np.diff(matrix.indptr)
    filled = np.arange(max(1, lengths.max())) < lengths[lengths > 0, None]
    targets, weights = np.zeros(filled.shape, np.int32), np.zeros(filled.shape, np.float32)
    targets[filled], weights[filled] = matrix.indices, matrix.data
    return Weights(np.where(lengths > 0, np.cumsum(lengths > 0) - 1, -1).astype(np.int32), targets, weights)


def write_weights(folder: Path, task: str, matrix: sparse.csr_array) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for part, array in served(matrix)._asdict().items():
        np.save(folder / f"{task}-{part}.npy", array)
