"""LightGCN (He et al., SIGIR 2020): user and item vectors, smoothed over the graph of who liked what.

The network is the paper's. The default loss is not: a softmax over the catalogue, for a batch of users and all their
items at once, needs hundreds of propagations where BPR needs hundreds of thousands.
"""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from endcap_models.export import Export
from endcap_models.graph import Graph
from endcap_models.interactions import Interactions
from endcap_models.model import Config, Model
from endcap_models.softmax import sample_catalogue, softmax_loss


class LightGCNConfig(Config, frozen=True):
    layers: PositiveInt = 3
    learning_rate: PositiveFloat = 0.03
    negatives: PositiveInt = 8192
    temperature: PositiveFloat = 0.15
    l2: NonNegativeFloat = 0.0
    cosine: int = 1
    power: float = 1.0
    prior: float = 0.0
    norm: float = 1.0
    init: float = 0.1


class LightGCN(Model):
    config_class = LightGCNConfig
    config: LightGCNConfig

    def __init__(self, config: LightGCNConfig, log: Interactions) -> None:
        super().__init__(config, log)
        self.nodes = nn.Parameter(config.init * torch.randn(log.users + log.items, config.embedding_size))

    @classmethod
    def defaults(cls, log: Interactions) -> dict[str, Any]:
        return {"batch_size": min(max(log.users // 8, 256), 4096)}

    def study(self, log: Interactions) -> None:
        super().study(log)
        self.graph = Graph(log)

    def batches(self) -> Iterable[Tensor]:
        active = self.log.liked.lengths.nonzero()[:, 0]
        return active[torch.randperm(len(active))].tensor_split(-(-len(active) // self.config.batch_size))

    def loss(self, batch: Tensor) -> Tensor:
        config, log = self.config, self.log
        rows, targets = log.liked.of(batch)
        chosen, targets, bias = sample_catalogue(targets, log.counts, config.negatives)
        vectors = self.graph.propagate(self.nodes, config.layers).index_select(
            0, torch.cat([batch, log.users + chosen])
        )
        if config.cosine:
            vectors = F.normalize(vectors)
        users, items = vectors.split([len(batch), len(chosen)])
        weights = log.liked.lengths[batch][rows].float() ** (config.power - 1)
        bias = bias + config.prior * log.counts[chosen].clamp(min=1).log()
        loss = softmax_loss(users / config.temperature, items, rows, targets, weights, bias)
        if config.l2:
            loss = loss + config.l2 * self.nodes.square().sum() / len(log.pairs)
        return loss

    def export(self) -> Export:
        users, fold = self.graph.unfold(self.nodes, self.config.layers)
        items = self.graph.propagate(self.nodes, self.config.layers)[self.log.users :]
        if self.config.cosine:
            items = items / items.norm(dim=1, keepdim=True) ** self.config.norm
        return Export(items * (self.log.counts > 0)[:, None], users, fold)
