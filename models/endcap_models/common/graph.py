"""The user-item graph, and LightGCN's propagation over it. Users are its first nodes; items follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from endcap_models.interactions import Interactions, Ragged


@dataclass(frozen=True)
class Edges:
    neighbours: Ragged  # of each node
    weights: Tensor  # [edges]

    def propagate_once(self, nodes: Tensor) -> Tensor:
        """One layer: the weighted sum of each node's neighbours."""
        # Three times as fast as a CSR product, and ten times as fast as a COO one.
        neighbours = self.neighbours
        return F.embedding_bag(neighbours.values, nodes, neighbours.starts, mode="sum", per_sample_weights=self.weights)

    def propagate(
        self, nodes: Tensor, layers: int, dropout: Callable[[Tensor], Tensor] = lambda layer: layer
    ) -> Tensor:
        """The mean of layers 0 to `layers`."""
        total = nodes
        for _ in range(layers):
            nodes = dropout(self.propagate_once(nodes))
            total = total + nodes
        return total / (layers + 1)


@dataclass(frozen=True)
class Graph(Edges):
    """Every edge in both directions, weighted as in `D^-½ A D^-½`."""

    users: int
    scale: Tensor  # [nodes] the diagonal of `D^-½`

    @classmethod
    def build(cls, interactions: Interactions) -> Self:
        positive = interactions.positive
        users_by_item = positive.rows[positive.values.argsort(stable=True)]
        neighbours = Ragged(
            values=torch.cat([positive.values + interactions.users, users_by_item]),
            lengths=torch.cat([positive.lengths, interactions.counts]),
        )
        scale = neighbours.lengths.clamp(min=1).rsqrt()
        return cls(neighbours, scale[neighbours.rows] * scale[neighbours.values], interactions.users, scale)

    def propagate_once(self, nodes: Tensor) -> Tensor:
        layer: Tensor = _SymmetricProduct.apply(nodes, super().propagate_once)  # type: ignore[no-untyped-call]
        return layer

    def fold_in_tables(self, nodes: Tensor, layers: int) -> tuple[Tensor, Tensor]:
        """The `users` and `fold_in_vectors` of an `Export` whose user vectors equal those of `propagate`."""
        messages = self.propagate(nodes, layers - 1) * layers * self.scale[:, None]
        return nodes[: self.users] / (layers + 1), messages[self.users :] / (layers + 1)

    def sample(self, seeds: Tensor, fan_out: Sequence[int]) -> Edges:
        """Each seed draws `fan_out[0]` neighbours, each newly reached node `fan_out[1]`, and so on."""
        neighbours = self.neighbours
        kept = torch.zeros_like(self.weights, dtype=torch.bool)
        unvisited = neighbours.lengths > 0
        frontier = seeds
        for draws in fan_out:
            frontier = torch.unique(frontier[unvisited[frontier]])
            unvisited[frontier] = False
            drawn = neighbours.draw(frontier.repeat(draws))
            kept[drawn] = True
            frontier = neighbours.values[drawn]
        lengths = torch.bincount(neighbours.rows[kept], minlength=len(neighbours.lengths))
        return Edges(Ragged(neighbours.values[kept], lengths), self.weights[kept])


class _SymmetricProduct(torch.autograd.Function):
    """A product with a symmetric matrix, whose backward pass is the same product."""

    @staticmethod
    def forward(ctx: Any, nodes: Tensor, product: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.product = product
        return product(nodes.detach())  # given a table that wants gradients, `embedding_bag` takes a slower path

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.product(gradients[0].contiguous()), None
