"""Scores every source on the held-out events, fits the rankers, and picks who answers each route."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap.manifest import Gain
from endcap.pipeline.request import TaskName
from endcap_training.ranker.fit import FittedRanker, fit_ranker
from endcap_training.validation.metrics import Estimate
from endcap_training.validation.queries import EvalQueries
from endcap_training.validation.sources import ValidationSources


@dataclass(frozen=True)
class ModelSelection:
    """One route's."""

    questions: EvalQueries
    lists: dict[str, Ints]  # each source's
    winner: str
    ranker: FittedRanker | None  # only if it won

    def by_person(self, name: str, among: Bools | None = None) -> Floats:
        """Each person's mean NDCG. One person's questions go together, so intervals are over people."""
        asked = ~self.questions.is_simulated_session if among is None else ~self.questions.is_simulated_session & among
        people = np.unique(self.questions.actors[asked], return_inverse=True)[1]
        return np.bincount(people, self.questions.ndcg(self.lists[name])[asked]) / np.bincount(people)

    def score(self, name: str) -> float:
        return float(self.by_person(name).mean())

    def gains(self) -> dict[str, Gain]:
        """The winner's, over bestsellers and buy-again."""
        gains: dict[str, Gain] = {}
        for baseline in ("popular", "repeat"):
            if baseline in self.lists and baseline != self.winner:
                gain = Estimate.of(self.by_person(self.winner) - self.by_person(baseline))
                gains[baseline] = Gain(baseline=self.score(baseline), mean=gain.mean, margin=gain.margin or 0)
        return gains


def select_models(validation: ValidationSources, candidates: Sequence[str]) -> dict[TaskName, ModelSelection]:
    """Routes that ask the same questions share their contest."""
    asked_as = {task: questions.task for task, questions in validation.split.questions.items()}
    selections = {task: _select_model(validation, task, candidates) for task in asked_as if asked_as[task] == task}
    return {task: selections[asked_as[task]] for task in asked_as}


def _select_model(validation: ValidationSources, task: TaskName, candidates: Sequence[str]) -> ModelSelection:
    """`auto`, if it is a contender, answers only if it does at least as well as the best single source."""
    names = [name for name in validation.sources if name != "repeat" or validation.split.seen == "allow"]
    lists = {name: validation.lists(task, name) for name in names}
    ranker = fit_ranker(validation, task) if "auto" in candidates else None
    if ranker:
        lists = {"auto": ranker.lists} | lists
    result = ModelSelection(validation.split.questions[task], lists, "popular", None)
    winner = max((name for name in lists if name in candidates), key=result.score, default="popular")
    return replace(result, winner=winner, ranker=ranker if winner == "auto" else None)
