"""Backward elimination of a ranker's sources. Each source adds latency, so one that gains little is left out."""

from collections.abc import Iterable, Mapping

import numpy as np

from endcap.arrays import Ints
from endcap.manifest import POPULAR
from endcap.ranker.candidates import MIN_DEPTH, retrieval_depths
from endcap_models.ranker import linear_loss
from endcap_training.ranker.examples import Examples
from endcap_training.sources.registry import SOURCES

# A source stops retrieving if the others retrieve this share of the ranker's lists, with the top ranks counting most.
MIN_COVERAGE = 0.98


def by_cost(names: Iterable[str]) -> list[str]:
    """The most expensive first."""
    return sorted(names, key=lambda name: (-SOURCES[name].serving_cost, name))


def _removable(names: list[str]) -> list[str]:
    """Buy-again stays, since only it is sure to retrieve the user's own items. So does the last of the others."""
    others = [name for name in names if not SOURCES[name].only_repeats]
    return others if len(others) > 1 else []


def _without(names: list[str], removed: str) -> list[str]:
    return [name for name in names if name != removed]


def select_sources(examples: Examples, sources: list[str]) -> list[str]:
    """Remove each source in turn, and leave it out if a linear ranker's loss rises by less than its cost."""
    has_target = (examples.targets > 0).any(dim=1)
    features = examples.features[:, has_target]
    targets = examples.targets[has_target]

    def loss_with(kept: list[str]) -> float:
        return linear_loss(features[[source in (None, *kept) for source in examples.column_sources]], targets)

    chance_gain = 2 / int((targets > 0).sum())  # twice what two columns of noise would gain
    kept = sources
    loss = loss_with(kept)
    for name in sources:
        if name in _removable(kept):
            loss_without = loss_with(_without(kept, name))
            if loss_without < loss + chance_gain + SOURCES[name].serving_cost:
                kept = _without(kept, name)
                loss = loss_without
    return kept


def select_retrievers(ranked: Ints, retrieved: Mapping[str, Ints]) -> list[str]:
    """Searching costs more than scoring, so a source only scores if the others find the `ranked` lists without it.

    `retrieved` has each source's own lists, as deep as it may be asked to retrieve.
    """
    weights = (ranked >= 0) / np.log2(np.arange(ranked.shape[1]) + 2)

    def coverage(names: list[str]) -> float:
        depths = retrieval_depths(names, MIN_DEPTH)
        candidates = np.hstack([retrieved[name][:, :depth] for name, depth in depths.items()])
        return float(np.average((ranked[:, :, None] == candidates[:, None]).any(axis=2), weights=weights))

    kept = [name for name in retrieved if name != POPULAR]
    while _removable(kept):
        best_rest = max((_without(kept, name) for name in _removable(kept)), key=coverage)
        if coverage(best_rest) < MIN_COVERAGE:
            break
        kept = best_rest
    return kept
