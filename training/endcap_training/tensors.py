"""From events and a catalogue to the tensors that models read."""

import numpy as np
import torch
from torch import Tensor

from endcap.arrays import Bools, Floats, Ints
from endcap.likeness import PROSE, tokens_of
from endcap_models.interactions import TOP_RATING, Interactions
from endcap_training.dataset import Dataset
from endcap_training.timeline import Timeline

MOST_COMPONENTS = 64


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
    telling = commonest[(counts[commonest] > 1) & (counts[commonest] < size)][:MOST_COMPONENTS]
    components: Bools = holders[:, telling].astype(bool).toarray()
    return components


def freshness_of(timeline: Timeline, dataset: Dataset) -> Floats:
    events, latest = timeline.events, np.zeros(len(dataset.item_ids))
    if dataset.order == "timestamp":
        np.maximum.at(latest, events.item, events.time - events.time.min())
        latest = (latest - latest[events.item].min()).clip(0)
    return latest / float(latest.max() or 1)


def interactions_of(timeline: Timeline, dataset: Dataset, components: Bools, device: torch.device) -> Interactions:
    def tensor(values: Ints | Floats) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float if values.dtype.kind == "f" else torch.long, device=device)

    items, ratings = len(dataset.item_ids), timeline.events.rating
    scale = TOP_RATING / (np.nanmax(ratings, initial=0) or 1)
    liked, low = timeline[timeline.liked], timeline.events[~timeline.liked & ~np.isnan(ratings)]
    disliked, rows = np.unique(low.owner * np.int64(items) + low.item, return_index=True)
    return Interactions(
        users=dataset.owners,
        items=items,
        ordered=dataset.order != "none",
        user=tensor(liked.events.owner),
        item=tensor(liked.events.item),
        step=tensor(liked.step),
        rating=tensor(liked.events.rating * scale),
        disliked=tensor(disliked),
        disliked_rating=tensor(low.rating[rows] * scale),
        freshness=tensor(freshness_of(timeline, dataset)),
        components=torch.as_tensor(components, device=device),
    )
