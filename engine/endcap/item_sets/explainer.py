"""From a pivot's ranked candidates to the groups of `/explain`, on the attribute values that hold now."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from endcap.arrays import Floats, Ints, mapped
from endcap.catalogue import Catalogue
from endcap.item_sets.grouping import Scheme, grouped
from endcap.item_sets.values import READING, Attribute, Contrast, characters, contrast, read
from endcap.query import Layout, Pick, Query
from endcap.sources.base import open_graph

SCHEME = "scheme.json"
CACHED = 1 << 15

Entry = dict[str, Any]


def _reader(graph: Path) -> Callable[[Any, bool], bytes]:
    """A value's reading, followed by its code from the character network. Lists come as tuples."""
    network = open_graph(graph)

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
        attributes, *kinds = orjson.loads((folder / SCHEME).read_bytes())
        self._scheme = Scheme([Attribute(*attribute) for attribute in attributes], *kinds)
        self._catalogue = catalogue
        self._columns = [catalogue.column(attribute.name) for attribute in self._scheme.attributes]
        self._spreads = np.array([attribute.spread for attribute in self._scheme.attributes])
        if attributes:
            self._vectors: Floats = mapped(folder / "vectors.npy")  # the last is for a new item with no stand-in
            self._read, self._network = _reader(folder / "values.onnx"), open_graph(folder / "expect.onnx")
            width = (len(self._read(None, False)) - READING.itemsize) // 4
            self._record = np.dtype([("reading", READING), ("code", "<f4", width)])

    def groups(self, query: Query, picks: list[Pick], entries: list[Entry]) -> list[Entry]:
        """`entries` describe the picks as any list does."""
        if not picks:
            return []
        items = [self._catalogue.find(query.item_ids[0]), *(item for item, _, _ in picks)]
        values = [list(map(column.get, items)) for column in self._columns]
        relevance = np.array([score for _, score, _ in picks])
        layout = query.rules.layout or Layout()
        groups = grouped(self._scheme, layout, relevance, *self._expected(np.array(items), values))
        return [
            {
                "attribute": None if column is None else self._scheme.attributes[column].name,
                "headline": headline,
                "importance": round(importance, 4),
                "pivot_value": None if column is None else values[column][0],
                "items": [
                    entries[place] | {"value": None if column is None else values[column][place + 1]}
                    for place in members
                ],
            }
            for column, headline, importance, members in groups
        ]

    def _expected(self, items: Ints, values: list[list[Any]]) -> tuple[Contrast, Floats, Floats]:
        """For the items after the first: how they stand to it, and Expect's chance and attention."""
        if not values:
            nothing = np.zeros((len(items), 0), READING)
            differences = contrast(nothing[0], nothing[1:], self._spreads)
            return differences, np.ones(len(items) - 1), differences.gap
        packed = [
            self._read(tuple(value) if type(value) is list else value, spread > 0)
            for column, (_, _, spread, _) in zip(values, self._scheme.attributes, strict=True)
            for value in column
        ]
        records = np.frombuffer(b"".join(packed), self._record).reshape(len(values), -1).T
        differences = contrast(records["reading"][0], records["reading"][1:], self._spreads)
        vectors, codes = self._vectors[self._catalogue.as_released(items)], np.ascontiguousarray(records["code"])
        inputs = {"vectors": vectors, "codes": codes, "features": differences.features()}
        chance, attention = self._network.run(None, inputs | {"present": differences.present})
        return differences, chance, attention
