"""What a model learns from: numbered events as tensors, on the device that it trains on."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

TOP_RATING = 5.0


def spans(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Lay the ranges `start, ..., start + length - 1` end to end. Returns each entry's range, and its value."""
    which = torch.repeat_interleave(lengths)
    shift = starts - (lengths.cumsum(0) - lengths)
    return which, torch.arange(len(which), device=which.device) + shift[which]


def below(limits: Tensor) -> Tensor:
    """A random whole number from 0 up to each limit, exclusive."""
    return torch.randint_like(limits, 2**62) % limits


def shuffled(values: Tensor, size: int) -> tuple[Tensor, ...]:
    """The rows in random order, in even batches of at most `size`."""
    return values[torch.randperm(len(values), device=values.device)].tensor_split(-(-len(values) // size))


@dataclass(frozen=True)
class Ragged:
    """A list of numbers for each row, laid end to end."""

    values: Tensor  # [entries]
    lengths: Tensor  # [rows]

    @cached_property
    def starts(self) -> Tensor:
        return self.lengths.cumsum(0) - self.lengths

    @cached_property
    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.lengths)

    def entries(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Every entry of these rows: its row's place in `rows`, and its own place in `values`."""
        return spans(self.starts[rows], self.lengths[rows])

    def of(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Like `entries`, with the values themselves."""
        which, entries = self.entries(rows)
        return which, self.values[entries]

    def draw(self, rows: Tensor) -> Tensor:
        """The place in `values` of one random entry of each of these rows, none of which is empty."""
        return self.starts[rows] + below(self.lengths[rows])


@dataclass(frozen=True)
class Interactions:
    """One row a liked event, sorted by user and then by step.

    A step is what a user did at once: one event, or all the lines of an order. Its rows are a set, in no order.
    """

    users: int
    items: int
    ordered: bool  # if not, each user's steps are in random order
    user: Tensor  # [events]
    item: Tensor  # [events]
    basket: Tensor  # [events], numbered from 0 through the whole log
    rating: Tensor  # [events] scaled so that the highest is TOP_RATING, or NaN
    disliked: Tensor  # each `user * items + item` that was rated and not liked, sorted
    disliked_rating: Tensor
    freshness: Tensor  # [items] the time of each item's last event, from 0 to 1; 0 where unknown
    components: Tensor  # [items, values] whether each item has each of the common attribute values

    @property
    def device(self) -> torch.device:
        return self.item.device

    @cached_property
    def histories(self) -> Ragged:
        """Each user's items, oldest first."""
        return Ragged(self.item, torch.bincount(self.user, minlength=self.users))

    @cached_property
    def steps(self) -> Ragged:
        """Each step's items."""
        return Ragged(self.item, torch.bincount(self.basket))

    @cached_property
    def pairs(self) -> Tensor:
        """Each distinct `user * items + item`, sorted."""
        pairs: Tensor = torch.unique(self.user * self.items + self.item)
        return pairs

    @cached_property
    def positive(self) -> Ragged:
        """Each user's distinct items, aligned with `pairs`."""
        return Ragged(self.pairs % self.items, torch.bincount(self.pairs // self.items, minlength=self.users))

    @cached_property
    def active(self) -> Tensor:
        """The users who liked anything."""
        return self.positive.lengths.nonzero()[:, 0]

    @cached_property
    def counts(self) -> Tensor:
        """How many users liked each item."""
        return torch.bincount(self.positive.values, minlength=self.items)

    @cached_property
    def last_step(self) -> Tensor:
        """[events] the last step of each event's user."""
        return self.basket[(self.histories.starts + self.histories.lengths)[self.user] - 1]

    def likes(self, users: Tensor, items: Tensor) -> Tensor:
        return find(self.pairs, users * self.items + items)[1]

    def faded(self, recency: float) -> Tensor:
        """[pairs] a weight for each pair: the sum over its events of `(1 + later steps) ** -recency`."""
        weights = torch.pow(1.0 + self.last_step - self.basket, -recency if self.ordered else 0)
        pair = find(self.pairs, self.user * self.items + self.item)[0]
        return weights.new_zeros(len(self.pairs)).index_add_(0, pair, weights)


def find(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Where each wanted value is among the sorted keys, of which there is at least one, and whether it is there."""
    places = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
    return places, keys[places] == wanted
