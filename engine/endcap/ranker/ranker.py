"""`auto`: a small network orders the candidates of several sources."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from endcap.arrays import Bools, Floats, Ints, mapped
from endcap.errors import ReleaseError
from endcap.histories import Histories
from endcap.manifest import POPULAR, TRENDING, RankerSpec
from endcap.onnx_runtime import load_onnx
from endcap.ranker.candidates import BESTSELLERS, MIN_DEPTH, merge_candidates, retrieval_depths
from endcap.ranker.features import FEATURES, compute_features
from endcap.ranker.inputs import FeatureInputs
from endcap.retrieval.topk import TopK, top_k
from endcap.sources.base import Scores


class ItemFeatures(NamedTuple):
    """What the rankers know of each item. The last row is for an item that nothing is known of."""

    table: Floats  # [items + 1, columns]
    is_trending: Bools  # [items + 1]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "traits.npy", self.table)
        np.save(folder / "rising.npy", self.is_trending)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(mapped(folder / "traits.npy"), mapped(folder / "rising.npy"))


def network_path(folder: Path, task: str) -> Path:
    """The ONNX model from `features` [columns, queries, candidates] to scores [queries, candidates]."""
    return folder / f"{task}.onnx"


class Ranker:
    def __init__(self, folder: Path, task: str, spec: RankerSpec) -> None:
        unknown = set(spec.features) - FEATURES.keys()
        if unknown:
            raise ReleaseError(f"The release's ranker reads the feature {min(unknown)}; upgrade Endcap to use it.")
        self.spec = spec
        self.origins = np.array([*spec.sources, POPULAR, TRENDING], object)
        self._network = load_onnx(network_path(folder, task))
        self._item_features = ItemFeatures.load(folder)

    def top_k(
        self,
        histories: Histories,
        k: int,
        eligible_count: int,
        scores_of: Callable[[str], Scores],
        top_of: Callable[[str, int], TopK],
    ) -> tuple[TopK, Ints]:
        """Each query's best k and, for each item, the index in `origins` of the source with the highest z-score.

        `eligible_count` is how many items the filters leave. If a source would retrieve them all, none is asked to.
        A query that no source knows anything of gets nothing, and so is left to the bestsellers.
        """
        needs_retrieval = eligible_count > max(k, MIN_DEPTH)
        depths = retrieval_depths(self.spec.retrievers, k) if needs_retrieval else {POPULAR: max(1, eligible_count)}
        tops = {name: top_of(name, depth) for name, depth in depths.items()}
        candidates = merge_candidates(tops.values())
        source_scores = [scores_of(name) for name in self.spec.sources]
        inputs = FeatureInputs(histories, candidates, source_scores, self._item_features.table)

        (scores,) = self._network.run(None, {"features": compute_features(self.spec.features, inputs)})
        is_unknown_query = inputs.has_scores.sum(axis=(0, 2)) == 0
        scores[(candidates < 0) | is_unknown_query[:, None]] = -np.inf
        columns, best_scores = top_k(scores, k)
        rows = np.arange(len(histories))[:, None]
        items = candidates[rows, columns]

        # A source is no item's origin unless it could retrieve it: buy-again scores 0 for all that the user never had.
        min_scores = np.array([each.min_score for each in source_scores])[:, None, None]
        could_retrieve = inputs.raw_scores[:, rows, columns] > min_scores
        z_scores = np.where(could_retrieve, inputs.z_scores[:, rows, columns], -np.inf)
        is_bestseller = (items[:, :, None] == tops[POPULAR].items[:, None, :BESTSELLERS]).any(axis=2)
        # A bestseller that every source puts below its average candidate is in the list for its sales.
        by_sales = (is_bestseller & (z_scores.max(axis=0) < 0)) | ~could_retrieve.any(axis=0)
        sales_origin = len(self.spec.sources) + self._item_features.is_trending[histories.catalogue.as_released(items)]
        return TopK(items, best_scores), np.where(by_sales, sales_origin, z_scores.argmax(axis=0))
