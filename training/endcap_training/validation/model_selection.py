"""Scores every source on the held-out events, fits the rankers, and picks who answers each route."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap.manifest import Gain
from endcap.pipeline.request import Route
from endcap_training.ranker.fit import FittedRanker, fit_ranker
from endcap_training.validation.metrics import Estimate
from endcap_training.validation.queries import Questions
from endcap_training.validation.sources import Rehearsal


@dataclass(frozen=True)
class Contest:
    """One route's."""

    questions: Questions
    lists: dict[str, Ints]  # each source's
    winner: str
    ranker: FittedRanker | None  # only if it won

    def by_person(self, name: str, among: Bools | None = None) -> Floats:
        """Each person's mean NDCG. One person's questions go together, so intervals are over people."""
        asked = ~self.questions.is_visit if among is None else ~self.questions.is_visit & among
        people = np.unique(self.questions.owners[asked], return_inverse=True)[1]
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


def contests_of(rehearsal: Rehearsal, contenders: Sequence[str]) -> dict[Route, Contest]:
    """Routes that ask the same questions share their contest."""
    asked_as = {route: questions.route for route, questions in rehearsal.split.questions.items()}
    contests = {route: _contest(rehearsal, route, contenders) for route in asked_as if asked_as[route] == route}
    return {route: contests[asked_as[route]] for route in asked_as}


def _contest(rehearsal: Rehearsal, route: Route, contenders: Sequence[str]) -> Contest:
    """`auto`, if it is a contender, answers only if it does at least as well as the best single source."""
    names = [name for name in rehearsal.sources if name != "repeat" or rehearsal.split.seen == "allow"]
    lists = {name: rehearsal.lists(route, name) for name in names}
    ranker = fit_ranker(rehearsal, route) if "auto" in contenders else None
    if ranker:
        lists = {"auto": ranker.lists} | lists
    result = Contest(rehearsal.split.questions[route], lists, "popular", None)
    winner = max((name for name in lists if name in contenders), key=result.score, default="popular")
    return replace(result, winner=winner, ranker=ranker if winner == "auto" else None)
