"""The head of a large catalogue: the items that get lists of their own. A tail item borrows its proxy's.

Unlike the neural models' head, this one covers every product type, and finds proxies by content. A list of substitutes
is only of use to an item of the same type, and many items have no events at all.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from endcap.arrays import Ints
from endcap.catalogue.catalogue import Catalogue
from endcap_training.data.dataset import Dataset
from endcap_training.item_sets.nearest import search
from endcap_training.item_sets.pairs import ranks_within

MIN_ITEMS_PER_TYPE = 3  # these come first, so that few items need a proxy of another product type
PROBES = 4
ANY_TYPE = -1


@dataclass(frozen=True)
class HeadItems:
    items: Ints  # ascending
    rows: Ints  # [every item] its own index in `items`, or its proxy's, or -1 if it has none

    @classmethod
    def select(
        cls, dataset: Dataset, product_types: Ints, catalogue: Catalogue, max_items: int, random: np.random.Generator
    ) -> Self:
        """The items with the most events and links. A proxy is the most similar head item of the same product type."""
        size = len(product_types)
        if size <= max_items:
            return cls(np.arange(size), np.arange(size))
        mentions = np.concatenate([dataset.events.item, *map(np.ravel, dataset.related.values())])
        popularity = np.bincount(mentions, minlength=size) + 1 + random.random(size)
        type_sizes = np.bincount(product_types)[product_types]
        leads_type = (ranks_within(product_types, popularity) < MIN_ITEMS_PER_TYPE) & (type_sizes > MIN_ITEMS_PER_TYPE)
        items = np.sort(np.lexsort((popularity, leads_type))[-max_items:])
        rows = np.full(size, -1)
        rows[items] = np.arange(max_items)
        if not catalogue.content_vectors:
            return cls(items, rows)

        content_vectors = catalogue.content_vectors.index.vectors
        head_rows = _group_by_type(np.arange(max_items), product_types[items])
        head_rows[ANY_TYPE] = np.arange(max_items)
        tail = np.flatnonzero(rows < 0)
        tail_types = np.where(np.isin(product_types[tail], product_types[items]), product_types[tail], ANY_TYPE)
        for product_type, tail_items in _group_by_type(tail, tail_types).items():
            candidates = head_rows[product_type]
            _, nearest = search(content_vectors[items[candidates]], content_vectors[tail_items], 1, PROBES)
            rows[tail_items] = candidates[nearest[:, 0]]
        return cls(items, rows)

    def restrict(self, dataset: Dataset) -> Dataset:
        """The events and links of the head's items, which are renumbered. The attributes are left out."""
        if len(self.items) == len(self.rows):
            return dataset
        is_head = np.isin(np.arange(len(self.rows)), self.items)
        rows = self.rows.astype(np.int32)
        events = dataset.events[is_head[dataset.events.item]]
        return replace(
            dataset,
            events=replace(events, item=rows[events.item]).spilled(),
            item_ids=[dataset.item_ids[item] for item in self.items],
            attributes={},
            related={relation: rows[links[is_head[links].all(axis=1)]] for relation, links in dataset.related.items()},
        )


def _group_by_type(values: Ints, product_types: Ints) -> dict[int, Ints]:
    order = np.argsort(product_types, kind="stable")
    distinct, starts = np.unique(product_types[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(values[order], starts[1:]), strict=True))
