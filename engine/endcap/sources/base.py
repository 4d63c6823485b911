"""What the engine asks of a source."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Protocol

import onnxruntime

from endcap.arrays import Floats, Ints
from endcap.history import Histories
from endcap.selection import Eligible, Top


class Scores(Protocol):
    """A source's view of one batch. Where it has nothing to say of a query or an item, the score is -inf."""

    floor: ClassVar[float] = -math.inf  # only items that score above it are proposed

    def top(self, k: int, eligible: Eligible) -> Top:
        """Each query's best among the release's items."""

    def of(self, items: Ints) -> Floats:
        """[queries, n] for items that are [n] or [queries, n], new ones included."""


class Source(Protocol):
    def ask(self, histories: Histories, shares: Mapping[str, float]) -> Scores: ...


def open_graph(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Otherwise a memory plan is kept for every shape of batch that has ever come.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
