"""`auto`: a small network orders the candidates of several sources."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from endcap.arrays import Ints, mapped
from endcap.histories import Histories
from endcap.onnx_runtime import load_onnx
from endcap.ranker.features import BESTSELLERS, PROPOSALS, RankerSpec, candidates_of, features_of, proposals
from endcap.retrieval.topk import TopK, top_k
from endcap.sources.base import Scores


class Ranker:
    def __init__(self, folder: Path, task: str, blend: RankerSpec) -> None:
        self.blend = blend
        self.origins = np.array([*blend.sources, "popular", "trending"], object)
        self._graph = load_onnx(folder / f"{task}.onnx")
        self._item_features, self._rising = mapped(folder / "traits.npy"), mapped(folder / "rising.npy")

    def top_k(
        self,
        histories: Histories,
        k: int,
        choice: int,
        scores_of: Callable[[str], Scores],
        top_of: Callable[[str, int], TopK],
    ) -> tuple[TopK, Ints]:
        """Each query's best k and, for each of them, the place in `origins` of what speaks most for it.

        `choice` is how many items are selected: if a source would propose them all, none is asked to.
        A query that no source knows anything of gets nothing, and so is left to the bestsellers.
        """
        asked = proposals(self.blend.proposers, k) if choice > max(k, PROPOSALS) else [("popular", max(1, choice))]
        tops = [top_of(name, depth) for name, depth in asked]
        candidates = candidates_of(tops)
        features, count = (
            features_of(histories, self.blend, scores_of, candidates, self._item_features),
            len(self.blend.sources),
        )
        (merit,) = self._graph.run(None, {"features": features})
        known = features[count : 2 * count] > 0
        merit[(candidates < 0) | (known.sum(axis=(0, 2)) == 0)[:, None]] = -np.inf
        columns, values = top_k(merit, k)
        rows = np.arange(len(histories))[:, None]
        items, standard = candidates[rows, columns], features[:count, rows, columns]
        views = np.where(known[:, rows, columns], standard, -np.inf)
        # A bestseller that every source puts below its average candidate is here for its sales.
        sells = (items[:, :, None] == tops[-1].items[:, None, :BESTSELLERS]).any(axis=2) & (views.max(axis=0) < 0)
        general = count + self._rising[histories.catalogue.as_released(items)]
        return TopK(items, values), np.where(sells, general, views.argmax(axis=0))
