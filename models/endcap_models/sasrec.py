"""SASRec (Kang and McAuley, ICDM 2018): causal self-attention over a user's last items predicts the next one.

Departures from the paper: a softmax over the catalogue replaces one negative a position, a learned bias for each
distance replaces position vectors, and Muon trains the matrices. Histories are packed end to end, so nothing is padded.
Only the first block attends to the whole history, so a query needs its output for the last few positions alone.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from endcap_models.base import Config, Model, Share
from endcap_models.common.dropout import Dropout
from endcap_models.common.losses import MASKED, fast_dtype, softmax_loss
from endcap_models.common.muon import Muon
from endcap_models.export import Export
from endcap_models.interactions import Interactions, Ragged, shuffled

SHORT_HISTORY = 20  # events, on average
# Most of what there is to learn is then in the item vectors. The shorter reach pays for serving their width.
FOR_SHORT_HISTORIES = {"embedding_size": 128, "softmax_size": 2048, "reach": 8}


class SASRecConfig(Config, frozen=True):
    recipe: Literal["default"] = "default"
    max_history: PositiveInt = 64
    reach: PositiveInt = 16  # how much of the history the blocks after the first attend to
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
    def __init__(self, config: SASRecConfig, reach: int) -> None:
        """A position attends to the last `reach` positions, its own among them."""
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
        self.distance_bias = nn.Parameter(-slopes[:, None] * torch.arange(reach).log1p())
        places = torch.arange(config.max_history)
        distances = places[:, None] - places
        self.distances = nn.Buffer(distances.clamp(0, reach - 1))
        self.out_of_reach = nn.Buffer(torch.where(distances == self.distances, 0.0, MASKED))

    def forward(self, states: Tensor, mask: Tensor, wanted: int) -> Tensor:
        """The last `wanted` positions of [batch, length, width]. `mask` is [batch, length or 1, 1, length].

        The key and value matrices are merged into the query's and the output's, so a position that isn't wanted costs
        only its norm, and no heads are transposed. The export folds all that depends on the weights alone.
        """
        query, key, value, output = (
            torch.unflatten(weight, 0, (self.heads, -1))
            for weight in (self.query.weight, self.key.weight, self.value.weight, self.output.weight.T)
        )
        asking, answering = (key.mT @ query).flatten(0, 1) * key.shape[1] ** -0.5, (value.mT @ output).flatten(0, 1)
        normed, states = self.attention_norm(states), states[:, -wanted:]
        (batch, length, width), count = normed.shape, states.shape[1]
        queries = F.linear(normed[:, -wanted:], asking).view(batch, -1, width)
        logits = (queries @ normed.mT).view(batch, count, self.heads, length)
        bias = (self.distance_bias[:, self.distances] + self.out_of_reach).transpose(0, 1)[-count:, :, -length:]
        attention = (logits + bias.to(logits.dtype) + mask[..., -length:].to(logits.dtype)).softmax(3)
        states = states + self.dropout((attention.flatten(1, 2) @ normed).view(batch, count, -1) @ answering)
        return torch.add(states, self.dropout(self.feed(self.feed_norm(states))))


class Encoder(nn.Module):
    def __init__(self, config: SASRecConfig, items: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(items + 1, config.embedding_size)
        nn.init.normal_(self.embedding.weight, std=0.05)
        self.dropout = Dropout(config.dropout)
        self.window, self.reach = config.max_history, min(config.reach, config.max_history)
        self.blocks = nn.ModuleList(
            Block(config, self.reach if layer else self.window) for layer in range(config.layers)
        )
        self.norm = nn.LayerNorm(config.embedding_size)
        self.scale = config.embedding_size**0.5

    def encode(self, history: Tensor, visible: Tensor, wanted: int) -> Tensor:
        """The last `wanted` positions. `visible` [batch, length or 1, length] says which others each may attend to."""
        mask = torch.where(visible, 0.0, MASKED)[:, :, None]
        states = self.dropout(self.embedding(history) * self.scale)
        for done, block in enumerate(self.blocks, 1):
            states = block(states, mask, wanted + (len(self.blocks) - done) * (self.reach - 1))
        normed: Tensor = self.norm(states)
        return normed

    def forward(self, history: Tensor) -> Tensor:
        # At one fixed length the graph has no shapes to work out, and is exported in a third of the time.
        history = F.pad(history, (self.window - history.shape[1], 0))
        return self.encode(history, (history > 0)[:, None], wanted=1)[:, 0]


class SASRec(Model):
    config_class = SASRecConfig
    config: SASRecConfig
    task = "next_item"
    time_share = 2

    def __init__(self, config: SASRecConfig, log: Interactions) -> None:
        super().__init__(config, log)
        self.encoder = Encoder(config, log.items)

    @classmethod
    def defaults(cls, log: Interactions) -> dict[str, Any]:
        events_each = len(log.item) / int(log.counts.count_nonzero())  # the fewer, the sooner they are learnt by heart
        batch_size = min(max(len(log.item) // 64, 256), 2048)
        short = len(log.item) <= SHORT_HISTORY * len(log.active)
        shrinking = (54 if short else 18) * batch_size / len(log.item)  # the same each epoch
        return {
            "batch_size": batch_size,
            "dropout": round(min(max(0.8 - math.log(events_each) / 8, 0.1), 0.5), 2),
            "weight_decay": round(min(shrinking, 0.9 if short else 0.3), 4),
            **(FOR_SHORT_HISTORIES if short else {}),
        }

    def set_data(self, log: Interactions) -> None:
        super().set_data(log)
        inputs = (log.basket < log.last_step).nonzero()[:, 0]
        self.inputs = Ragged(inputs, torch.bincount(log.user[inputs], minlength=log.users))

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
        user, step = log.user[batch], log.basket[batch]
        dtype = fast_dtype(log.device)
        with torch.autocast(log.device.type, dtype, enabled=dtype != torch.float32):
            states = self.encoder.encode(log.item[batch] + 1, user[:, :, None] == user[:, None], batch.shape[1])
        # Only the last line of an order predicts, and it predicts every line of the next.
        ends = (log.basket[batch + 1] != step).flatten().nonzero()[:, 0]
        rows, targets = log.steps.of(step.flatten()[ends] + 1)
        queries, items = states.flatten(0, 1).index_select(0, ends).float(), self.encoder.embedding.weight[1:]
        return softmax_loss(queries, items, rows, targets, log.counts, self.config.softmax_size)

    def export(self) -> Export:
        return Export(self.encoder.embedding.weight[1:], network=self.encoder, window=self.config.max_history)
