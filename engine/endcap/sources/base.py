"""What the engine asks of a source."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Protocol

from endcap.arrays import Floats, Ints
from endcap.histories import Histories
from endcap.manifest import Serving
from endcap.retrieval.masks import BatchMask
from endcap.retrieval.topk import TopK


class Scores(Protocol):
    """A source's scores for one batch of queries. Where it doesn't know a query or an item, the score is -inf."""

    min_score: ClassVar[float] = -math.inf  # only items that score above it are retrieved

    def top_k(self, k: int, eligible: BatchMask) -> TopK:
        """Each query's best among the release's items."""

    def score_items(self, items: Ints) -> Floats:
        """[queries, n] for items that are [n] or [queries, n], new ones included."""


class Source(Protocol):
    """Training builds one from arrays and saves it. Its class's `load(folder, serving)` maps the arrays back."""

    @property
    def serving(self) -> Serving:
        """What the manifest keeps of it."""

    def save(self, folder: Path) -> None:
        """Write its arrays, making the folder if it has any."""

    def score_batch(self, histories: Histories, component_weights: Mapping[str, float]) -> Scores:
        """`component_weights` turn down parts of the score, in a source that has such parts."""
