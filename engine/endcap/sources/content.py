"""The `content` source: items whose attributes are like those of the history."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

import numpy as np

from endcap.arrays import Floats, Ints, sum_rows
from endcap.catalogue.content_vectors import ContentVectors
from endcap.histories import Histories
from endcap.onnx_runtime import products
from endcap.sources.embedding import VectorScores


class Content:
    """Items whose attributes are like those of the history, the newest events counting most."""

    WINDOW, FADE = 100, 0.97

    def __init__(self, folder: Path, window: int, decay: float) -> None:
        """It has no files: the vectors and their index are the catalogue's."""

    def score_batch(self, histories: Histories, shares: Mapping[str, float]) -> "ContentScores":
        catalogue, positive = histories.catalogue, np.flatnonzero(histories.events["weight"] > 0)
        rows = histories.rows[positive]
        age = np.searchsorted(rows, rows, "right") - np.arange(len(rows)) - 1
        rows, events, age = (
            rows[age < self.WINDOW],
            histories.events[positive[age < self.WINDOW]],
            age[age < self.WINDOW],
        )
        weights = (events["weight"] * self.FADE**age).astype(np.float32)
        queries = sum_rows(catalogue.vectors(events["item"]) * weights[:, None], rows, len(histories))
        lengths = np.linalg.norm(queries, axis=1, keepdims=True)
        index = cast(ContentVectors, catalogue.content_vectors).index
        return ContentScores(index, catalogue, queries / lengths.clip(1e-9), lengths[:, 0] > 0)


class ContentScores(VectorScores):
    def score_items(self, items: Ints) -> Floats:
        """A new item has a vector of its own here, and needs no stand-in."""
        return np.where(self.known[:, None], products(self.queries, self.catalogue.vectors(items)), -np.inf)
