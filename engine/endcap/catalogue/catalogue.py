"""The items as they are now: the release's, with every change since."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from endcap.arrays import Bools, Floats, Ints, mapped
from endcap.catalogue.columns import Column, open_column, type_of, write_column
from endcap.catalogue.content_vectors import ContentVectors
from endcap.catalogue.filters import parse_filter
from endcap.errors import InputError
from endcap.events.changes import ERASED, Change, Value
from endcap.manifest import AttributeType
from endcap.retrieval.masks import BatchMask, ItemMask
from endcap.vocabulary import Vocabulary

BUILT_IN = ("item_id", "available")
REMEMBERED = 64  # filters whose masks are kept


def outranks(change: Change, saved: Value, items_saved: float) -> bool:
    """A change wins over an older items file, and `available: false` over any."""
    return saved is None or change.time > items_saved or (change.field == "available" and not change.value)


def _remember(memory: dict[Any, Any], key: object, value: object) -> None:
    """Put the key last, and forget the one that was used longest ago."""
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > REMEMBERED:
        del memory[next(iter(memory))]


def _with_new(
    ids: Vocabulary, new: dict[str, int], new_ids: list[str]
) -> tuple[Callable[[str], int], Callable[[int], str]]:
    """Lookups that know the new items too. Methods would make a cycle, and keep a replaced release mapped."""
    released = len(ids)

    def find(item_id: str) -> int:
        item = ids.find(item_id)
        return item if item >= 0 else new.get(item_id, -1)

    def id_of(item: int) -> str:
        return ids.text(item) if item < released else new_ids[item - released]

    return find, id_of


class Catalogue:
    """Items are numbered: first the release's, then the new ones as this worker hears of them.

    No model knows a new item, so each has a stand-in: the most alike of the items that had events.
    """

    def __init__(self, folder: Path, attributes: Mapping[str, AttributeType], items_saved: float = 0) -> None:
        self._ids = Vocabulary(folder / "catalogue/0/texts")
        self.released = self.size = len(self._ids)
        # An id's number, or -1, and back. Until there is a new item they are the table's own, a call shorter.
        self.find: Callable[[str], int] = self._ids.find
        self.id_of: Callable[[int], str] = self._ids.text
        self._new_ids: list[str] = []
        self._new: dict[str, int] = {}
        self.columns = {
            name: open_column(kind, self.size, folder / f"catalogue/{number}")
            for number, (name, kind) in enumerate(attributes.items())
        }
        self._items_saved = items_saved
        self.content_vectors = ContentVectors(folder / "likeness") if (folder / "likeness").exists() else None
        self.counts: Ints = mapped(folder / "catalogue/counts.npy")  # of the people who liked each item in training
        self._proxy_items: Ints = np.zeros(0, np.int64)
        self._new_vectors: Floats = np.zeros(
            (0, self.content_vectors.index.vectors.shape[1] if self.content_vectors else 0), "f4"
        )
        self._available = np.array(~self.columns["available"].among(["false"]))
        self._masks: dict[str, Bools] = {}
        self._selections: dict[tuple[str, ...], ItemMask] = {}

    def column(self, name: str) -> Column:
        if name not in self.columns:
            close = get_close_matches(name, self.columns, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(islice(self.columns, 30))}."
            raise InputError(f"No item has an attribute {name!r}. {hint}")
        return self.columns[name]

    def attributes(self, item: int) -> dict[str, Value]:
        values = ((name, column.get(item)) for name, column in self.columns.items() if name not in BUILT_IN)
        return {name: value for name, value in values if value is not None}

    def is_available(self, item: int) -> bool:
        return bool(self._available[item])

    def as_released(self, items: Ints) -> Ints:
        """The items, with each new one's stand-in in its place, or -1 if it has none."""
        if self.size == self.released:
            return items
        return np.where(items < self.released, items, self._proxy_items.take(items - self.released, mode="clip"))

    def vectors(self, items: Ints) -> Floats:
        """[..., width] unit vectors of the items' attributes; the width is 0 without a likeness."""
        if self.content_vectors and self.size == self.released:
            return self.content_vectors.index.vectors.take(items, axis=0)
        vectors = np.zeros((*items.shape, self._new_vectors.shape[1]), np.float32)
        if self.content_vectors:
            old = items < self.released
            vectors[old] = self.content_vectors.index.vectors[items[old]]
            vectors[~old] = self._new_vectors[items[~old] - self.released]
        return vectors

    def matching(self, filter: str) -> Bools:
        mask = self._masks.get(filter)
        if mask is None:
            mask = parse_filter(filter).matches(self.column)
        _remember(self._masks, filter, mask)
        return mask

    def select(self, filters: tuple[str, ...] = ()) -> ItemMask:
        """The available items that pass all the filters."""
        selection = self._selections.get(filters)
        if selection is None:
            mask = self._available
            for filter in filters:
                mask = mask & self.matching(filter)
            selection = ItemMask(mask, self.released)
        _remember(self._selections, filters, selection)
        return selection

    def apply(self, changes: Iterable[Change]) -> None:
        by_item: dict[str, list[Change]] = defaultdict(list)
        for change in changes:
            if change.field != ERASED:
                by_item[change.subject].append(change)
        self._add([item_id for item_id in by_item if self.find(item_id) < 0])
        touched, described = set(), set()
        for item_id, item_changes in by_item.items():
            item = self.find(item_id)
            for change in item_changes:
                if self._set(item, change):
                    touched.add(change.field)
                    if item >= self.released and change.field != "available":
                        described.add(item)
        if described:
            self._find_proxy_items(np.array(sorted(described)))
        self._masks = {text: mask for text, mask in self._masks.items() if not parse_filter(text).attributes & touched}
        if by_item:
            self._selections.clear()

    def _set(self, item: int, change: Change) -> bool:
        if change.field not in self.columns:
            if change.value is None:
                return False
            self.columns[change.field] = open_column(type_of(change.value), self.size)
        column = self.columns[change.field]
        if item < self.released and not outranks(change, column.get(item), self._items_saved):
            return False
        column.set(item, change.value)
        if change.field == "available":
            self._available[item] = change.value
        return True

    def _add(self, item_ids: list[str]) -> None:
        if not item_ids:
            return
        size = self.size + len(item_ids)
        self.find, self.id_of = _with_new(self._ids, self._new, self._new_ids)
        for column in self.columns.values():
            column.grow(size)
        for item, item_id in enumerate(item_ids, self.size):
            self._new[item_id] = item
            self.columns["item_id"].set(item, item_id)
            self.columns["available"].set(item, True)
        self._new_ids += item_ids
        self._available = np.pad(self._available, (0, len(item_ids)), constant_values=True)
        self._proxy_items = np.pad(self._proxy_items, (0, len(item_ids)), constant_values=-1)
        self._new_vectors = np.pad(self._new_vectors, ((0, len(item_ids)), (0, 0)))
        self._masks.clear()
        self.size = size  # last, since a search reads it in another thread

    def _find_proxy_items(self, items: Ints) -> None:
        if not self.content_vectors:
            return
        nothing = np.zeros(0, np.int64)
        trained = BatchMask(ItemMask((self.counts > 0) | ~self.counts.any(), self.released), nothing, nothing)
        for some in np.array_split(items, 1 + len(items) // 256):
            vectors = self.content_vectors.embed(list(map(self.attributes, some.tolist())))
            nearest, similarity = self.content_vectors.index.top_k(vectors, 1, trained)
            self._new_vectors[some - self.released] = vectors
            self._proxy_items[some - self.released] = np.where(similarity[:, 0] > 0, nearest[:, 0], -1)


def write_catalogue(
    folder: Path, item_ids: Sequence[str], attributes: Mapping[str, Sequence[Value]], counts: Ints
) -> dict[str, AttributeType]:
    """Write the sorted ids and their attributes into a release, and return each attribute's type."""
    available = [value is not False for value in attributes.get("available", [None] * len(item_ids))]
    columns: dict[str, Sequence[Value]] = {"item_id": item_ids, **attributes, "available": available}
    types = {name: write_column(folder / f"catalogue/{n}", values) for n, (name, values) in enumerate(columns.items())}
    np.save(folder / "catalogue/counts.npy", counts)
    ContentVectors.write(folder / "likeness", attributes, len(item_ids))
    return types
