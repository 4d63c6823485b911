"""The items of a large catalogue that get lists of their own. Each of the others borrows a stand-in's."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from endcap.arrays import Floats, Ints
from endcap_training.data.dataset import Dataset
from endcap_training.item_sets.pairs import places, search

LEADERS = 3  # of each kind come first, so that few items need a stand-in of another kind
PROBES = 4


@dataclass(frozen=True)
class Head:
    items: Ints  # ascending
    rows: Ints  # [every item] its own place in `items`, or its stand-in's, or -1 if it has none

    @classmethod
    def of(cls, dataset: Dataset, kinds: Ints, looks: Floats, size: int, random: np.random.Generator) -> Self:
        """The `size` items with the most events and links. A stand-in is the most alike of an item's kind."""
        if len(kinds) <= size:
            return cls(np.arange(len(kinds)), np.arange(len(kinds)))
        mentions = np.concatenate([dataset.events.item, *map(np.ravel, dataset.related.values())])
        merit = np.bincount(mentions, minlength=len(kinds)) + 1 + random.random(len(kinds))
        leads = (places(kinds, merit) < LEADERS) & (np.bincount(kinds)[kinds] > LEADERS)
        items = np.sort(np.lexsort((merit, leads))[-size:])
        rows = np.full(len(kinds), -1)
        rows[items] = np.arange(size)
        if looks.size:
            others = np.flatnonzero(rows < 0)
            members = _by_kind(np.arange(size), kinds[items]) | {-1: np.arange(size)}
            for kind, some in _by_kind(others, np.where(np.isin(kinds, kinds[items]), kinds, -1)[others]).items():
                rows[some] = members[kind][search(looks[items[members[kind]]], looks[some], 1, PROBES)[1][:, 0]]
        return cls(items, rows)

    def within(self, dataset: Dataset) -> Dataset:
        """The events and links of the core's items, which are numbered anew. The attributes are left out."""
        if len(self.items) == len(self.rows):
            return dataset
        inside, rows = np.isin(np.arange(len(self.rows)), self.items), self.rows.astype(np.int32)
        events = dataset.events[inside[dataset.events.item]]
        return replace(
            dataset,
            events=replace(events, item=rows[events.item]),
            item_ids=[dataset.item_ids[item] for item in self.items],
            attributes={},
            related={relation: rows[links[inside[links].all(axis=1)]] for relation, links in dataset.related.items()},
        )


def _by_kind(values: Ints, kinds: Ints) -> dict[int, Ints]:
    order = np.argsort(kinds, kind="stable")
    distinct, starts = np.unique(kinds[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(values[order], starts[1:]), strict=True))
