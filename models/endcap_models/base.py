"""What the training loop asks of a model, and the settings that all models share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from endcap_models.export import Export
from endcap_models.interactions import Interactions

TaskName = Literal["recommend", "next_item"]
Share = Annotated[float, Field(ge=0, lt=1)]


class Config(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    recipe: str = "default"
    embedding_size: PositiveInt = 64
    batch_size: PositiveInt = 1024
    softmax_size: PositiveInt = 8192  # a larger catalogue is sampled
    core_items: PositiveInt = 100_000  # of a larger log, the model learns from a core of this many items,
    core_events: PositiveInt = 3_000_000  # and of the users with about this many events
    learning_rate: PositiveFloat = 0.01
    warm_up: PositiveInt = 20  # steps
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None  # the largest norm of a gradient
    epochs: PositiveInt = 200  # at most
    early_stopping: bool = True  # without it nothing is held out, and every epoch is run
    patience: PositiveInt = 3  # validations without a gain
    min_epochs: NonNegativeInt = 0  # patience doesn't run out during these


class SearchStep(NamedTuple):
    """A change to a setting that may suit a log better than the default."""

    setting: str
    factor: float
    most: int  # times in a row


class Model(nn.Module, ABC):
    config_class: ClassVar[type[Config]]
    recipes: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # published settings, by name
    time_share: ClassVar[int] = 1  # of a budget; the model that is usually best for a route has 2
    search_steps: ClassVar[Sequence[SearchStep]] = ()
    task: ClassVar[TaskName] = "recommend"  # whose validation score decides when to stop

    def __init__(self, config: Config, log: Interactions) -> None:
        super().__init__()
        self.config = config
        self.epoch = 0  # kept up by the training loop
        self.set_data(log)

    @classmethod
    def configure(cls, log: Interactions, settings: Mapping[str, Any]) -> Config:
        """The caller's settings, over those of their recipe, over those that suit the data."""
        recipe = cls.recipes.get(str(settings.get("recipe")), {})
        return cls.config_class(**{**cls.defaults(log), **recipe, **settings})

    @classmethod
    @abstractmethod
    def defaults(cls, log: Interactions) -> dict[str, Any]:
        """The settings that depend on the data."""

    def set_data(self, log: Interactions) -> None:
        """Learn from this log from now on, keeping the weights. Its users and items are those of the last one."""
        self.log = log

    def schedule(self) -> float:
        """The share of the learning rate to use in this epoch."""
        return 1.0

    def optimizers(self) -> list[torch.optim.Optimizer]:
        rate, decay = self.config.learning_rate, self.config.weight_decay
        return [torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=True)]

    @abstractmethod
    def batches(self) -> Sequence[Tensor]:
        """One epoch, newly shuffled."""

    @abstractmethod
    def loss(self, batch: Tensor) -> Tensor: ...

    @abstractmethod
    def export(self) -> Export:
        """What serving needs. It may share memory with the model. Call it in evaluation mode, without gradients."""
