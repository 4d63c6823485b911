"""Any model of `endcap_models.registry` as a source."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from endcap.arrays import Floats
from endcap.catalogue.catalogue import Catalogue
from endcap.manifest import EmbeddingServing
from endcap.pipeline.tasks import DEFAULT_TASK, TaskName
from endcap.retrieval.index import ItemIndex
from endcap.retrieval.quantised import QuantisedVectors, Vectors, compact
from endcap.sources.embedding import EmbeddingSource
from endcap_training.data.dataset import Dataset
from endcap_training.data.memory import release_memory, spill
from endcap_training.data.sequences import has_sequences
from endcap_training.sources.base import FitContext, FittedSource, SourceTrainer, missing_positives
from endcap_training.sources.embedding import user_vectors, with_approximate_index
from endcap_training.validation.cuts import NEXT_BASKET_TASK
from endcap_training.validation.splits import Part

if TYPE_CHECKING:
    from torch import Tensor

    from endcap_models.base import Config
    from endcap_models.common.head_items import Head
    from endcap_models.export import Export
    from endcap_training.neural.fit import FittedNetwork, NetworkFit


class NeuralTrainer(SourceTrainer["Config"]):
    def __init__(
        self, name: str, serving_cost: float, time_weight: int = 1, max_items: int = 0, is_sequential: bool = False
    ) -> None:
        """A task's usual best model has a `time_weight` of 2. Its scores in the race count for more."""
        self.name = name
        self.serving_cost = serving_cost
        self.time_weight = time_weight
        self.task: TaskName = NEXT_BASKET_TASK if is_sequential else DEFAULT_TASK
        self._max_items = max_items

    def missing_data(self, dataset: Dataset) -> str | None:
        if self._max_items and len(dataset.item_ids) > self._max_items:
            return f"needs at most {self._max_items:,} items"
        if self.task == DEFAULT_TASK:
            return missing_positives(dataset)
        if dataset.ordering == "none":
            return "needs a timestamp or a position"
        return None if has_sequences(dataset.events) else "needs people who showed interest at two different times"

    def configure(self, settings: Mapping[str, Any]) -> "Config":
        """What neither the settings nor their recipe give is left unset, and suited to the data when it is fitted."""
        from endcap_models.registry import MODELS

        return MODELS[self.name].configure(None, settings)

    def fit(self, context: FitContext, config: "Config", seconds: float) -> FittedSource:
        deadline = time.monotonic() + seconds
        return fitted_source(self.start(context, config, deadline).run_alone(deadline), context)

    def start(self, context: FitContext, config: "Config", deadline: float) -> "NetworkFit":
        """A fit that has taken no step yet, for a caller who trains several networks by turns."""
        from endcap_training.neural.device import choose_device
        from endcap_training.neural.fit import NetworkFit
        from endcap_training.neural.tensors import Tensors

        head_size = (config.core_items, config.core_events)
        if head_size not in context.tensors:
            tensors = Tensors(context.split, choose_device(context.device)).restrict(*head_size)
            context.tensors[head_size] = tensors.with_content(context.catalogue)
        settings = config.model_dump(exclude_unset=True)
        tensors = context.tensors[head_size]
        return NetworkFit(
            self.name,
            self.task,
            settings,
            tensors,
            context.catalogue,
            deadline=deadline,
            show=context.show,
            search=context.search,
        )


def fitted_source(network: "FittedNetwork", context: FitContext) -> FittedSource:
    split = context.split
    validation = None
    release_memory()
    if network.validation:
        validation = source_of(network.validation, split.train, context.catalogue, is_validation=True)
        release_memory()
    final = source_of(network.final, split.full, context.catalogue)
    return FittedSource(final, validation, network.settings, network.curve)


def source_of(export: "Export", part: Part, catalogue: Catalogue, is_validation: bool = False) -> EmbeddingSource:
    """The engine's form of a model that was trained on this part of the log."""
    from endcap_training.neural.encoder import TorchEncoder

    head = export.head

    def for_every_item(table: "Tensor") -> Vectors:
        table = table.float().contiguous()
        vectors = compact(ExpandedTable(head, table)) if head else table.numpy()
        return _spilled(vectors) if is_validation else vectors

    users = None
    if export.users is not None:
        fold_in_vectors = None if export.fold_in_vectors is None else for_every_item(export.fold_in_vectors)
        users = user_vectors(part, export.users.numpy(), head.user_rows.numpy() if head else None, fold_in_vectors)
    source = EmbeddingSource(
        EmbeddingServing(window=export.window, component_slices=export.component_slices),
        ItemIndex(for_every_item(export.items)),
        users,
        None if export.network is None else TorchEncoder(export.network, export),
    )
    indexed_items = np.flatnonzero(head.item_rows >= 0) if head else None
    return with_approximate_index(source, part.dataset, catalogue, indexed_items)


@dataclass(frozen=True)
class ExpandedTable:
    """A row for every item, from the head's. A large catalogue's would take gigabytes before they are quantised."""

    head: "Head"
    table: "Tensor"

    def __len__(self) -> int:
        return len(self.head.item_rows)

    def __getitem__(self, items: slice) -> Floats:
        return self.head.expand(self.table, items).numpy()


def _spilled(vectors: Vectors) -> Vectors:
    return replace(vectors, codes=spill(vectors.codes)) if isinstance(vectors, QuantisedVectors) else spill(vectors)
