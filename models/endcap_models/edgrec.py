"""EDGRec (LazarosPan/Efficient-Disentangled-Graph-Recommender): interest and conformity on two LightGCN branches.

A third score depends on the item alone, and each user has their own mix of the three. The default ranks with a softmax
over the catalogue on the full graph; the recipes rank with BPR. Left out, as in the source's compact profile: signed
edges, side features, the recent-interest gate, propensity weights, and the alignment and uniformity losses.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from endcap_models.base import Config, Model, Share
from endcap_models.common import disentangle
from endcap_models.common.defaults import temperature_for, users_a_batch
from endcap_models.common.dropout import Dropout
from endcap_models.common.graph import Edges, Graph
from endcap_models.common.losses import softmax_loss
from endcap_models.common.sampling import bpr, pool_negatives, uniform_negatives
from endcap_models.export import Export
from endcap_models.interactions import Interactions, shuffled

HIDDEN_SIZE = 64
PAIRS_BESIDE_SOFTMAX = 4096


class EDGRecConfig(Config, frozen=True):
    recipe: Literal["default", "compact", "tuned", "dice"] = "default"
    layers: tuple[PositiveInt, PositiveInt] = (2, 3)  # interest, conformity
    learning_rate: PositiveFloat = 0.03
    shared_items: bool = True  # one item table for both branches
    dropout: Share = 0.1
    fan_out: tuple[PositiveInt, ...] = ()  # neighbours drawn at each hop; none is the full graph
    fusion: Literal["cosine", "dot"] = "cosine"
    mixing: Literal["learned", "fixed"] = "learned"
    prior: tuple[PositiveFloat, NonNegativeFloat, NonNegativeFloat] = (0.5, 0.3, 0.2)  # 0 turns a score off
    floor: float = Field(0.2, ge=0, le=1 / 3)  # at the source's 0.05, interest took all but the floors
    loss: Literal["softmax", "bpr"] = "softmax"
    temperature: PositiveFloat = 0.2
    recency: NonNegativeFloat = 0.6
    popularity: NonNegativeFloat = 0.12  # a served conformity score grows with the item's count to this power
    negatives: PositiveInt = 1  # for each pair
    sampling: Literal["pools", "uniform"] = "pools"
    margin: NonNegativeFloat = 40  # how many more fans make an item far more popular
    branch_weight: NonNegativeFloat = 0.3
    independence_weight: NonNegativeFloat = 0.005
    popularity_weight: NonNegativeFloat = 0.02
    contrastive_weight: NonNegativeFloat = 0.0
    ramp_epochs: NonNegativeInt = 20  # over which the independence and popularity weights rise
    fade: float = Field(1.0, gt=0, le=1)  # of the margin and the branch weight, each epoch
    cosine_schedule: bool = False  # starts after `min_epochs`

    @model_validator(mode="after")
    def softmax_needs_every_item(self) -> Self:
        if self.fan_out and self.loss == "softmax":
            raise ValueError('fan_out needs loss = "bpr"')
        return self


PAIRWISE = {"loss": "bpr", "temperature": 1.0, "popularity": 0.0, "batch_size": 4096, "warm_up": 1, "patience": 8}
COMPACT = PAIRWISE | {
    "layers": (1, 2),
    "fan_out": (8, 4),
    "floor": 0.05,
    "branch_weight": 0.02,
    "learning_rate": 0.01,
    "weight_decay": 1e-5,
    "clip": 1.0,
    "cosine_schedule": True,
    "min_epochs": 30,
}
TUNED = COMPACT | {  # for MovieLens-1M
    "layers": (1, 1),
    "fan_out": (8,),
    "shared_items": False,
    "dropout": 0.0,
    "mixing": "fixed",
    "prior": (0.4, 0.3, 0.3),
    "margin": 80,
    "branch_weight": 0.03,
    "independence_weight": 0.0,
    "popularity_weight": 0.025,
    "contrastive_weight": 0.025,
    "learning_rate": 0.0008,
    "weight_decay": 0.0,
    "clip": 2.0,
    "patience": 20,
}
DICE = PAIRWISE | {
    "layers": (2, 2),
    "shared_items": False,
    "dropout": 0.2,
    "fusion": "dot",
    "mixing": "fixed",
    "prior": (0.5, 0.5, 0.0),
    "temperature": 0.5,  # so that the score is the sum of the two branches
    "negatives": 4,
    "branch_weight": 0.1,
    "independence_weight": 0.01,
    "popularity_weight": 0.0,
    "ramp_epochs": 0,
    "fade": 0.9,
    "learning_rate": 0.001,
}


def perceptron(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, HIDDEN_SIZE), nn.SiLU(), nn.Linear(HIDDEN_SIZE, outputs))


class Mixer(nn.Module):
    """Turns a user's two vectors, side by side, into the query `[w₁·interest; w₂·conformity; w₃]`."""

    prior: Tensor

    def __init__(self, config: EDGRecConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("prior", torch.tensor(config.prior) / sum(config.prior))
        self.layers = perceptron(2 * config.embedding_size, 3)

    def fused(self, vectors: Tensor) -> Tensor:
        """[rows, 2, width]"""
        return F.normalize(vectors, dim=2) if self.config.fusion == "cosine" else vectors

    def weights(self, user: Tensor) -> Tensor:
        if self.config.mixing == "fixed":
            return self.prior.expand(user.shape[0], 3)
        floors = (self.prior > 0) * self.config.floor
        mix: Tensor = self.layers(user).softmax(1) * self.prior
        return mix / mix.sum(1, keepdim=True) * (1 - floors.sum()) + floors

    def forward(self, user: Tensor) -> Tensor:
        weights = self.weights(user)
        branches = self.fused(torch.unflatten(user, 1, (2, -1))) * weights[:, :2, None]
        return torch.cat([branches.flatten(1), weights[:, 2:]], 1)


class EDGRec(Model):
    config_class = EDGRecConfig
    config: EDGRecConfig
    recipes: ClassVar[Mapping[str, Mapping[str, Any]]] = {"compact": COMPACT, "tuned": TUNED, "dice": DICE}

    def __init__(self, config: EDGRecConfig, log: Interactions) -> None:
        super().__init__(config, log)

        def tables(count: int, rows: int) -> nn.ParameterList:
            return nn.ParameterList(
                nn.init.xavier_uniform_(torch.empty(rows, config.embedding_size)) for _ in range(count)
            )

        self.users, self.items = tables(2, log.users), tables(1 if config.shared_items else 2, log.items)
        self.mixer, self.context_layers, self.dropout = Mixer(config), perceptron(2, 1), Dropout(config.dropout)

    @classmethod
    def defaults(cls, log: Interactions) -> dict[str, Any]:
        return {"batch_size": users_a_batch(log), "temperature": round(0.85 * temperature_for(log), 3)}

    def set_data(self, log: Interactions) -> None:
        super().set_data(log)
        self.graph, self.weights = Graph.of(log), log.faded(self.config.recency)
        self.popularity = log.counts.log1p() / log.counts.max().log1p()

    def tables(self) -> list[tuple[Tensor, int]]:
        """Each branch's layer 0 and depth."""
        nodes = torch.cat([self.users[0], self.items[0]]), torch.cat([self.users[1], self.items[-1]])
        return list(zip(nodes, self.config.layers, strict=True))

    def branches(self, edges: Edges) -> Tensor:
        """[nodes, 2, width] the interest and conformity vectors."""
        return torch.stack([edges.propagate(nodes, layers, self.dropout) for nodes, layers in self.tables()], 1)

    def context(self) -> Tensor:
        """[items] the context score before its tanh."""
        inputs = torch.stack([self.popularity, self.log.freshness], 1)
        return torch.where(inputs.any(1), self.context_layers(inputs)[:, 0], 0)

    def joined(self, branches: Tensor, context: Tensor) -> Tensor:
        """The item vectors that a query is multiplied with."""
        return torch.cat([self.mixer.fused(branches).flatten(1), context.tanh()[:, None]], 1)

    def schedule(self) -> float:
        config = self.config
        done = max(self.epoch - config.min_epochs, 0) / max(config.epochs - config.min_epochs, 1)
        return (1 + math.cos(math.pi * min(done, 1))) / 2 if config.cosine_schedule else 1.0

    def loss_weights(self) -> dict[str, float]:
        config = self.config
        ramp = min(self.epoch / config.ramp_epochs, 1) if config.ramp_epochs else 1
        return {
            "branch": config.branch_weight * config.fade**self.epoch,
            "independence": config.independence_weight * ramp,
            "popularity": config.popularity_weight * ramp,
            "contrastive": config.contrastive_weight,
        }

    def batches(self) -> Sequence[Tensor]:
        """Users for the softmax, and pairs for BPR."""
        log, config = self.log, self.config
        rows = log.active if config.loss == "softmax" else torch.arange(len(log.pairs), device=log.device)
        return shuffled(rows, config.batch_size)

    def triples(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """The [3, rows] nodes of user, positive and negative, and whether the negative is far more popular."""
        config, log = self.config, self.log
        pairs, margin = pairs.repeat(config.negatives), config.margin * config.fade**self.epoch
        user, positive = log.positive.rows[pairs], log.positive.values[pairs]
        pooled = config.sampling == "pools"
        negative = pool_negatives(log, user, positive, margin) if pooled else uniform_negatives(log, user)
        outsold = log.counts[negative] > log.counts[positive] + margin
        return torch.stack([user, log.users + positive, log.users + negative]), outsold

    def loss(self, batch: Tensor) -> Tensor:
        config, log = self.config, self.log
        pairs = batch
        if config.loss == "softmax":
            rows, wanted = log.positive.entries(batch)
            pairs = shuffled(wanted, PAIRS_BESIDE_SOFTMAX)[0]
        triples, outsold = self.triples(pairs)
        branches = self.branches(self.graph.sample(triples.flatten(), config.fan_out) if config.fan_out else self.graph)
        context = self.context()
        items = self.joined(branches[log.users :], context)
        users = batch if config.loss == "softmax" else triples[0]
        queries = self.mixer(branches.index_select(0, users).flatten(1)) / config.temperature
        if config.loss == "softmax":
            targets, weights = log.positive.values[wanted], self.weights[wanted]
            ranking = softmax_loss(queries, items, rows, targets, log.counts, config.softmax_size, weights)
        else:
            ranking = bpr(*(queries * F.embedding(triples[1:] - log.users, items)).sum(2)).mean()
        return ranking + self.side_losses(branches, context, triples, outsold)

    def side_losses(self, branches: Tensor, context: Tensor, triples: Tensor, outsold: Tensor) -> Tensor:
        weights, items = self.loss_weights(), triples[1] - self.log.users
        user, positive, negative = branches.index_select(0, triples.flatten()).chunk(3)
        interest, conformity = zip((user * positive).sum(2).T, (user * negative).sum(2).T, strict=True)
        loss = weights["branch"] * (
            disentangle.interest_loss(*interest, outsold) + disentangle.conformity_loss(*conformity, outsold)
        )
        loss += weights["popularity"] * F.mse_loss(context.index_select(0, items), self.popularity[items])
        if weights["independence"]:
            for nodes in triples[0], triples[1:]:
                sample = branches.index_select(0, shuffled(torch.unique(nodes), disentangle.CORRELATED_ROWS)[0])
                loss += weights["independence"] * disentangle.distance_correlation(*sample.unbind(1))
        if weights["contrastive"]:
            first = slice(disentangle.CONTRASTED_ROWS)
            user, positive, items, popularity = (
                user[first],
                positive[first],
                items[first],
                self.popularity[items[first]],
            )
            niche = (-popularity).exp()
            loss += weights["contrastive"] * (
                disentangle.contrastive_loss(user[:, 0], positive[:, 0], items != items[:, None], niche)
                + disentangle.contrastive_loss(user[:, 1], positive[:, 1], popularity > popularity[:, None], 1 - niche)
            )
        return loss

    def export(self) -> Export:
        width, counts = self.config.embedding_size, self.log.counts.float()
        items = self.joined(self.branches(self.graph)[self.log.users :], self.context())
        items[:, width:-1] *= (counts / counts[self.log.item].mean())[:, None] ** self.config.popularity
        users, fold = zip(*(self.graph.fold_in_tables(nodes, layers) for nodes, layers in self.tables()), strict=True)
        shares = {"conformity": (width, 2 * width), "context": (2 * width, 2 * width + 1)}
        return Export(items, torch.cat(users, 1), torch.cat(fold, 1), self.mixer, shares=shares)
