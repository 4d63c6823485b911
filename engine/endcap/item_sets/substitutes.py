"""What would replace an item of a cart, and so must not be offered with it."""

from pathlib import Path

import numpy as np

from endcap.arrays import Ints, mapped, offsets_of, pair_key, spans, split_pair
from endcap.histories import Histories
from endcap.sources.precomputed import ItemLists


class Substitutes:
    """An item's known substitutes and the others of its product type, less any that its own complements include.

    Its files lie beside the lists of complements, in `together`'s folder.
    """

    def __init__(self, folder: Path) -> None:
        self._rows, self._complements, _ = ItemLists.load(folder)
        self._known: Ints = mapped(folder / "substitutes.npy")
        self._product_types: Ints = mapped(folder / "kinds.npy")
        self._items_by_type: Ints = mapped(folder / "members.npy")
        self._type_offsets: Ints = mapped(folder / "offsets.npy")

    @staticmethod
    def write(folder: Path, known: Ints, product_types: Ints) -> None:
        """`known` has a row for each list of complements, padded with -1. `product_types` numbers each item's."""
        np.save(folder / "substitutes.npy", known)
        np.save(folder / "kinds.npy", product_types)
        np.save(folder / "members.npy", np.argsort(product_types, kind="stable"))
        np.save(folder / "offsets.npy", offsets_of(np.bincount(product_types)))

    def find(self, carts: Histories) -> tuple[Ints, Ints]:
        """Pairs of a query and an item."""
        queries, items, _ = carts.positive
        known = pair_key(queries[:, None], self._known[self._rows[items]])
        pairs = np.append(known[known >= 0], self._same_type(queries, items))
        catalogue = carts.catalogue
        if catalogue.size > catalogue.release_size:  # a new item is a substitute wherever its proxy is
            new_items = np.arange(catalogue.release_size, catalogue.size)
            every_query = np.arange(len(carts))[:, None]
            is_substitute = np.isin(pair_key(every_query, catalogue.as_released(new_items)), pairs)
            pairs = np.append(pairs, pair_key(every_query, new_items)[is_substitute])
        return split_pair(pairs)

    def _same_type(self, queries: Ints, items: Ints) -> Ints:
        """The keys of each query paired with the items of its product types."""
        product_types = self._product_types[items]
        type_queries, distinct_types = split_pair(np.unique(pair_key(queries, product_types)))
        span, members = spans(self._type_offsets[distinct_types], self._type_offsets[distinct_types + 1])
        pairs = pair_key(type_queries[span], self._items_by_type[members])
        complements = self._complements[self._rows[items]]
        spared = pair_key(queries[:, None], complements)[self._product_types[complements] == product_types[:, None]]
        return pairs[~np.isin(pairs, spared, kind="sort")]
