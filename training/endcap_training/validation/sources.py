"""The engine's sources as they would be without the held-out events, to choose settings and fit the ranker on."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from endcap.arrays import Floats, Ints
from endcap.catalogue.catalogue import Catalogue
from endcap.manifest import SourceEntry
from endcap.pipeline.request import TaskName
from endcap.sources import KINDS
from endcap.sources.base import Source
from endcap.sources.embedding import EmbeddingSource
from endcap_models.export import Export
from endcap_training.ranker.item_features import item_features_of
from endcap_training.sources.embedding_export import write_tables
from endcap_training.sources.popularity import write_popular
from endcap_training.validation.splits import Split

K = 10


class InTorch:
    """Stands in for a network's ONNX graph, which would take seconds to export."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network

    @torch.no_grad()
    def run(self, outputs: None, inputs: Mapping[str, Any]) -> list[Floats]:
        tensors = (torch.from_numpy(inputs[name]) for name in ("user", "history") if name in inputs)
        return [self._network(*tensors).numpy()]


class ValidationSources:
    def __init__(self, scratch: Path, split: Split, catalogue: Catalogue) -> None:
        self.folder, self.split, self.catalogue = scratch, split, catalogue
        self._older = replace(split.dataset, events=split.train.events)
        self.sources: dict[str, Source] = {}
        if split.questions:
            self.add("popular", write_popular(scratch / "popular", self._older), scratch / "popular")

    @cached_property
    def item_features(self) -> Floats:
        return item_features_of(self.split, self.split.train).table

    def add(self, name: str, entry: SourceEntry, folder: Path) -> None:
        self.sources[name] = KINDS[entry.serving.source_type](
            folder, **entry.serving.model_dump(exclude={"source_type"})
        )

    def add_neural(self, name: str, model: Export) -> None:
        asked = np.unique(np.concatenate([questions.actors for questions in self.split.questions.values()]))
        write_tables(self.folder / name, self._older, model, asked)
        self.sources[name] = source = EmbeddingSource(self.folder / name, model.window, model.shares)
        source.network = model.network and InTorch(model.network)

    def lists(self, task: TaskName, name: str, k: int = K, numbers: Ints | None = None) -> Ints:
        """[questions, k] one source's lists, padded with -1."""
        tops = [
            self.sources[name].score_batch(batch.histories, {}).top_k(k, batch.eligible)
            for batch in self.split.questions[task].batches(self.catalogue, numbers)
        ]
        return np.vstack([np.where(scores > -np.inf, items, -1) for items, scores in tops])
