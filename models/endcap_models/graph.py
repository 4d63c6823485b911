"""The user-item graph, and LightGCN's propagation over it. Users are its first nodes; items follow."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from endcap_models.interactions import Interactions, Lists


class Graph:
    def __init__(self, log: Interactions) -> None:
        self.users = log.users
        liked = log.liked
        fans = liked.rows[liked.values.argsort(stable=True)]
        self.neighbours = Lists(torch.cat([liked.values + log.users, fans]), torch.cat([liked.lengths, log.counts]))
        self.scale = self.neighbours.lengths.clamp(min=1).rsqrt()  # [nodes]
        self.weights = self.scale[self.neighbours.rows] * self.scale[self.neighbours.values]  # [edges]

    def spread(self, nodes: Tensor) -> Tensor:
        """One layer: `D^-½ A D^-½ @ nodes`."""
        # Three times as fast as a CSR product, and ten times as fast as a COO one.
        edges = self.neighbours
        return F.embedding_bag(edges.values, nodes, edges.starts, mode="sum", per_sample_weights=self.weights)

    def total(self, nodes: Tensor, layers: int) -> Tensor:
        """The sum of layers 0 to `layers`."""
        total = nodes
        for _ in range(layers):
            total = self.spread(total).add_(nodes)
        return total

    def propagate(self, nodes: Tensor, layers: int) -> Tensor:
        """The mean of layers 0 to `layers`, with gradients."""
        mean: Tensor = _Propagate.apply(nodes, self, layers)  # type: ignore[no-untyped-call]
        return mean

    def unfold(self, nodes: Tensor, layers: int) -> tuple[Tensor, Tensor]:
        """The `users` and `fold` of an `Export` whose user vectors equal those of `propagate`."""
        fold = self.total(nodes, layers - 1) * self.scale[:, None]
        return nodes[: self.users] / (layers + 1), fold[self.users :] / (layers + 1)


class _Propagate(torch.autograd.Function):
    """The graph is symmetric, so the backward pass is the same propagation."""

    @staticmethod
    def forward(ctx: Any, nodes: Tensor, graph: Graph, layers: int) -> Tensor:
        ctx.graph, ctx.layers = graph, layers
        # Given a table that wants gradients, `embedding_bag` takes a slower path.
        return graph.total(nodes.detach(), layers).div_(layers + 1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.graph.propagate(gradients[0].contiguous(), ctx.layers), None, None
