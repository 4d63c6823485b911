"""The states of the shop in which a ranker's queries are asked.

Just after a training there are no live sales. Later there are, and new items have nothing else. So besides the
held-out queries themselves, a ranker learns from later ones, for which the earlier held-out events came live.
"""

from dataclasses import dataclass, replace

import numpy as np

from endcap.arrays import Bools, Ints
from endcap.histories import NO_SALES
from endcap.live_sales import LiveSales
from endcap.ranker.item_features import ItemFeatures
from endcap_training.data.memory import release_memory
from endcap_training.ranker.validation_sources import ValidationSources
from endcap_training.validation.queries import EvalQueries
from endcap_training.validation.splits import Split

LIVE_SHARES = (0.2, 0.55)  # of the held-out events, at each later stage
LATER_QUERIES = 1 / 4  # of the most that a task may ask, at each
# With fewer new items among the targets, the later stages treat some others as new, to show what content is worth.
MIN_NEW_TARGETS = 500
SIMULATED_NEW_SHARE = 0.1
MAX_SIMULATED_NEW = 600


@dataclass(frozen=True)
class Stage:
    queries: EvalQueries
    numbers: Ints  # of those that are asked
    item_features: ItemFeatures
    live_sales: LiveSales = NO_SALES
    knows_shoppers: bool = False  # half of those who look at an order's lines are then signed in

    def sample(self, count: int) -> "Stage":
        return replace(self, numbers=self.numbers[:: 1 + len(self.numbers) // count])


def stages_of(validation: ValidationSources, queries: EvalQueries) -> list[Stage]:
    """The first is that of the `queries` themselves, on which the task is scored."""
    split = validation.split
    features = validation.item_features
    stages = [Stage(queries, np.arange(len(queries)), features)]
    has_content = validation.catalogue.content_vectors is not None
    if not (split.full.sequences.ordered or has_content):
        return stages
    lacks_new_items = has_content and features.are_new(queries.target_items).sum() < MIN_NEW_TARGETS
    random = np.random.default_rng(split.seed)
    for share in LIVE_SHARES:
        release_memory()
        is_live = _came_first(split, share, random)
        later = split.ask(queries.task, split.held_out & ~is_live, int(LATER_QUERIES * split.max_queries))
        if later is not None:
            known = _with_more_new_items(features, random) if lacks_new_items else features
            stages.append(Stage(later, np.arange(len(later)), known, _live_sales(split, is_live), later.from_orders))
    return stages


def _came_first(split: Split, share: float, random: np.random.Generator) -> Bools:
    """About that share of the held-out rows, in whole baskets. Without a cut in time, they are some actors' rows."""
    sequences = split.full.sequences
    events = sequences.events
    times = sequences.basket_times()
    if split.dataset.ordering != "timestamp" or times[split.held_out].min() < times[~split.held_out].max():
        times = random.random(events.actor.max() + 1)[events.actor]
    came_first: Bools = split.held_out & (times < np.quantile(times[split.held_out], share))
    return came_first


def _live_sales(split: Split, rows: Bools) -> LiveSales:
    events = split.full.sequences.events[rows]
    events = events[events.time.argsort(kind="stable")]
    sales = LiveSales()
    sales.add(events.actor, events.item, events.weight / split.dataset.median_weight)
    return sales


def _with_more_new_items(features: ItemFeatures, random: np.random.Generator) -> ItemFeatures:
    shares = features.shares_of(np.arange(len(features.table)))
    count = min(MAX_SIMULATED_NEW, int(SIMULATED_NEW_SHARE * len(shares)))
    shares[random.choice(len(shares), count, replace=False)] = 0
    return features._replace(shares=shares)
