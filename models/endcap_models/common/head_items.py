"""The head of a large log, which is all that a network learns from: its most popular items and their busiest users.

A step of training costs as much as the tables that it updates and the graph that it crosses, and most of a large log's
items and users have too few events to fit a vector to. So only the head has vectors of its own. A tail item's vector
is made from its neighbours: the head items just before or after it in users' histories. A tail user is known by their
history alone.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from endcap_models.interactions import Interactions, Ragged

NEIGHBOUR_OFFSETS = (1, -1, 2, -2)  # within a history, nearest first
MAX_NEIGHBOURS = 16  # an item that has so many looks no further
STALE_ITEM_WEIGHT = 0.2  # an item's events count this much if its last was long ago, and 1 more if it was today
TAIL_SCALE = 0.5  # shortens a tail item's vector, since it is less popular than its neighbours
BLOCK_ITEMS = 2**14


@dataclass(frozen=True)
class Head:
    user_rows: Tensor  # [users] each one's index within the head, or -1
    item_rows: Tensor  # [items] likewise
    neighbours: Ragged  # for each item, indices within the head; a head item's only neighbour is itself

    @classmethod
    def select(cls, interactions: Interactions, max_items: int, max_events: int) -> Self | None:
        """At most so many items, and users with about so many events of them. None if that is all the data."""
        if interactions.items <= max_items and len(interactions.item) <= max_events:
            return None
        counts = torch.bincount(interactions.item, minlength=interactions.items)
        popularity = counts * (STALE_ITEM_WEIGHT + interactions.freshness)
        item_rows = _renumber(popularity.topk(min(max_items, interactions.items)).indices, interactions.items)

        head_event_users = interactions.user[(item_rows >= 0)[interactions.item]]
        lengths = torch.bincount(head_event_users, minlength=interactions.users)
        lengths, busiest = lengths.sort(descending=True, stable=True)
        events_before = lengths.cumsum(0) - lengths
        user_rows = _renumber(busiest[(events_before < max_events) & (lengths > 0)], interactions.users)
        return cls(user_rows, item_rows, _find_neighbours(interactions, item_rows))

    def with_neighbours_from(self, interactions: Interactions) -> Self:
        """The same head, with the neighbours in these interactions. The newest items have none in older ones."""
        return replace(self, neighbours=_find_neighbours(interactions, self.item_rows))

    def restrict(self, interactions: Interactions) -> Interactions:
        """The head's events, with its users and items renumbered. One more user, the last, stands for the tail's."""
        is_head_item = self.item_rows >= 0
        items = int(self.item_rows.max()) + 1

        def head_events(user: Tensor, item: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            rows = ((self.user_rows >= 0)[user] & is_head_item[item]).nonzero()[:, 0]
            return rows, self.user_rows[user[rows]], self.item_rows[item[rows]]

        rows, user, item = head_events(interactions.user, interactions.item)
        disliked_rows, disliked_user, disliked_item = head_events(
            interactions.disliked // interactions.items, interactions.disliked % interactions.items
        )
        return replace(
            interactions,
            users=int(self.user_rows.max()) + 2,
            items=items,
            user=user,
            item=item,
            basket=interactions.basket[rows].unique_consecutive(return_inverse=True)[1],
            rating=interactions.rating[rows],
            disliked=disliked_user * items + disliked_item,
            disliked_rating=interactions.disliked_rating[disliked_rows],
            freshness=interactions.freshness[is_head_item],
            components=interactions.components[is_head_item],
        )

    def expand(self, table: Tensor, items: slice = slice(None)) -> Tensor:
        """From a row for each head item to one for each of these items. It is zero for those with no neighbours."""
        starts = self.neighbours.starts[items]
        neighbours = self.neighbours.values[starts[0] : starts[-1] + self.neighbours.lengths[items][-1]]
        means = F.embedding_bag(neighbours, table.contiguous(), starts - starts[0], mode="mean")
        return means.mul_(torch.where(self.item_rows[items] >= 0, 1, TAIL_SCALE)[:, None])

    def proxy_items(self, vectors: Tensor) -> Tensor:
        """[items] the head item to read in each item's place: its most typical neighbour, or -1 if it has none."""
        neighbours = self.neighbours
        vectors = F.normalize(vectors)
        proxies = self.item_rows.clone()
        slots = torch.arange(MAX_NEIGHBOURS, device=vectors.device)
        tail = ((proxies < 0) & (neighbours.lengths > 0)).nonzero()[:, 0]
        for items in tail.split(BLOCK_ITEMS):
            rows = neighbours.values[neighbours.starts[items, None] + slots % neighbours.lengths[items, None]]
            candidates = F.embedding(rows, vectors)
            typicality = candidates @ candidates.sum(1)[:, :, None]
            proxies[items] = rows.gather(1, typicality.argmax(1))[:, 0]
        return proxies

    def cpu(self) -> Self:
        neighbours = Ragged(self.neighbours.values.cpu(), self.neighbours.lengths.cpu())
        return type(self)(self.user_rows.cpu(), self.item_rows.cpu(), neighbours)


class ProxyEncoder(nn.Module):
    """Lets a network that knows only the head read histories of any items. Its last input is the history."""

    def __init__(self, network: nn.Module, proxy_items: Tensor) -> None:
        super().__init__()
        self.network = network
        self.proxy_items = nn.Buffer(F.pad(proxy_items + 1, (1, 0)))

    def forward(self, first: Tensor, second: Tensor | None = None) -> Tensor:
        inputs = [self.proxy_items[first]] if second is None else [first, self.proxy_items[second]]
        queries: Tensor = self.network(*inputs)
        return queries


def _renumber(chosen: Tensor, size: int) -> Tensor:
    """[size] the chosen are numbered in ascending order, and the rest are -1."""
    is_chosen = torch.bincount(chosen, minlength=size)
    return is_chosen.cumsum(0) * is_chosen - 1


def _find_neighbours(interactions: Interactions, item_rows: Tensor) -> Ragged:
    event_rows = item_rows[interactions.item]
    head_items = (item_rows >= 0).nonzero()[:, 0]
    tail_events = (event_rows < 0).nonzero()[:, 0]
    items = [head_items]
    neighbours = [item_rows[head_items]]
    for offset in NEIGHBOUR_OFFSETS:
        counts = torch.bincount(torch.cat(items), minlength=interactions.items)
        tail_events = tail_events[counts[interactions.item[tail_events]] < MAX_NEIGHBOURS]
        nearby = (tail_events + offset) % len(event_rows)
        found = (interactions.user[nearby] == interactions.user[tail_events]) & (event_rows[nearby] >= 0)
        items.append(interactions.item[tail_events[found]])
        neighbours.append(event_rows[nearby[found]])
    item = torch.cat(items)
    return Ragged(torch.cat(neighbours)[item.argsort(stable=True)], torch.bincount(item, minlength=interactions.items))
