"""ACF (Chen et al., SIGIR 2017): a user is their own vector plus the items of their history that they attend to.

A second attention weighs each item's components. The paper's are image regions; ours are attribute values, if there are
any. No row ever sees its own target, or the rest of the target's order. The default ranks with a softmax over cosines
and, where the log has an order, predicts only what came after the history.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from endcap_models.base import Config, Model, Share
from endcap_models.common.defaults import directions, temperature_for
from endcap_models.common.dropout import Dropout
from endcap_models.common.losses import MASKED, softmax_loss
from endcap_models.common.sampling import bpr, uniform_negatives
from endcap_models.export import Export
from endcap_models.interactions import TOP_RATING, Interactions, below, find, shuffled, spans

UNRATED = 3.0


class ACFConfig(Config, frozen=True):
    recipe: Literal["default", "paper", "ewarp"] = "default"
    max_history: PositiveInt = 50
    attention_size: PositiveInt = 32
    attention: bool = True  # without it, only recency weighs a history
    recency: NonNegativeFloat = 0.0  # attention is scaled by `(1 + later events) ** -recency`
    dropout: Share = 0.2
    user_dropout: Share = 0.5  # how often a user is treated as unknown
    loss: Literal["softmax", "bpr", "ewarp"] = "softmax"
    negatives: PositiveInt = 1  # for each target of BPR or ewarp
    targets: PositiveInt = 16  # for each history
    predict: Literal["later", "any"] = "later"
    temperature: PositiveFloat = 0.2  # of the softmax
    popularity: NonNegativeFloat = 0.1  # after a softmax, an item's cosine is scaled by its count to this power


PAPER = {
    "loss": "bpr",
    "predict": "any",
    "max_history": 200,
    "recency": 0.0,
    "attention_size": 64,
    "dropout": 0.0,
    "user_dropout": 0.0,
    "batch_size": 64,
    "learning_rate": 0.001,
    "weight_decay": 0.01,
}


def attend(logits: Tensor, visible: Tensor) -> Tensor:
    """A softmax over the last dimension that is exactly 0 wherever `visible` isn't, even if that is everywhere."""
    return torch.where(visible, logits, MASKED).softmax(-1) * visible


def ewarp(positive: Tensor, rating: Tensor, negatives: Tensor, ratings: Tensor) -> Tensor:
    """The rating-weighted WARP loss of each positive [...] against its negatives [..., n]."""
    excess = negatives - positive[..., None] + 1
    violated = excess > 0
    rank = 1 + violated.sum(-1, keepdim=True).log1p()
    gap = (rating[..., None] + TOP_RATING - ratings) / TOP_RATING
    return (violated * rank * gap * excess.sigmoid()).mean(-1)


class Encoder(nn.Module):
    components: Tensor

    def __init__(self, config: ACFConfig, components: Tensor) -> None:
        super().__init__()
        self.config = config
        width, size = config.embedding_size, config.attention_size
        self.register_buffer("components", F.pad(components, (0, 0, 1, 0)))
        items, values = self.components.shape
        self.target, self.auxiliary = (nn.Parameter(0.01 * torch.randn(items, width)) for _ in range(2))
        self.component = nn.Parameter(torch.randn(values, width))
        self.component_user, self.item_user = nn.Linear(width, size), nn.Linear(width, size)
        self.component_key, self.item_content = (nn.Linear(width, size, bias=False) for _ in range(2))
        self.item_key = nn.Linear(2 * width, size, bias=False)
        self.component_logit, self.item_logit = (nn.Linear(size, 1, bias=False) for _ in range(2))

    def component_attention(self, user: Tensor, history: Tensor) -> Tensor:
        """β [batch, length, components]. A component's logit is the same in every item, so it is taken once a user."""
        logits = self.component_logit((self.component_key(self.component) + self.component_user(user)[:, None]).relu())
        return attend(logits.transpose(1, 2), F.embedding(history, self.components))

    def item_attention(self, user: Tensor, history: Tensor, visible: Tensor) -> Tensor:
        """α, for each of the masks in `visible` [batch, masks, length]."""
        # Whole tables are projected before the lookup, which ONNX Runtime then does only once.
        hidden = F.embedding(history, self.item_key(torch.cat([self.target, self.auxiliary], 1)))
        if self.components.shape[1]:
            hidden = hidden + self.component_attention(user, history) @ self.item_content(self.component)
        logits = self.item_logit((hidden + self.item_user(user)[:, None]).relu())
        ages = history.shape[1] - torch.arange(history.shape[1], device=history.device, dtype=logits.dtype)
        return attend(logits.transpose(1, 2) * self.config.attention - self.config.recency * ages.log(), visible)

    def profiles(self, user: Tensor, history: Tensor, visible: Tensor) -> Tensor:
        """[batch, masks, width]"""
        return user[:, None] + self.item_attention(user, history, visible) @ F.embedding(history, self.auxiliary)

    def forward(self, user: Tensor, history: Tensor) -> Tensor:
        return self.profiles(user, history, (history > 0)[:, None])[:, 0]


class ACF(Model):
    config_class = ACFConfig
    config: ACFConfig
    recipes: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": PAPER,
        "ewarp": PAPER | {"loss": "ewarp", "negatives": 20},
    }

    def __init__(self, config: ACFConfig, log: Interactions) -> None:
        super().__init__(config, log)
        self.users = nn.Parameter(0.01 * torch.randn(log.users, config.embedding_size))
        self.encoder, self.dropout = Encoder(config, log.components), Dropout(config.dropout)

    @classmethod
    def defaults(cls, log: Interactions) -> dict[str, Any]:
        return {
            "predict": "later" if log.ordered else "any",
            "recency": 1.0 if log.ordered else 0.0,
            "max_history": 50 if log.ordered else 100,
            "batch_size": min(max(len(log.item) // 1000, 64), 1024),
            "temperature": temperature_for(log),
        }

    def batches(self) -> Sequence[Tensor]:
        """Events, each of which stands for a history and its targets. An epoch has about one target an event."""
        events = torch.arange(len(self.log.item), device=self.log.device)
        return shuffled(shuffled(events, -(-len(events) // self.config.targets))[0], self.config.batch_size)

    def examples(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The history [batch, length] and its masks; then each target's mask, counted through the batch, and event."""
        config, log = self.config, self.log
        first, length = log.histories.starts[log.user[batch]], log.histories.lengths[log.user[batch]]
        if config.predict == "later":
            end = log.steps.starts[log.basket[batch]]
        else:
            end = first + length - below((length - config.max_history).clamp(min=0) + 1)
        width = min(config.max_history, max(int((end - first).max()), 1))
        events = end[:, None] + torch.arange(-width, 0, device=log.device)
        visible = events >= first[:, None]
        events = events.clamp(min=0)
        history = (log.item[events] + 1) * visible
        if config.predict == "later":
            rows, targets = spans(end, (first + length - end).clamp(max=config.targets))
            return history, visible[:, None], rows, targets
        targets = log.histories.draw(log.user[batch, None].repeat(1, config.targets))
        apart = [column[events][:, None] != column[targets][..., None] for column in (log.item, log.basket)]
        rows = torch.arange(targets.numel(), device=log.device)
        return history, visible[:, None] & apart[0] & apart[1], rows, targets.flatten()

    def loss(self, batch: Tensor) -> Tensor:
        config, log = self.config, self.log
        history, visible, rows, events = self.examples(batch)
        known = torch.rand(len(batch), 1, device=log.device) >= config.user_dropout
        user = self.users.index_select(0, log.user[batch]) * known
        queries = self.dropout(self.encoder.profiles(user, history, visible).flatten(0, 1))
        items = self.encoder.target[1:]
        if config.loss == "softmax":
            queries, items = F.normalize(queries) / config.temperature, F.normalize(items)
            return softmax_loss(queries, items, rows, log.item[events], log.counts, config.softmax_size)
        actors = log.user[events].repeat_interleave(config.negatives)
        unliked = uniform_negatives(log, actors)
        candidates = torch.cat([log.item[events, None], unliked.view(len(events), -1)], 1)
        scores = (F.embedding(candidates, items) * queries.index_select(0, rows)[:, None]).sum(2)
        if config.loss == "bpr":
            return bpr(scores[:, :1], scores[:, 1:]).mean()
        ratings = self.ratings_of(actors, unliked).view(len(events), -1)
        return ewarp(scores[:, 0], log.rating[events].nan_to_num(TOP_RATING), scores[:, 1:], ratings).mean()

    def ratings_of(self, users: Tensor, unliked: Tensor) -> Tensor:
        if not len(self.log.disliked):
            return torch.full_like(users, UNRATED, dtype=torch.float)
        places, rated = find(self.log.disliked, users * self.log.items + unliked)
        return torch.where(rated, self.log.disliked_rating[places], UNRATED)

    def export(self) -> Export:
        config, log, items = self.config, self.log, self.encoder.target[1:]
        if config.loss == "softmax":
            items = directions(items, log.counts, config.popularity)
        users = self.users * (log.positive.lengths > 0)[:, None]
        return Export(items, users, network=self.encoder, window=config.max_history)
