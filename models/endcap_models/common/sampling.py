"""Items to rank below those that a user liked, and the pairwise loss that does it."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from endcap_models.interactions import Interactions, below

DRAWS = 5
SMALLEST_POOL = 40


def bpr(higher: Tensor, lower: Tensor) -> Tensor:
    return F.softplus(lower - higher)


def uniform_negatives(log: Interactions, users: Tensor) -> Tensor:
    return _unliked(log, users, lambda: torch.randint_like(users, log.items))


def pool_negatives(log: Interactions, users: Tensor, positives: Tensor, margin: float) -> Tensor:
    """DICE's rule: by a coin, an item with over `margin` more fans than the positive, or with under half as many."""
    counts, order = log.counts.float().sort(stable=True)
    own = log.counts[positives].float()
    high = log.items - torch.searchsorted(counts, own + margin, right=True)
    low = torch.searchsorted(counts, own / 2)

    def draw() -> Tensor:
        wants_high = (high >= SMALLEST_POOL) & ((low < SMALLEST_POOL) | (torch.rand_like(own) < 0.5))
        takes_high = (high > 0) & (wants_high | (low == 0))
        size = torch.where(takes_high, high, torch.where(low > 0, low, log.items))
        return order[takes_high * (log.items - high) + below(size)]

    return _unliked(log, users, draw)


def _unliked(log: Interactions, users: Tensor, draw: Callable[[], Tensor]) -> Tensor:
    """Draw again where the user liked the item, and in the end step on to the next one that they didn't."""
    items = draw()
    for _ in range(DRAWS - 1):
        items = torch.where(log.likes(users, items), draw(), items)
    rows = (log.positive.lengths[users] < log.items).nonzero()[:, 0]
    while len(rows := rows[log.likes(users[rows], items[rows])]):
        items[rows] = (items[rows] + 1) % log.items
    return items
