"""`auto`: a small network orders the candidates of several sources."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from endcap.arrays import Ints, mapped
from endcap.features import COUNTS, PROPOSALS, candidates_of, features_of, proposals, stacked
from endcap.history import Histories
from endcap.selection import Top, best
from endcap.sources.base import Scores, open_graph


class Ranker:
    def __init__(self, folder: Path, route: str, sources: list[str], repeats: bool, timed: bool) -> None:
        self.sources, self._repeats, self._timed = sources, repeats, timed
        self._graph, self._traits = open_graph(folder / f"{route}.onnx"), mapped(folder / "traits.npy")

    def top(
        self, histories: Histories, k: int, scores_of: Callable[[str], Scores], top_of: Callable[[str, int], Top]
    ) -> tuple[Top, Ints]:
        """Each query's best k and, for each of them, which of `sources` ranks it highest; -1 is `popular`.

        A query that no source knows anything of gets nothing, and so is left to the bestsellers.
        """
        tops = [top_of(name, depth) for name, depth in proposals(self.sources, k)]
        known = np.any([scores[:, 0] > -np.inf for _, scores in tops[:-1]], axis=0)
        candidates = candidates_of(tops)
        scores = {name: scores_of(name) for name in (*self.sources, *COUNTS)}
        groups = features_of(histories, scores, candidates, self._traits, self._repeats, self._timed)
        (merit,) = self._graph.run(None, {"features": stacked(groups, candidates.shape)})
        merit[(candidates < 0) | ~known[:, None]] = -np.inf
        columns, values = best(merit, k)
        rows = np.arange(len(histories))[:, None]
        ranks = np.array([groups[name][1][rows, columns] for name in self.sources])
        origins = np.where(ranks.max(axis=0) > -np.log(max(k, PROPOSALS) + 0.5), ranks.argmax(axis=0), -1)
        return Top(candidates[rows, columns], values), origins
