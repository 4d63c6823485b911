"""Which sources a ranker can do without, so that nobody pays to serve them."""

from collections.abc import Iterable, Mapping

import numpy as np

from endcap.arrays import Ints
from endcap.ranker.candidates import MIN_DEPTH, retrieval_depths
from endcap_models.ranker import linear_loss
from endcap_training.ranker.examples import Examples

# What a source must take off the loss, in nats, to be worth its cost in serving. The dearest are dropped first.
WORTH = {
    "content": 0.004,
    "acf": 0.004,
    "neighbours": 0.003,
    "edgrec": 0.002,
    "autoencoder": 0.0015,
    "spectral": 0.001,
    "lightgcn": 0.0005,
}
USUAL_WORTH = 0.003
COVERED = 0.98  # of the ranker's lists, weighed by place, that the other sources must propose if one is to stop


def by_cost(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (-WORTH.get(name, USUAL_WORTH), name))


def select_sources(examples: Examples, sources: list[str]) -> list[str]:
    """Drop, one at a time, each source without which a linear ranker does as well."""
    answered = (examples.targets > 0).any(dim=1)
    features, targets = examples.features[:, answered], examples.targets[answered]

    def loss(kept: list[str]) -> float:
        used = [name in kept for name in sources] * 2
        return linear_loss(features[used + [True] * (len(features) - len(used))], targets)

    kept, lowest = sources, loss(sources)
    chance = 2 / int((targets > 0).sum())  # twice what two features that say nothing would gain
    # `repeat` stays: other features tell the same, but only it is sure to propose the user's own items.
    for name in [name for name in sources if name != "repeat"]:
        rest = [other for other in kept if other != name]
        if set(rest) - {"repeat"} and (without := loss(rest)) < lowest + chance + WORTH.get(name, USUAL_WORTH):
            kept, lowest = rest, without
    return kept


def needed_proposers(lists: Ints, tops: Mapping[str, Ints]) -> list[str]:
    """Searching costs more than scoring. So a source only scores if the others find the ranker's `lists` without it.

    `tops` are each source's own lists, as deep as it may be asked to propose.
    """
    weights = (lists >= 0) / np.log2(np.arange(lists.shape[1]) + 2)

    def covered(names: list[str]) -> float:
        proposed = np.hstack([tops[name][:, :depth] for name, depth in retrieval_depths(names, MIN_DEPTH).items()])
        return float(np.average((lists[:, :, None] == proposed[:, None]).any(axis=2), weights=weights))

    kept = [name for name in tops if name != "popular"]
    while set(kept) - {"repeat"} and len(kept) > 1:
        rest = max(([other for other in kept if other != name] for name in kept if name != "repeat"), key=covered)
        if rest == ["repeat"] or covered(rest) < COVERED:
            break
        kept = rest
    return kept
