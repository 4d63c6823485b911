"""Negative sampling: items to rank below a user's positives."""

from collections.abc import Callable

import torch
from torch import Tensor

from endcap_models.interactions import Interactions, random_below

MAX_DRAWS = 5
MIN_POOL_ITEMS = 40  # a smaller pool is used only if the other is small too


def uniform_negatives(interactions: Interactions, users: Tensor) -> Tensor:
    return _draw_negatives(interactions, users, lambda: torch.randint_like(users, interactions.items))


def pool_negatives(interactions: Interactions, users: Tensor, positives: Tensor, margin: float) -> Tensor:
    """DICE's rule: by a coin, an item with over `margin` more users than the positive, or with under half as many."""
    items = interactions.items
    counts, by_popularity = interactions.counts.float().sort(stable=True)
    positive_counts = interactions.counts[positives].float()
    popular_pool = items - torch.searchsorted(counts, positive_counts + margin, right=True)
    rare_pool = torch.searchsorted(counts, positive_counts / 2)

    def draw() -> Tensor:
        coin = torch.rand_like(positive_counts) < 0.5
        prefers_popular = (popular_pool >= MIN_POOL_ITEMS) & ((rare_pool < MIN_POOL_ITEMS) | coin)
        takes_popular = (popular_pool > 0) & (prefers_popular | (rare_pool == 0))
        pool_start = takes_popular * (items - popular_pool)
        pool_size = torch.where(takes_popular, popular_pool, torch.where(rare_pool > 0, rare_pool, items))
        return by_popularity[pool_start + random_below(pool_size)]

    return _draw_negatives(interactions, users, draw)


def _draw_negatives(interactions: Interactions, users: Tensor, draw: Callable[[], Tensor]) -> Tensor:
    """Draw again where the item is a positive of its user, and in the end step on to the next item that isn't."""
    items = draw()
    for _ in range(MAX_DRAWS - 1):
        items = torch.where(interactions.is_positive(users, items), draw(), items)
    has_negatives = interactions.positive.lengths[users] < interactions.items
    rows = has_negatives.nonzero()[:, 0]
    while len(rows):
        rows = rows[interactions.is_positive(users[rows], items[rows])]
        items[rows] = (items[rows] + 1) % interactions.items
    return items
