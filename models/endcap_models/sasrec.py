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

from endcap_models.base import Config, Model, Rate
from endcap_models.common.defaults import log_ramp
from endcap_models.common.dropout import Dropout
from endcap_models.common.losses import MASKED_LOGIT, fast_dtype, softmax_loss
from endcap_models.common.muon import Muon
from endcap_models.export import Export
from endcap_models.interactions import Interactions, Ragged, shuffled_batches

# The defaults move gradually between those for these two mean lengths of a history, in events.
SHORT_HISTORY = 10
LONG_HISTORY = 40


class SASRecConfig(Config, frozen=True):
    recipe: Literal["default"] = "default"
    max_history: PositiveInt = 64
    reach: PositiveInt = 16  # the attention window of the blocks after the first
    layers: PositiveInt = 2
    heads: PositiveInt = 2
    hidden_size: PositiveInt = 128
    dropout: Rate = 0.1
    core_events: PositiveInt = 100_000_000  # a step costs no more for there being more users
    softmax_size: PositiveInt = 1024
    learning_rate: PositiveFloat = 0.008

    @model_validator(mode="after")
    def check_heads(self) -> Self:
        if self.embedding_size % self.heads:
            raise ValueError("embedding_size must be a multiple of heads")
        return self


class Block(nn.Module):
    def __init__(self, config: SASRecConfig, attention_window: int) -> None:
        """A position attends to the last `attention_window` positions, its own among them."""
        super().__init__()
        width = config.embedding_size
        self.heads = config.heads
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, config.hidden_size, bias=False),
            nn.ReLU(),
            nn.Linear(config.hidden_size, width, bias=False),
        )
        self.dropout = Dropout(config.dropout)
        # Each head starts with its own preference for recent items.
        slopes = torch.linspace(1.5, 0.5, config.heads)
        self.distance_bias = nn.Parameter(-slopes[:, None] * torch.arange(attention_window).log1p())
        positions = torch.arange(config.max_history)
        distances = positions[:, None] - positions
        self.distances = nn.Buffer(distances.clamp(0, attention_window - 1))
        self.window_mask = nn.Buffer(torch.where(distances == self.distances, 0.0, MASKED_LOGIT))

    def merged_matrices(self) -> tuple[Tensor, Tensor]:
        """Each head's key matrix times its query matrix, and its value matrix times its output matrix.

        With them, a position whose output isn't needed costs only its norm, and no heads are transposed. They depend
        on the weights alone, so the export turns them into constants.
        """
        query, key, value, output = (
            torch.unflatten(weight, 0, (self.heads, -1))
            for weight in (self.query.weight, self.key.weight, self.value.weight, self.output.weight.T)
        )
        query_key = (key.mT @ query).flatten(0, 1) * key.shape[1] ** -0.5
        value_output = (value.mT @ output).flatten(0, 1)
        return query_key, value_output

    def forward(self, states: Tensor, mask: Tensor, outputs: int) -> Tensor:
        """The last `outputs` positions of [batch, length, width]. `mask` is [batch, length or 1, 1, length]."""
        query_key, value_output = self.merged_matrices()
        normed = self.attention_norm(states)
        batch, length, width = normed.shape
        states = states[:, -outputs:]
        count = states.shape[1]
        queries = F.linear(normed[:, -outputs:], query_key).view(batch, -1, width)
        logits = (queries @ normed.mT).view(batch, count, self.heads, length)
        bias = (self.distance_bias[:, self.distances] + self.window_mask).transpose(0, 1)[-count:, :, -length:]
        attention = (logits + bias.to(logits.dtype) + mask[..., -length:].to(logits.dtype)).softmax(3)
        attended = (attention.flatten(1, 2) @ normed).view(batch, count, -1)
        states = states + self.dropout(attended @ value_output)
        return torch.add(states, self.dropout(self.feed_forward(self.feed_forward_norm(states))))


class Encoder(nn.Module):
    def __init__(self, config: SASRecConfig, items: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(items + 1, config.embedding_size)
        nn.init.normal_(self.embedding.weight, std=0.05)
        self.dropout = Dropout(config.dropout)
        self.max_history = config.max_history
        self.attention_window = min(config.reach, config.max_history)
        windows = [self.max_history] + [self.attention_window] * (config.layers - 1)
        self.blocks = nn.ModuleList(Block(config, window) for window in windows)
        self.norm = nn.LayerNorm(config.embedding_size)
        self.scale = config.embedding_size**0.5

    def encode(self, history: Tensor, visible: Tensor, outputs: int) -> Tensor:
        """The last `outputs` positions. `visible` [batch, length or 1, length] says which others each may attend to."""
        mask = torch.where(visible, 0.0, MASKED_LOGIT)[:, :, None]
        states = self.dropout(self.embedding(history) * self.scale)
        for number, block in enumerate(self.blocks, 1):
            later_blocks = len(self.blocks) - number
            states = block(states, mask, outputs + later_blocks * (self.attention_window - 1))
        normed: Tensor = self.norm(states)
        return normed

    def forward(self, history: Tensor) -> Tensor:
        # At one fixed length the graph has no shapes to work out, and is exported in a third of the time.
        history = F.pad(history, (self.max_history - history.shape[1], 0))
        return self.encode(history, (history > 0)[:, None], outputs=1)[:, 0]


class SASRec(Model):
    config_class = SASRecConfig
    config: SASRecConfig

    def __init__(self, config: SASRecConfig, interactions: Interactions) -> None:
        super().__init__(config, interactions)
        self.encoder = Encoder(config, interactions.items)

    @classmethod
    def defaults(cls, interactions: Interactions) -> dict[str, Any]:
        events = len(interactions.item)
        batch_size = min(max(events // 64, 256), 2048)
        # The fewer events an item has, the sooner they are learnt by heart.
        events_per_item = events / int(interactions.counts.count_nonzero())
        # With short histories most of what there is to learn is in the item vectors, so they are wider and decay
        # faster. A narrower attention window pays for serving that width.
        shortness = 1 - log_ramp(events / len(interactions.active_users), SHORT_HISTORY, LONG_HISTORY)
        weight_decay = min(18 * batch_size / events, 0.3)  # shrinks the weights by the same factor each epoch
        return {
            "batch_size": batch_size,
            "dropout": round(min(max(0.8 - math.log(events_per_item) / 8, 0.1), 0.5), 2),
            "weight_decay": round(weight_decay * 3**shortness, 4),
            "embedding_size": 16 * round(4 * 2**shortness),  # a multiple of any usual number of heads
            "softmax_size": round(1024 * 2**shortness),
            "reach": round(16 / 2**shortness),
        }

    def set_data(self, interactions: Interactions) -> None:
        super().set_data(interactions)
        # A user's last basket has nothing after it to predict.
        events = (interactions.basket < interactions.last_basket).nonzero()[:, 0]
        self.input_events = Ragged(events, torch.bincount(interactions.user[events], minlength=interactions.users))

    def optimizers(self) -> list[torch.optim.Optimizer]:
        config = self.config
        matrices = [layer.weight for layer in self.modules() if isinstance(layer, nn.Linear)]
        table = self.encoder.embedding.weight
        rest = [weight for weight in self.parameters() if all(weight is not other for other in [*matrices, table])]
        groups = [{"params": [table], "weight_decay": config.weight_decay}, {"params": rest, "weight_decay": 0.0}]
        return [
            torch.optim.AdamW(groups, config.learning_rate, betas=(0.9, 0.98), fused=True),
            Muon(matrices, config.learning_rate, config.weight_decay),
        ]

    def batches(self) -> Sequence[Tensor]:
        """[rows, length] events. Users follow each other in random order, so each epoch cuts a history anew."""
        users = torch.randperm(self.interactions.users, device=self.interactions.device)
        _, events = self.input_events.take(users)
        length = min(self.config.max_history, len(events))
        filler = events[: -len(events) % length]
        rows = torch.cat([events, filler]).view(-1, length)
        return shuffled_batches(rows, max(self.config.batch_size // length, 1))

    def loss(self, batch: Tensor) -> Tensor:
        interactions = self.interactions
        user = interactions.user[batch]
        basket = interactions.basket[batch]
        same_user = user[:, :, None] == user[:, None]
        dtype = fast_dtype(batch.device)
        with torch.autocast(batch.device.type, dtype, enabled=dtype != torch.float32):
            states = self.encoder.encode(interactions.item[batch] + 1, same_user, batch.shape[1])
        # Only the last event of a basket predicts, and it predicts every item of the next.
        basket_ends = (interactions.basket[batch + 1] != basket).flatten().nonzero()[:, 0]
        rows, targets = interactions.baskets.take(basket.flatten()[basket_ends] + 1)
        queries = states.flatten(0, 1).index_select(0, basket_ends).float()
        items = self.encoder.embedding.weight[1:]
        return softmax_loss(queries, items, rows, targets, interactions.counts, self.config.softmax_size)

    def export(self) -> Export:
        return Export(self.encoder.embedding.weight[1:], network=self.encoder, window=self.config.max_history)
