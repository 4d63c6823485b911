"""LightGCN (He et al., SIGIR 2020): user and item vectors, smoothed over the graph of who liked what.

The network is the paper's. The default loss is not: a softmax over the cosines of a user to the whole catalogue learns
from all of a batch's items at once, so it needs hundreds of propagations where BPR needs hundreds of thousands.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from endcap_models.base import Config, Model, SearchStep
from endcap_models.common.defaults import catalogue_scale, directions, temperature_for, users_a_batch
from endcap_models.common.graph import Graph
from endcap_models.common.losses import softmax_loss
from endcap_models.common.sampling import bpr, uniform_negatives
from endcap_models.export import Export
from endcap_models.interactions import Interactions, shuffled


class LightGCNConfig(Config, frozen=True):
    recipe: Literal["default", "reference"] = "default"
    layers: PositiveInt = 3
    learning_rate: PositiveFloat = 0.008
    weight_decay: NonNegativeFloat = 0.3
    loss: Literal["softmax", "bpr"] = "softmax"
    temperature: PositiveFloat = 0.2  # of the softmax
    recency: NonNegativeFloat = 0.6  # how much more the softmax cares for a user's later items
    prior: NonNegativeFloat = 0.0  # how much of an item's popularity the softmax is told
    popularity: NonNegativeFloat = 0.1  # after a softmax, an item's cosine is scaled by its count to this power
    l2: NonNegativeFloat = 1e-4  # of BPR


class LightGCN(Model):
    config_class = LightGCNConfig
    config: LightGCNConfig
    time_share = 2
    search_steps = (
        SearchStep("temperature", 0.8, 3),
        SearchStep("temperature", 1.25, 2),
        SearchStep("embedding_size", 2, 1),
    )
    recipes: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "reference": {
            "loss": "bpr",
            "embedding_size": 64,
            "layers": 3,
            "batch_size": 1024,
            "learning_rate": 0.005,
            "weight_decay": 0.0,
            "warm_up": 1,
            "epochs": 50,
            "early_stopping": False,
        }
    }

    def __init__(self, config: LightGCNConfig, log: Interactions) -> None:
        super().__init__(config, log)
        self.nodes = nn.Parameter(torch.empty(log.users + log.items, config.embedding_size))
        for table in self.nodes.detach().tensor_split([log.users]):
            nn.init.xavier_uniform_(table)

    @classmethod
    def defaults(cls, log: Interactions) -> dict[str, Any]:
        broad = catalogue_scale(
            log
        )  # the long tail of a broad catalogue is further away in the graph, and easier to drown
        return {
            "batch_size": users_a_batch(log),
            "temperature": temperature_for(log),
            "layers": 2 + round(2 * broad),
            "prior": round(0.7 * broad, 2),
            "popularity": round(0.1 + 0.05 * broad, 3),
        }

    def set_data(self, log: Interactions) -> None:
        super().set_data(log)
        self.graph, self.weights = Graph.of(log), log.faded(self.config.recency)

    def batches(self) -> Sequence[Tensor]:
        """Users. For BPR they are drawn uniformly, however active, until there is one for each edge."""
        active, size = self.log.active, self.config.batch_size
        if self.config.loss == "softmax":
            return shuffled(active, size)
        chances = torch.ones_like(active, dtype=torch.float)
        steps = len(self.log.pairs) // size + 1
        return [active[torch.multinomial(chances, size, replacement=len(active) < size)] for _ in range(steps)]

    def loss(self, batch: Tensor) -> Tensor:
        config, log = self.config, self.log
        vectors = self.graph.propagate(self.nodes, config.layers)
        if config.loss == "bpr":
            items = torch.stack([log.positive.values[log.positive.draw(batch)], uniform_negatives(log, batch)])
            triples = torch.cat([batch[None], log.users + items])
            user, positive, negative = F.embedding(triples, vectors)
            penalty = F.embedding(triples, self.nodes).square().sum() / (2 * len(batch))
            return bpr((user * positive).sum(1), (user * negative).sum(1)).mean() + config.l2 * penalty
        users, items = vectors.tensor_split([log.users])
        queries = F.normalize(users.index_select(0, batch)) / config.temperature
        rows, pairs = log.positive.entries(batch)
        targets, weights = log.positive.values[pairs], self.weights[pairs]
        return softmax_loss(
            queries, F.normalize(items), rows, targets, log.counts, config.softmax_size, weights, config.prior
        )

    def export(self) -> Export:
        config, log = self.config, self.log
        items = self.graph.propagate(self.nodes, config.layers)[log.users :]
        if config.loss == "softmax":
            items = directions(items, log.counts, config.popularity)
        return Export(items, *self.graph.fold_in_tables(self.nodes, config.layers))
