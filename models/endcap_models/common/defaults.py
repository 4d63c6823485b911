"""What the models that take a softmax over cosines share."""

import math

import torch.nn.functional as F
from torch import Tensor

from endcap_models.interactions import Interactions


def catalogue_scale(log: Interactions) -> float:
    """0 for a catalogue of up to 3,000 liked items, rising evenly with its logarithm to 1 at 40,000 and beyond."""
    return min(max(math.log(int(log.counts.count_nonzero()) / 3_000) / math.log(40_000 / 3_000), 0), 1)


def temperature_for(log: Interactions) -> float:
    """To single out one item among more, the logits need a wider range."""
    return round(0.2 - 0.08 * catalogue_scale(log), 3)


def users_a_batch(log: Interactions) -> int:
    """Each batch costs a propagation over the whole graph, so an epoch has few, unless the softmax would dwarf it."""
    affordable = max(4096, 150 * len(log.pairs) // log.items)
    return max(min(len(log.active) // 10, affordable), 256)


def directions(items: Tensor, counts: Tensor, popularity: float) -> Tensor:
    """Unit vectors, scaled by `counts ** popularity`, since a rare item's direction is fitted to too few users."""
    return F.normalize(items) * counts[:, None] ** popularity
