"""`neighbours`: item-to-item weights in closed form, from ridge regressions of each item on a history.

For a task that wants all later positives this is EASE (Steck, WWW 2019), with heavy users counting less and a penalty
that grows with an item's popularity. For the next basket, each basket is regressed on the decayed baskets before it.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse

from endcap.arrays import Floats, Ints
from endcap.manifest import HistoryWeighting, ItemItemServing
from endcap.pipeline.tasks import DEFAULT_TASK, TASKS, TRAINED_TASKS, TaskName
from endcap.sources.item_item import MIN_WEIGHT, ItemItemSource, ItemWeights
from endcap_training.data import ridge
from endcap_training.data.ridge import Regression
from endcap_training.data.sequences import Sequences, run_starts
from endcap_training.sources.base import FitContext, FittedSource, SourceConfig, SourceTrainer, spill
from endcap_training.validation.scoring import best_setting

REGULARIZATION_FACTORS = (1, 0.25, 4)  # of the usual regularization, that are tried
DECAYS = (1.0, 0.98, 0.9, 0.7)  # that are tried, the usual one first
SEARCH_DEPTH = 30  # NDCG this deep is steadier than NDCG@10
SEARCH_QUERIES = 2000
# In multiples of its seconds, what a search and an exact solution may take. The networks lose less by making up for it.
MAX_SEARCH_OVERRUN = 1.5
MAX_EXACT_OVERRUN = 3
MAX_BASKET_ITEMS = 100  # of a larger order, only so many lines count
MAX_INPUT_ENTRIES = 8_000_000  # of the regression for the next basket; a larger log is sampled


class EASEConfig(SourceConfig):
    regularization: PositiveFloat | None = None  # None searches
    decay: float | None = Field(default=None, gt=0, le=1)  # of a basket against the one after it; None searches
    power: PositiveFloat = 0.5  # an item's total in a history is raised to it
    # The same three, for the next basket.
    next_regularization: PositiveFloat = 80
    next_decay: float = Field(default=0.75, gt=0, le=0.99)
    next_power: PositiveFloat = 1
    weights_per_item: PositiveInt = Field(default=200, le=2000)  # at most; a large catalogue keeps fewer


class SearchSpace(NamedTuple):
    """One task's regression and the settings to try for it, the usual ones first."""

    regression: Callable[[Sequences], Regression]
    regularizations: Sequence[float]
    decays: Sequence[float]
    power: float


class EASETrainer(SourceTrainer[EASEConfig]):
    config_class = EASEConfig
    budget_share = 0.1

    def fit(self, context: FitContext, config: EASEConfig, seconds: float) -> FittedSource:
        """Where time is short it takes the usual regularization, and where it is far too short, small blocks."""
        split = context.split
        items = len(split.dataset.item_ids)
        ordered = split.full.sequences.ordered
        # The sample of baskets that fits in memory says too little of a huge catalogue.
        tasks = TRAINED_TASKS if ordered and items <= ridge.MAX_TARGETS else [DEFAULT_TASK]
        spaces = {task: _search_space(task, config, items, ordered) for task in tasks}
        cost = ridge.seconds_to_solve(items) * sum(len(space.regularizations) + 1 for space in spaces.values())
        solve = partial(ridge.solve, max_weights=config.weights_per_item, rough=cost > MAX_EXACT_OVERRUN * seconds)

        weightings = {}
        final: dict[str, ItemWeights] = {}
        validation: dict[str, ItemWeights] = {}
        settings = {}
        for task, space in spaces.items():
            if cost > MAX_SEARCH_OVERRUN * seconds:
                space = space._replace(regularizations=space.regularizations[:1])
            regularization = space.regularizations[0]
            decay = space.decays[0]
            if split.queries:
                regularization, decay, validation[task] = _search(context, task, space, solve)
            (matrix,) = solve(space.regression(split.full.sequences), [regularization])
            final[task] = ItemWeights.from_matrix(matrix)
            weightings[task] = HistoryWeighting(decay=decay, power=space.power)
            settings[task] = {"regularization": regularization, "decay": decay, "power": space.power}
        serving = ItemItemServing(tasks=weightings)
        return FittedSource(
            ItemItemSource(serving, final),
            ItemItemSource(serving, validation) if validation else None,
            settings | {"weights_per_item": config.weights_per_item},
        )


def usual_regularization(items: int) -> float:
    """A large catalogue's counts are sparser and need more: 12 up to 10,000 items, rising to 24 at 40,000."""
    return 12 * math.sqrt(np.clip(items / 10_000, 1, 4))


def _search_space(task: TaskName, config: EASEConfig, items: int, ordered: bool) -> SearchSpace:
    if TASKS[task].targets == "next_basket":
        regression = partial(transitions, items=items, decay=config.next_decay)
        return SearchSpace(regression, [config.next_regularization], [config.next_decay], config.next_power)
    regularizations = [usual_regularization(items) * factor for factor in REGULARIZATION_FACTORS]
    decays = DECAYS if ordered else DECAYS[:1]
    return SearchSpace(
        partial(cooccurrence, items=items),
        [config.regularization] if config.regularization else regularizations,
        [config.decay] if config.decay else decays,
        config.power,
    )


def _search(
    context: FitContext, task: TaskName, space: SearchSpace, solve: Callable[..., list[sparse.csr_array]]
) -> tuple[float, float, ItemWeights]:
    """The best regularization and decay, and their weights. The decay comes first, since it needs no new solution."""
    matrices = solve(space.regression(context.split.train.sequences), space.regularizations)
    solutions = dict(zip(space.regularizations, matrices, strict=True))

    def source(regularization: float, decay: float) -> ItemItemSource:
        serving = ItemItemServing(tasks={task: HistoryWeighting(decay=decay, power=space.power)})
        return ItemItemSource(serving, {task: ItemWeights.from_matrix(solutions[regularization])})

    def best(values: Sequence[float], source_for: Callable[[float], ItemItemSource]) -> float:
        queries = context.split.queries[task]
        return best_setting(values, source_for, queries, context.catalogue, SEARCH_DEPTH, SEARCH_QUERIES)

    decay = best(space.decays, partial(source, space.regularizations[0]))
    regularization = best(space.regularizations, partial(source, decay=decay))
    weights = ItemWeights.from_matrix(solutions[regularization])
    return regularization, decay, ItemWeights(*map(spill, weights))


def cooccurrence(sequences: Sequences, items: int) -> Regression:
    """An example is an actor's positives, which are both its inputs and its outputs."""
    actors = sequences.events.actor[sequences.positive]
    positives = sequences.events.item[sequences.positive]
    matrix = sparse.csr_array((np.ones(len(actors), np.float32), (actors, positives)), (actors.max() + 1, items))
    sizes = np.diff(matrix.indptr)
    matrix.data = np.repeat(_example_scales(sizes), sizes)
    columns = matrix.tocsc()
    return Regression(columns, columns)


def transitions(sequences: Sequences, items: int, decay: float) -> Regression:
    """An example is a basket, whose inputs are the decayed baskets before it."""
    positives = sequences[sequences.positive]
    basket = positives.basket
    starts = np.flatnonzero(run_starts(basket))
    kept = np.flatnonzero(np.arange(len(basket)) - starts[basket] < MAX_BASKET_ITEMS)
    entries = (np.ones(len(kept), np.float32), (basket[kept], positives.events.item[kept]))
    basket_items = sparse.csr_array(entries, (len(starts), items))

    actor = positives.events.actor[starts]
    depth = int(np.log(MIN_WEIGHT) / np.log(decay)) + 1
    max_examples = int(MAX_INPUT_ENTRIES / depth / (len(kept) / len(starts)))
    examples = np.flatnonzero(~run_starts(actor))
    examples = examples[:: 1 + len(examples) // max_examples]
    earlier = examples[:, None] - 1 - np.arange(depth)
    rows, baskets_back = np.nonzero((earlier >= 0) & (actor[earlier.clip(0)] == actor[examples, None]))
    entries = ((decay**baskets_back).astype(np.float32), (rows, earlier[rows, baskets_back]))
    inputs = sparse.csr_array(entries, (len(examples), len(starts))) @ basket_items
    scales = sparse.diags_array(_example_scales(inputs.sum(axis=1)))
    return Regression((scales @ inputs).tocsc(), (scales @ basket_items[examples]).tocsc())


def _example_scales(sizes: Ints | Floats) -> Floats:
    """A large example would otherwise count as the square of its size."""
    scales: Floats = ((sizes / sizes[sizes > 0].mean()).clip(1e-3) ** -0.25).astype(np.float32)
    return scales
