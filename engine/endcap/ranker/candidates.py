"""The items that a ranker chooses among. Training and serving both draw them here."""

from collections.abc import Iterable, Sequence

import numpy as np

from endcap.arrays import Ints
from endcap.manifest import POPULAR
from endcap.retrieval.topk import TopK

CANDIDATES = 100  # retrieved by a ranker's sources between them
BESTSELLERS = 10  # added to those
MIN_DEPTH = 25  # retrieved by each source, so that a list up to this long starts any longer one up to it


def retrieval_depths(retrievers: Sequence[str], k: int) -> dict[str, int]:
    """How many candidates each source is asked for, to make a list of k. The bestsellers come last."""
    depth = max(k, MIN_DEPTH, CANDIDATES // max(2, len(retrievers)))
    return dict.fromkeys(retrievers, depth) | {POPULAR: BESTSELLERS}


def merge_candidates(tops: Iterable[TopK]) -> Ints:
    """[queries, n] each query's retrieved items once, in descending order, padded with -1."""
    items = np.hstack([np.where(scores > -np.inf, items, -1) for items, scores in tops])
    items.sort(axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    items.sort(axis=1)
    width = max(1, np.count_nonzero(items >= 0, axis=1).max())
    return items[:, ::-1][:, :width]
