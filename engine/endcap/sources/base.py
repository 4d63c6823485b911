"""What the engine asks of a source."""

import math
from collections.abc import Mapping
from typing import ClassVar, Protocol

from endcap.arrays import Floats, Ints
from endcap.histories import Histories
from endcap.retrieval.masks import BatchMask
from endcap.retrieval.topk import TopK


class Scores(Protocol):
    """A source's view of one batch. Where it has nothing to say of a query or an item, the score is -inf."""

    floor: ClassVar[float] = -math.inf  # only items that score above it are proposed

    def top_k(self, k: int, eligible: BatchMask) -> TopK:
        """Each query's best among the release's items."""

    def score_items(self, items: Ints) -> Floats:
        """[queries, n] for items that are [n] or [queries, n], new ones included."""


class Source(Protocol):
    def score_batch(self, histories: Histories, shares: Mapping[str, float]) -> Scores: ...
