"""From a split to the tensors that networks learn from and are scored on."""

from copy import copy
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from endcap.arrays import Bools, Floats, Ints
from endcap.catalogue.content_vectors import PROSE, tokens_of
from endcap_models.common.head_items import Head
from endcap_models.interactions import TOP_RATING, Interactions
from endcap_training.data.dataset import Dataset
from endcap_training.data.sequences import Sequences
from endcap_training.neural.early_stopping import validation_tensors
from endcap_training.validation.splits import Split

MAX_COMPONENTS = 64


class Tensors:
    core: Head | None = None
    training_core: Head | None = None  # the same users and items, but it knows nothing of the held-out events

    def __init__(self, split: Split) -> None:
        self.split, self.device = split, torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.validation = {
            task: validation_tensors(questions, self.device) for task, questions in split.questions.items()
        }

    @cached_property
    def components(self) -> Bools:
        return components_of(self.split.dataset)

    @cached_property
    def training(self) -> Interactions:
        return interactions_of(self.split.train, self.split.dataset, self.components, self.device)

    @cached_property
    def full(self) -> Interactions:
        return interactions_of(self.split.sequences, self.split.dataset, self.components, self.device)

    def cut_to(self, items: int, events: int) -> "Tensors":
        """Those of a core of this size, unless the log is no larger."""
        if (core := Head.of(self.training, items, events)) is None:
            return self
        part = copy(self)
        part.training_core, part.core = core, core.for_log(self.full)
        part.training, part.full = core.within(self.training), core.within(self.full)
        part.validation = {task: quiz.within(core) for task, quiz in self.validation.items()}
        return part


def components_of(dataset: Dataset) -> Bools:
    """[items, values] who has each of the commonest attribute values, but for those on one item or on all."""
    columns = {
        name: column
        for name, column in dataset.attributes.items()
        if name != "title" and not any(isinstance(value, str) and len(value) > PROSE for value in column)
    }
    _, holders = tokens_of(columns, size := len(dataset.item_ids))
    counts = np.bincount(holders.indices)
    commonest = np.argsort(-counts, kind="stable")
    telling = commonest[(counts[commonest] > 1) & (counts[commonest] < size)][:MAX_COMPONENTS]
    components: Bools = holders[:, telling].astype(bool).toarray()
    return components


def freshness_of(sequences: Sequences, dataset: Dataset) -> Floats:
    events, latest = sequences.events, np.zeros(len(dataset.item_ids))
    if dataset.ordering == "timestamp":
        np.maximum.at(latest, events.item, events.time.clip(max=dataset.end) - events.time.min())
        latest = (latest - latest[events.item].min()).clip(0)
    return latest / float(latest.max() or 1)


def interactions_of(sequences: Sequences, dataset: Dataset, components: Bools, device: torch.device) -> Interactions:
    def tensor(values: Ints | Floats) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float if values.dtype.kind == "f" else torch.long, device=device)

    items, ratings = len(dataset.item_ids), sequences.events.rating
    scale = TOP_RATING / (np.nanmax(ratings, initial=0) or 1)
    positive, low = sequences[sequences.positive], sequences.events[~sequences.positive & ~np.isnan(ratings)]
    disliked, rows = np.unique(low.actor * np.int64(items) + low.item, return_index=True)
    return Interactions(
        users=dataset.actors,
        items=items,
        ordered=sequences.ordered,
        user=tensor(positive.events.actor),
        item=tensor(positive.events.item),
        basket=tensor(positive.basket),
        rating=tensor(positive.events.rating * scale),
        disliked=tensor(disliked),
        disliked_rating=tensor(low.rating[rows] * scale),
        freshness=tensor(freshness_of(sequences, dataset)),
        components=torch.as_tensor(components, device=device),
    )
