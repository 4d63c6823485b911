"""Scores every source on the held-out events, fits the rankers, and picks the model that answers each task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap.manifest import AUTO, Gain
from endcap.pipeline.tasks import TASKS
from endcap_training.ranker.fit import FittedRanker, fit_ranker
from endcap_training.ranker.validation_sources import ValidationSources
from endcap_training.validation.metrics import Estimate
from endcap_training.validation.queries import EvalQueries


@dataclass(frozen=True)
class ModelSelection:
    """Validation results for one task: each model's top-k lists, and which model is the default."""

    queries: EvalQueries
    lists: dict[str, Ints]
    best: str | None = None  # None if no eligible model could be scored
    ranker: FittedRanker | None = None  # only if it is the best

    def ndcg_by_actor(self, name: str, among: Bools | bool = True) -> Floats:
        """Each actor's mean over their real queries. Those go together, so intervals are over actors."""
        asked = ~self.queries.is_simulated_session & among
        actors = np.unique_inverse(self.queries.actors[asked]).inverse_indices
        return np.bincount(actors, self.queries.ndcg(self.lists[name])[asked]) / np.bincount(actors)

    def score(self, name: str) -> float:
        return float(self.ndcg_by_actor(name).mean())

    def gains(self) -> dict[str, Gain]:
        """The best model's, over each of the task's baselines."""
        gains = {}
        for baseline in TASKS[self.queries.task].baselines:
            if self.best and baseline in self.lists and baseline != self.best:
                gain = Estimate.of(self.ndcg_by_actor(self.best) - self.ndcg_by_actor(baseline))
                gains[baseline] = Gain(baseline=self.score(baseline), mean=gain.mean, margin=gain.margin or 0)
        return gains


def select_models(validation: ValidationSources, eligible_models: Sequence[str]) -> dict[str, ModelSelection]:
    """For each trained task. Tasks that ask the same queries share their selection."""
    queries = validation.split.queries
    selections = {each: _select_model(validation, each, eligible_models) for each in dict.fromkeys(queries.values())}
    return {task: selections[each] for task, each in queries.items()}


def _select_model(
    validation: ValidationSources, queries: EvalQueries, eligible_models: Sequence[str]
) -> ModelSelection:
    """`auto`, if it is eligible, answers only if it does at least as well as the best single source."""
    lists = {name: validation.lists(queries, name) for name in validation.usable}
    ranker = fit_ranker(validation, queries) if AUTO in eligible_models else None
    if ranker:
        lists = {AUTO: ranker.lists} | lists
    selection = ModelSelection(queries, lists)
    best = max((name for name in lists if name in eligible_models), key=selection.score, default=None)
    return replace(selection, best=best, ranker=ranker if best == AUTO else None)
