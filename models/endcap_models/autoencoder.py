"""A denoising autoencoder with a multinomial likelihood, after Mult-DAE (Liang et al., WWW 2018).

Departures from the paper: it is asked only for the items that were hidden from it, as it is when it serves; it is told
the length of the history; and its hidden layer is a residual one.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from endcap_models.base import Config, Model, Share
from endcap_models.common.dropout import Dropout
from endcap_models.common.losses import MASKED
from endcap_models.export import Export
from endcap_models.interactions import Interactions, shuffled


class AutoencoderConfig(Config, frozen=True):
    recipe: Literal["default"] = "default"
    batch_size: PositiveInt = 128
    hidden_size: PositiveInt = 128
    hidden_items: Share = 0.6  # of a history
    dropout: Share = 0.3
    weight_decay: NonNegativeFloat = 3.0
    patience: PositiveInt = 12  # its gains are slow


class Encoder(nn.Module):
    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__()
        width, size = config.embedding_size, config.hidden_size
        self.dropout = Dropout(config.dropout)
        self.layers = nn.Sequential(nn.Linear(width + 1, size), nn.GELU(), self.dropout, nn.Linear(size, width))

    def forward(self, user: Tensor) -> Tensor:
        """[batch, width + 1]. The last input is the root of the history's length; the last output meets the bias."""
        taste = self.dropout(F.layer_norm(user[:, :-1], (user.shape[1] - 1,)))
        length = 2 * user[:, -1:].clamp(min=1).log() - 4
        return F.pad(0.3 * taste + self.layers(torch.cat([taste, length], 1)), (0, 1), value=1.0)


class Autoencoder(Model):
    config_class = AutoencoderConfig
    config: AutoencoderConfig

    def __init__(self, config: AutoencoderConfig, log: Interactions) -> None:
        super().__init__(config, log)
        self.inputs, self.outputs = (nn.Parameter(0.05 * torch.randn(log.items, config.embedding_size)) for _ in "io")
        popularity = (log.counts + 0.5).log()[:, None]
        self.bias, self.encoder = nn.Parameter(popularity - popularity.mean()), Encoder(config)

    @classmethod
    def defaults(cls, log: Interactions) -> dict[str, Any]:
        return {"weight_decay": round(min(2800 / len(log.active), 3), 3)}  # the same shrinking each epoch

    def optimizers(self) -> list[torch.optim.Optimizer]:
        weights = [weight for weight in self.parameters() if weight is not self.bias]
        groups: list[dict[str, Any]] = [{"params": weights}, {"params": [self.bias], "weight_decay": 0.0}]
        return [torch.optim.AdamW(groups, self.config.learning_rate, weight_decay=self.config.weight_decay, fused=True)]

    def batches(self) -> Sequence[Tensor]:
        return shuffled(self.log.active, self.config.batch_size)

    def loss(self, batch: Tensor) -> Tensor:
        rows, items = self.log.positive.of(batch)
        hidden = torch.rand(len(rows), device=rows.device) < self.config.hidden_items
        shown = torch.bincount(rows[~hidden], minlength=len(batch))
        taste = F.embedding_bag(items[~hidden], self.inputs, shown.cumsum(0) - shown, mode="sum")
        whole = self.log.positive.lengths[batch, None].sqrt()
        logits = torch.addmm(self.bias.T, self.encoder(torch.cat([taste, whole], 1))[:, :-1], self.outputs.T)
        logits[rows[~hidden], items[~hidden]] = MASKED
        # A user with n hidden items weighs √n, as in the other models.
        weights = (self.log.positive.lengths[batch] - shown)[rows[hidden]].rsqrt()
        return -(weights @ logits.log_softmax(1)[rows[hidden], items[hidden]]) / weights.sum().clamp(min=1)

    def export(self) -> Export:
        fold = F.pad(self.inputs, (0, 1), value=1.0)
        users = fold.new_zeros(self.log.users, fold.shape[1])
        return Export(torch.cat([self.outputs, self.bias], 1), users, fold, self.encoder)
