"""`content` learns nothing from events: it compares the catalogue's content vectors with those of a history."""

from pydantic import Field, PositiveInt

from endcap.manifest import ContentServing
from endcap.sources.content import Content
from endcap_training.data.dataset import Dataset
from endcap_training.sources.base import FitContext, FittedSource, SourceConfig, SourceTrainer


class ContentConfig(SourceConfig):
    max_history: PositiveInt = 100
    decay: float = Field(default=0.97, gt=0, le=1)  # an event counts this many times as much as the one after it


def has_attributes(dataset: Dataset) -> bool:
    return bool(dataset.attributes.keys() - {"available", "image"})


class ContentTrainer(SourceTrainer[ContentConfig]):
    config_class = ContentConfig
    serving_cost = 0.004
    always_fitted = True

    def missing_data(self, dataset: Dataset) -> str | None:
        return None if has_attributes(dataset) else "needs an items file with attributes"

    def fit(self, context: FitContext, config: ContentConfig, seconds: float) -> FittedSource | None:
        if context.catalogue.content_vectors is None:
            return None
        source = Content(ContentServing(window=config.max_history, decay=config.decay))
        return FittedSource(source, source, config.model_dump())
