"""From a pivot's ranked candidates to the groups of `/explain`, on the attribute values that hold now."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from endcap.arrays import Floats, mapped
from endcap.catalogue.catalogue import Catalogue
from endcap.events.changes import Value
from endcap.item_sets.grouping import Scheme, grouped
from endcap.item_sets.values import READING, Attribute, Contrast, characters, contrast, read
from endcap.onnx_runtime import load_onnx
from endcap.pipeline.request import Layout, Query, ScoredItem
from endcap.retrieval.masks import ItemMask

SCHEME = "scheme.json"
CACHED = 1 << 14

Entry = dict[str, Any]
Profile = tuple[list[Value], list[bytes]]  # an item's values, and each as `_reader` packs it


def _reader(graph: Path) -> Callable[[Any, bool], bytes]:
    """A value's reading, followed by its code from the character network. Lists come as tuples."""
    network = load_onnx(graph)

    @lru_cache(CACHED)
    def code(spelling: str) -> bytes:
        return bytes(network.run(None, {"characters": characters([spelling])})[0].data)

    @lru_cache(CACHED, typed=True)
    def packed(value: Any, measured: bool) -> bytes:
        reading, spelling = read(list(value) if isinstance(value, tuple) else value, measured)
        return reading + code(spelling)

    return packed


class Explainer:
    def __init__(self, folder: Path, catalogue: Catalogue) -> None:
        scheme = orjson.loads((folder / SCHEME).read_bytes())
        attributes = [Attribute(*attribute) for attribute in scheme.pop("attributes")]
        self._scheme, self._catalogue = Scheme(attributes, **scheme), catalogue
        self._columns = [catalogue.column(attribute.name) for attribute in attributes]
        self._spreads = np.array([attribute.spread for attribute in attributes])
        # Reading the columns is a quarter of a request's cost, so items are remembered until the catalogue changes.
        self._profiles: dict[int, Profile] = {}
        self._as_of: ItemMask | None = None
        if attributes:
            self._vectors: Floats = mapped(folder / "vectors.npy")  # the last is for a new item with no stand-in
            self._read, self._network = _reader(folder / "values.onnx"), load_onnx(folder / "expect.onnx")
            width = (len(self._read(None, False)) - READING.itemsize) // 4
            self._record = np.dtype([("reading", READING), ("code", "<f4", width)])

    def groups(self, query: Query, picks: list[ScoredItem], entries: list[Entry]) -> list[Entry]:
        """`entries` describe the picks as any list does."""
        if not picks:
            return []
        # Every change to the catalogue makes a new selection.
        if (now := self._catalogue.select()) is not self._as_of or len(self._profiles) > CACHED:
            self._as_of, self._profiles = now, {}
        items = [self._catalogue.find(query.item_ids[0]), *(item for item, _, _ in picks)]
        values, packed = zip(*(self._profiles.get(item) or self._profile(item) for item in items), strict=True)
        relevance = np.array([score for _, score, _ in picks])
        # Boosted scores only give the order, and say nothing of who is too weak to show.
        scheme = self._scheme._replace(weakest=0) if query.options.boosts else self._scheme
        groups = grouped(scheme, query.options.layout or Layout(), relevance, *self._expected(items, packed))
        return [
            {
                "attribute": None if column is None else scheme.attributes[column].name,
                "headline": headline,
                "importance": round(importance, 4),
                "pivot_value": None if column is None else values[0][column],
                "items": [
                    entries[place] | {"value": None if column is None else values[place + 1][column]}
                    for place in members
                ],
            }
            for column, headline, importance, members in groups
        ]

    def _profile(self, item: int) -> Profile:
        values = [column.get(item) for column in self._columns]
        packed = [
            self._read(tuple(value) if isinstance(value, list) else value, attribute.spread > 0)
            for value, attribute in zip(values, self._scheme.attributes, strict=True)
        ]
        self._profiles[item] = values, packed
        return values, packed

    def _expected(self, items: list[int], packed: Iterable[list[bytes]]) -> tuple[Contrast, Floats, Floats]:
        """For the items after the first: how they stand to it, and Expect's chance and attention."""
        if not self._columns:
            nothing = np.zeros((len(items), 0), READING)
            differences = contrast(nothing[0], nothing[1:], self._spreads)
            return differences, np.ones(len(items) - 1), differences.gap
        records = np.frombuffer(b"".join(chain.from_iterable(packed)), self._record).reshape(len(items), -1)
        differences = contrast(records["reading"][0], records["reading"][1:], self._spreads)
        inputs = {
            "vectors": self._vectors[self._catalogue.as_released(np.array(items))],
            "codes": np.ascontiguousarray(records["code"]),
            "features": differences.features(),
            "present": differences.present,
        }
        chance, attention = self._network.run(None, inputs)
        return differences, chance, attention
