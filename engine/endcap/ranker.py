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
        self,
        histories: Histories,
        k: int,
        choice: int,
        scores_of: Callable[[str], Scores],
        top_of: Callable[[str, int], Top],
    ) -> tuple[Top, Ints]:
        """Each query's best k and, for each of them, which of `sources` ranks it highest; -1 is `popular`.

        `choice` is how many items are selected: if a source would propose them all, none is asked to.
        A query that no source knows anything of gets nothing, and so is left to the bestsellers.
        """
        asked = proposals(self.sources, k) if choice > max(k, PROPOSALS) else [("popular", max(1, choice))]
        candidates = candidates_of(top_of(name, depth) for name, depth in asked)
        scores = {name: scores_of(name) for name in (*self.sources, *COUNTS)}
        groups = features_of(histories, scores, candidates, self._traits, self._repeats, self._timed)
        (merit,) = self._graph.run(None, {"features": stacked(groups, candidates.shape)})
        known = np.any([groups[name][2] for name in self.sources], axis=(0, 2))
        merit[(candidates < 0) | ~known[:, None]] = -np.inf
        columns, values = best(merit, k)
        rows = np.arange(len(histories))[:, None]
        ranks = np.array([groups[name][1][rows, columns] for name in self.sources])
        origins = np.where(ranks.max(axis=0) > -np.log(max(k, PROPOSALS) + 0.5), ranks.argmax(axis=0), -1)
        return Top(candidates[rows, columns], values), origins
