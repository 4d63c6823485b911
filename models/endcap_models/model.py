"""What the training loop asks of a model, and the settings that all models share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Literal

import torch
from pydantic import BaseModel, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from endcap_models.export import Export
from endcap_models.interactions import Interactions

Route = Literal["recommend", "next_item"]


class Config(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    embedding_size: PositiveInt = 64
    batch_size: PositiveInt = 1024
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 0.0
    epochs: PositiveInt = 200
    patience: PositiveInt = 3


class Model(nn.Module, ABC):
    config_class: ClassVar[type[Config]]
    needs_order: ClassVar[bool] = False
    route: ClassVar[Route] = "recommend"  # whose validation score decides when to stop

    def __init__(self, config: Config, log: Interactions) -> None:
        super().__init__()
        self.config = config
        self.study(log)

    @classmethod
    def defaults(cls, log: Interactions) -> dict[str, Any]:
        """The settings that depend on the data."""
        return {}

    def study(self, log: Interactions) -> None:
        """Learn from this log from now on, keeping the weights. Its users and items are those of the last one."""
        self.log = log

    def optimizers(self) -> list[torch.optim.Optimizer]:
        rate, decay = self.config.learning_rate, self.config.weight_decay
        return [torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=True)]

    @abstractmethod
    def batches(self) -> Iterable[Tensor]:
        """One epoch, newly shuffled."""

    @abstractmethod
    def loss(self, batch: Tensor) -> Tensor: ...

    @abstractmethod
    def export(self) -> Export:
        """What serving needs. It may share memory with the model. Call it in evaluation mode, without gradients."""
