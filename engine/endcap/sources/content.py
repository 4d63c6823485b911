"""The `content` source: items whose attributes are like those of the history, the newest events counting most."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast

import numpy as np

from endcap.arrays import Bools, Floats, Ints, sum_rows
from endcap.catalogue.content_vectors import ContentVectors
from endcap.histories import Histories
from endcap.manifest import ContentServing
from endcap.onnx_runtime import gathered_products
from endcap.retrieval.index import EXACT_ITEMS, USUAL_K, ItemIndex
from endcap.retrieval.masks import BatchMask
from endcap.retrieval.quantised import all_products
from endcap.retrieval.topk import TopK, top_k_among
from endcap.sources.base import Scores, merge_candidates
from endcap.sources.embedding import VectorScores


@dataclass
class ContentScores(Scores):
    """The sum of the cosines in each kind of vector, whose queries are scaled by its share."""

    parts: list[VectorScores]
    vectors: Sequence[Callable[[Ints], Floats]]  # for each part; a new item has its own, and needs no proxy
    known: Bools

    def top_k(self, k: int, eligible: BatchMask) -> TopK:
        if len(self.parts) == 1:
            return self.parts[0].top_k(k, eligible)
        if eligible.selection.release_size <= EXACT_ITEMS:
            dense = sum(all_products(part.queries, part.index.vectors) for part in self.parts)
            return eligible.top_k_dense(np.where(self.known[:, None], dense, -np.inf), k)
        tops = [part.top_k(max(k, USUAL_K), eligible) for part in self.parts]
        items = merge_candidates(tops)
        return top_k_among(items, np.where(items >= 0, self.score_items(items.clip(0)), -np.inf), k)

    def score_items(self, items: Ints) -> Floats:
        pairs = zip(self.parts, self.vectors, strict=True)
        scores = sum(gathered_products(part.queries, items, vectors) for part, vectors in pairs)
        return np.where(self.known[:, None], scores, -np.inf)


@dataclass(frozen=True)
class Content:
    serving: ContentServing

    def save(self, folder: Path) -> None:
        """It has no files: the vectors and their index are the catalogue's."""

    @classmethod
    def load(cls, folder: Path, serving: ContentServing) -> Self:
        return cls(serving)

    def score_batch(self, histories: Histories, component_weights: Mapping[str, float]) -> ContentScores:
        catalogue = histories.catalogue
        rows, events, later = histories.latest(self.serving.window)
        weights = events["weight"] * self.serving.decay**later

        def part(index: ItemIndex, vectors: Floats, share: float) -> VectorScores:
            queries = sum_rows(vectors, weights, rows, len(histories))
            lengths = np.linalg.norm(queries, axis=1, keepdims=True)
            return VectorScores(index, catalogue, queries * (share / lengths.clip(1e-9)), known=lengths[:, 0] > 0)

        text_share = self.serving.text_share
        index = cast(ContentVectors, catalogue.content_vectors).index
        parts = [part(index, catalogue.vectors(events["item"]), 1 - text_share)]
        vectors = [catalogue.vectors]
        if text_share and catalogue.text_vectors:
            parts.append(part(catalogue.text_vectors.index, catalogue.semantic_vectors(events["item"]), text_share))
            vectors.append(catalogue.semantic_vectors)
        return ContentScores(parts, vectors, parts[0].known | parts[-1].known)
