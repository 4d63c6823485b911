"""SASRec (Kang and McAuley, ICDM 2018): causal self-attention over a user's last items predicts the next one.

Departures from the paper: a softmax over the catalogue replaces one negative a position, a learned bias for each
distance replaces position vectors, and Muon trains the matrices. Histories are packed end to end, so nothing is padded.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from endcap_models.dropout import Dropout
from endcap_models.export import Export
from endcap_models.interactions import Interactions, Lists, shuffled
from endcap_models.model import Config, Model, Share
from endcap_models.muon import Muon
from endcap_models.softmax import MASKED, fast_dtype, softmax_loss


class SASRecConfig(Config, frozen=True):
    recipe: Literal["default"] = "default"
    max_history: PositiveInt = 64
    layers: PositiveInt = 2
    heads: PositiveInt = 2
    hidden_size: PositiveInt = 128
    dropout: Share = 0.1
    core_events: PositiveInt = 100_000_000  # a step costs no more for there being more users
    softmax_size: PositiveInt = 1024
    learning_rate: PositiveFloat = 0.008

    @model_validator(mode="after")
    def heads_share_the_width(self) -> Self:
        if self.embedding_size % self.heads:
            raise ValueError("embedding_size must be a multiple of heads")
        return self


class Block(nn.Module):
    def __init__(self, config: SASRecConfig) -> None:
        super().__init__()
        width, self.heads = config.embedding_size, config.heads
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.output = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.feed = nn.Sequential(
            nn.Linear(width, config.hidden_size, bias=False),
            nn.ReLU(),
            nn.Linear(config.hidden_size, width, bias=False),
        )
        self.dropout = Dropout(config.dropout)
        # Each head starts with its own preference for recent items.
        slopes = torch.linspace(1.5, 0.5, config.heads)
        self.distance_bias = nn.Parameter(-slopes * torch.arange(config.max_history)[:, None].log1p())

    def forward(self, states: Tensor, distances: Tensor, mask: Tensor) -> Tensor:
        """[batch, length, width]. A negative distance is to a later position, which can't be attended to."""
        normed = self.attention_norm(states)
        key, value = self.split(self.key(normed)), self.split(self.value(normed))
        query = self.split(self.query(normed)) * key.shape[-1] ** -0.5
        attention = self.attention(query @ key.transpose(2, 3), distances, mask)
        return self.finish(states, (attention @ value).transpose(1, 2).flatten(2))

    def last(self, states: Tensor, distances: Tensor, mask: Tensor) -> Tensor:
        """The last position of `forward`, which is all that serving needs.

        The key and value matrices are applied to that one query and its result, and not to every position.
        """
        normed = self.attention_norm(states)
        keys, values = (torch.unflatten(layer.weight, 0, (self.heads, -1)) for layer in (self.key, self.value))
        query = self.split(self.query(normed[:, -1:])) * keys.shape[1] ** -0.5
        logits = (query @ keys)[:, :, 0] @ normed.transpose(1, 2)
        mixed = self.attention(logits[:, :, None], distances[-1:], mask)[:, :, 0] @ normed
        return self.finish(states[:, -1:], (mixed[:, :, None] @ values.transpose(1, 2)).flatten(1)[:, None])

    def attention(self, logits: Tensor, distances: Tensor, mask: Tensor) -> Tensor:
        bias = torch.where(
            distances >= 0, F.embedding(distances.clamp(min=0), self.distance_bias).permute(2, 0, 1), MASKED
        )
        return (logits + bias.to(logits.dtype) + mask.to(logits.dtype)).softmax(3)

    def finish(self, states: Tensor, attended: Tensor) -> Tensor:
        states = states + self.dropout(self.output(attended))
        return torch.add(states, self.dropout(self.feed(self.feed_norm(states))))

    def split(self, states: Tensor) -> Tensor:
        return torch.unflatten(states, 2, (self.heads, -1)).transpose(1, 2)


class Encoder(nn.Module):
    def __init__(self, config: SASRecConfig, items: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(items + 1, config.embedding_size)
        nn.init.normal_(self.embedding.weight, std=0.05)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.embedding_size)
        self.scale = config.embedding_size**0.5

    def encode(self, history: Tensor, visible: Tensor, last: bool) -> Tensor:
        """`visible` [batch, length or 1, length] says which positions each may attend to, if they are no later."""
        places = torch.arange(history.shape[1], device=history.device)
        distances = places[:, None] - places
        mask = torch.where(visible, 0.0, MASKED)[:, None]
        states = self.dropout(self.embedding(history) * self.scale)
        for block in self.blocks:
            states = (block.last if last and block is self.blocks[-1] else block)(states, distances, mask)  # type: ignore[operator]
        normed: Tensor = self.norm(states)
        return normed

    def forward(self, history: Tensor) -> Tensor:
        return self.encode(history, (history > 0)[:, None], last=True)[:, 0]


class SASRec(Model):
    config_class = SASRecConfig
    config: SASRecConfig
    needs_order = True
    route = "next_item"

    def __init__(self, config: SASRecConfig, log: Interactions) -> None:
        super().__init__(config, log)
        self.encoder = Encoder(config, log.items)

    @classmethod
    def defaults(cls, log: Interactions) -> dict[str, Any]:
        events_each = len(log.item) / int(log.counts.count_nonzero())  # the fewer, the sooner they are learnt by heart
        batch_size = min(max(len(log.item) // 64, 256), 2048)
        return {
            "batch_size": batch_size,
            "dropout": round(min(max(0.8 - math.log(events_each) / 8, 0.1), 0.4), 2),
            "weight_decay": round(min(18 * batch_size / len(log.item), 0.3), 4),  # the same shrinking each epoch
        }

    def study(self, log: Interactions) -> None:
        super().study(log)
        inputs = (log.step < log.last_step).nonzero()[:, 0]
        self.inputs = Lists(inputs, torch.bincount(log.user[inputs], minlength=log.users))

    def optimizers(self) -> list[torch.optim.Optimizer]:
        rate, decay = self.config.learning_rate, self.config.weight_decay
        matrices = [layer.weight for layer in self.modules() if isinstance(layer, nn.Linear)]
        table = self.encoder.embedding.weight
        rest = [weight for weight in self.parameters() if all(weight is not other for other in [*matrices, table])]
        groups = [{"params": [table], "weight_decay": decay}, {"params": rest, "weight_decay": 0.0}]
        return [
            torch.optim.AdamW(groups, rate, betas=(0.9, 0.98), fused=True),
            Muon(matrices, rate, decay),
        ]

    def batches(self) -> Sequence[Tensor]:
        """[rows, window] events. Users follow each other in random order, so each epoch cuts a history anew."""
        _, events = self.inputs.of(torch.randperm(self.log.users, device=self.log.device))
        window = min(self.config.max_history, len(events))
        rows = torch.cat([events, events[: -len(events) % window]]).view(-1, window)
        return shuffled(rows, max(self.config.batch_size // window, 1))

    def loss(self, batch: Tensor) -> Tensor:
        log = self.log
        user, step = log.user[batch], log.step[batch]
        dtype = fast_dtype(log.device)
        with torch.autocast(log.device.type, dtype, enabled=dtype != torch.float32):
            states = self.encoder.encode(log.item[batch] + 1, user[:, :, None] == user[:, None], last=False)
        # Only the last line of an order predicts, and it predicts every line of the next.
        ends = (log.step[batch + 1] != step).flatten().nonzero()[:, 0]
        rows, targets = log.steps.of(step.flatten()[ends] + 1)
        queries, items = states.flatten(0, 1).index_select(0, ends).float(), self.encoder.embedding.weight[1:]
        return softmax_loss(queries, items, rows, targets, log.counts, self.config.softmax_size)

    def export(self) -> Export:
        return Export(self.encoder.embedding.weight[1:], network=self.encoder, window=self.config.max_history)
