"""The `content` source: items whose attributes are like those of the history, the newest events counting most."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast

import numpy as np

from endcap.arrays import Floats, Ints, sum_rows
from endcap.catalogue.content_vectors import ContentVectors
from endcap.histories import Histories
from endcap.manifest import ContentServing
from endcap.onnx_runtime import products
from endcap.sources.embedding import VectorScores


class ContentScores(VectorScores):
    def score_items(self, items: Ints) -> Floats:
        """A new item has a vector of its own here, and needs no proxy."""
        return np.where(self.known[:, None], products(self.queries, self.catalogue.vectors(items)), -np.inf)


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
        positives = np.flatnonzero(histories.events["weight"] > 0)
        rows = histories.rows[positives]
        later_positives = rows.searchsorted(rows, "right") - np.arange(len(rows)) - 1
        recent = later_positives < self.serving.window
        events = histories.events[positives[recent]]
        weights = (events["weight"] * self.serving.decay ** later_positives[recent]).astype(np.float32)
        queries = sum_rows(catalogue.vectors(events["item"]) * weights[:, None], rows[recent], len(histories))
        lengths = np.linalg.norm(queries, axis=1, keepdims=True)
        index = cast(ContentVectors, catalogue.content_vectors).index
        return ContentScores(index, catalogue, queries / lengths.clip(1e-9), known=lengths[:, 0] > 0)
