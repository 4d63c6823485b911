"""The formulas by which several models' defaults follow the data."""

import math

from endcap_models.interactions import Interactions


def log_ramp(value: float, low: float, high: float) -> float:
    """0 up to `low` and 1 from `high`, rising evenly with the value's logarithm between them.

    Defaults that were tuned on two kinds of data are blended by it, so that no shop sees them jump as it grows.
    """
    return min(max(math.log(value / low) / math.log(high / low), 0), 1)


def catalogue_scale(interactions: Interactions) -> float:
    """From 0 for a small catalogue to 1 for a large one, counting the items that have a positive."""
    return log_ramp(int(interactions.counts.count_nonzero()), 3_000, 40_000)


def default_temperature(interactions: Interactions) -> float:
    """To single out one item among more, a softmax over cosines needs a wider range of logits."""
    return round(0.2 - 0.08 * catalogue_scale(interactions), 3)


def graph_batch_size(interactions: Interactions) -> int:
    """Users a batch. Each batch costs a propagation over the whole graph, so an epoch has about ten.

    Batches are smaller where the softmax over so many users would cost far more than the propagation.
    """
    affordable = max(4096, 150 * len(interactions.pairs) // interactions.items)
    return max(min(len(interactions.active_users) // 10, affordable), 256)
