"""`repeat`, or buy-again, learns nothing: it ranks the items of a history by their decayed counts."""

from pydantic import PositiveFloat

from endcap.manifest import RepeatServing
from endcap.sources.repeat import Repeat
from endcap_training.data.dataset import Dataset
from endcap_training.sources.base import FitContext, FittedSource, SourceConfig, SourceTrainer


class RepeatConfig(SourceConfig):
    half_life_days: PositiveFloat = 90
    half_life_baskets: PositiveFloat = 20  # for a log without clock times


class RepeatTrainer(SourceTrainer[RepeatConfig]):
    config_class = RepeatConfig
    always_fitted = True
    only_repeats = True

    def missing_data(self, dataset: Dataset) -> None:
        """Live events are enough."""

    def fit(self, context: FitContext, config: RepeatConfig, seconds: float) -> FittedSource:
        if context.split.dataset.ordering == "timestamp":
            serving = RepeatServing(half_life=config.half_life_days, unit="days")
        else:
            serving = RepeatServing(half_life=config.half_life_baskets, unit="baskets")
        return FittedSource(Repeat(serving), Repeat(serving), config.model_dump())
