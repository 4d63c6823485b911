"""What a model learns from: numbered events as tensors, on the device that it trains on."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


def spans(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Lay the ranges `start, ..., start + length - 1` end to end. Returns each entry's range, and its value."""
    which = torch.repeat_interleave(lengths)
    shift = starts - (lengths.cumsum(0) - lengths)
    return which, torch.arange(len(which), device=which.device) + shift[which]


@dataclass(frozen=True)
class Lists:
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

    def of(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Every entry of these rows: its place in `rows`, and its value."""
        which, entries = spans(self.starts[rows], self.lengths[rows])
        return which, self.values[entries]


@dataclass(frozen=True)
class Interactions:
    """One row a liked event, sorted by user and then by step.

    A step is what a user did at once: one event, or all the lines of an order. Its rows are a set, in no order.
    """

    users: int
    items: int
    user: Tensor  # [events]
    item: Tensor  # [events]
    step: Tensor  # [events], numbered from 0 through the whole log

    @property
    def device(self) -> torch.device:
        return self.item.device

    @cached_property
    def pairs(self) -> Tensor:
        """Each distinct `user * items + item`, sorted."""
        return torch.unique(self.user * self.items + self.item)

    @cached_property
    def liked(self) -> Lists:
        """Each user's distinct items."""
        return Lists(self.pairs % self.items, torch.bincount(self.pairs // self.items, minlength=self.users))

    @cached_property
    def counts(self) -> Tensor:
        """How many users liked each item."""
        return torch.bincount(self.liked.values, minlength=self.items)
