"""The part of a large log that a network learns from: its most liked items, and the users who like most of those.

A step of training costs as much as the tables that it updates and the graph that it crosses, and most of a large log's
items and users have too few events to fit a vector to. So only the core has vectors of its own. Any other item takes
after the core items that were liked just before or after it, and any other user is known by their history alone.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from endcap_models.interactions import Interactions, Ragged

REACH = (1, -1, 2, -2)  # the events around an item's own, nearest first
MAX_NEIGHBOURS = 16
STALE = 0.2  # what the events of an item that was last liked long ago count, beside 1.2 for one liked today
OUTSIDE = 0.5  # scales an outsider's vector, since it is less liked than those that it takes after
ITEMS_AT_ONCE = 2**14


@dataclass(frozen=True)
class Head:
    user_rows: Tensor  # [users] each one's number within the core, or -1
    item_rows: Tensor  # [items] likewise
    neighbours: Ragged  # the core items that each item takes after; for one of them, itself

    @classmethod
    def of(cls, log: Interactions, items: int, events: int) -> Self | None:
        """At most so many items, and users with about so many events of them. None if that is the whole log."""
        if log.items <= items and len(log.item) <= events:
            return None
        counts = torch.bincount(log.item, minlength=log.items)
        item_rows = _numbered((counts * (STALE + log.freshness)).topk(min(items, log.items)).indices, log.items)
        users = log.user[(item_rows >= 0)[log.item]]
        lengths, busiest = torch.bincount(users, minlength=log.users).sort(descending=True, stable=True)
        user_rows = _numbered(busiest[(lengths.cumsum(0) - lengths < events) & (lengths > 0)], log.users)
        return cls(user_rows, item_rows, _neighbours(log, item_rows))

    def for_log(self, log: Interactions) -> Self:
        """The same core, with the neighbours that this log shows: the newest items have none in an older one."""
        return replace(self, neighbours=_neighbours(log, self.item_rows))

    def within(self, log: Interactions) -> Interactions:
        """The core's events, with its users and items numbered anew. One more user, the last, stands for all others."""
        inside, items = self.item_rows >= 0, int(self.item_rows.max()) + 1

        def kept(user: Tensor, item: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            rows = ((self.user_rows >= 0)[user] & inside[item]).nonzero()[:, 0]
            return rows, self.user_rows[user[rows]], self.item_rows[item[rows]]

        rows, user, item = kept(log.user, log.item)
        low_rows, low_user, low_item = kept(log.disliked // log.items, log.disliked % log.items)
        return replace(
            log,
            users=int(self.user_rows.max()) + 2,
            items=items,
            user=user,
            item=item,
            basket=log.basket[rows].unique_consecutive(return_inverse=True)[1],
            rating=log.rating[rows],
            disliked=low_user * items + low_item,
            disliked_rating=log.disliked_rating[low_rows],
            freshness=log.freshness[inside],
            components=log.components[inside],
        )

    def inside(self, lists: Ragged) -> Ragged:
        """Lists of items, with only the core's, by their numbers within it."""
        rows = self.item_rows[lists.values]
        return Ragged(rows[rows >= 0], torch.bincount(lists.rows[rows >= 0], minlength=len(lists.lengths)))

    def widened(self, table: Tensor) -> Tensor:
        """From a row for each core item to one for every item. It is zero for those with no neighbours."""
        wide = F.embedding_bag(self.neighbours.values, table.contiguous(), self.neighbours.starts, mode="mean")
        return wide.mul_(torch.where(self.item_rows >= 0, 1, OUTSIDE)[:, None])

    def proxy_items(self, vectors: Tensor) -> Tensor:
        """[items] of each item's neighbours the one whose vector is most like the others', or -1 if it has none."""
        neighbours, vectors = self.neighbours, F.normalize(vectors)
        chosen, places = self.item_rows.clone(), torch.arange(MAX_NEIGHBOURS, device=vectors.device)
        for items in ((chosen < 0) & (neighbours.lengths > 0)).nonzero()[:, 0].split(ITEMS_AT_ONCE):
            rows = neighbours.values[neighbours.starts[items, None] + places % neighbours.lengths[items, None]]
            around = F.embedding(rows, vectors)
            chosen[items] = rows.gather(1, (around @ around.sum(1)[:, :, None]).argmax(1))[:, 0]
        return chosen

    def cpu(self) -> Self:
        neighbours = Ragged(self.neighbours.values.cpu(), self.neighbours.lengths.cpu())
        return type(self)(self.user_rows.cpu(), self.item_rows.cpu(), neighbours)


class ProxyEncoder(nn.Module):
    """A core's network, for histories of any items. Its last input is the history."""

    proxy_items: Tensor

    def __init__(self, network: nn.Module, proxy_items: Tensor) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("stand_ins", F.pad(proxy_items + 1, (1, 0)))

    def forward(self, first: Tensor, second: Tensor | None = None) -> Tensor:
        *user, history = (first,) if second is None else (first, second)
        queries: Tensor = self.network(*user, self.proxy_items[history])
        return queries


def _numbered(chosen: Tensor, size: int) -> Tensor:
    """[size] the chosen are numbered in ascending order, and the rest are -1."""
    is_chosen = torch.bincount(chosen, minlength=size)
    return is_chosen.cumsum(0) * is_chosen - 1


def _neighbours(log: Interactions, item_rows: Tensor) -> Ragged:
    rows = item_rows[log.item]
    own, outside = (item_rows >= 0).nonzero()[:, 0], (rows < 0).nonzero()[:, 0]
    items, values = [own], [item_rows[own]]
    for shift in REACH:
        counts = torch.bincount(torch.cat(items), minlength=log.items)
        outside = outside[counts[log.item[outside]] < MAX_NEIGHBOURS]
        beside = (outside + shift) % len(rows)
        found = (log.user[beside] == log.user[outside]) & (rows[beside] >= 0)
        items.append(log.item[outside[found]])
        values.append(rows[beside[found]])
    item = torch.cat(items)
    return Ragged(torch.cat(values)[item.argsort(stable=True)], torch.bincount(item, minlength=log.items))
