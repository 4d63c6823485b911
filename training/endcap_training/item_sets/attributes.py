"""Which attributes are worth comparing on, how each is read, and which names an item's kind."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from endcap.arrays import Floats, Ints
from endcap.catalogue.content_vectors import PROSE
from endcap.errors import InputError
from endcap.events.changes import Value
from endcap.item_sets.values import READING, Attribute, Contrast, Readings, contrast, read, words_of
from endcap_models.ex3.config import EX3Config

MAX_ATTRIBUTES = 24  # the fullest; each adds to the cost of every request
NEVER = {"item_id", "available", "group_id", "title", "name", "product_name", "item_name"}
# By the last word of an attribute's name.
IDENTIFIERS = {"title", "description", "image", "url", "link", "sku", "upc", "ean", "gtin", "isbn", "asin", "barcode"}
NAMES = {"id", "code", "no", "number", "maker", "manufacturer", "brand", "vendor", "supplier", "seller", "model", "zip"}
# By the whole name: product_type and category_2 are kinds, and roast_type isn't.
KIND = re.compile(
    r"((product|item|sub|main) ?)*"
    r"(type?|tipo|kind|class|line|family|commodity|[ck]at[eé]gor\w+|genres?|aisle|section|department)"
    r"( ?(id|code|name|l?\d))*"
)


@dataclass(frozen=True)
class Table:
    """Every item's values, as the engine will read them."""

    attributes: list[Attribute]
    readings: Readings  # [items, attributes]
    spellings: list[str]  # distinct
    spelt: Ints  # [items, attributes] indexes `spellings`
    kinds: list[int]  # the attributes that say what an item is, narrowest first

    def of(self, items: Ints) -> "Table":
        return replace(self, readings=self.readings[items], spelt=self.spelt[items])

    def contrast(self, pivots: Ints, items: Ints, columns: Sequence[int] | slice = slice(None)) -> Contrast:
        readings, spreads = self.readings[:, columns], np.array([each.spread for each in self.attributes])[columns]
        return contrast(readings.take(pivots, axis=0), readings.take(items, axis=0), spreads)

    def kinship(self, pivots: Ints, items: Ints, level: int = 0) -> Floats:
        """How far each pair is of one kind, from 0 to 1. It is 0 where no attribute says."""
        overlap: Floats = self.contrast(pivots, items, self.kinds[level : level + 1]).overlap.sum(axis=1)
        return overlap

    def kind_numbers(self) -> Ints:
        """[items]; an item of no known kind has a number to itself."""
        keys = self.readings["key"][:, self.kinds[:1]].sum(axis=1, dtype=np.uint64)
        return np.unique_inverse(np.where(keys > 0, keys, np.arange(len(keys), dtype=np.uint64))).inverse_indices


def table_of(columns: Mapping[str, Sequence[Value]], size: int, config: EX3Config) -> Table:
    for name in (*config.labels, *config.leave_out, *(config.kinds or ())):
        if name not in columns:
            hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, columns, 1))
            raise InputError(f"[model.ex3] names the attribute {name!r}, which no item has.{hint}")
    kinds = config.kinds if config.kinds is not None else [name for name in columns if _is_kind(name, columns[name])]
    found = {}
    for name, values in columns.items():
        is_wanted = name in kinds or name in config.labels
        if is_wanted or (name.lower() not in NEVER and words_of(name)[-1] not in IDENTIFIERS):
            readings, spellings = _read(values, name not in kinds and words_of(name)[-1] not in NAMES)
            if _tells_apart(readings, spellings, is_wanted) and (name in kinds or name not in config.leave_out):
                found[name] = readings, spellings
    fullest = sorted(found, key=lambda name: (name not in kinds, -np.count_nonzero(found[name][0]["key"])))
    names = [name for name in found if name in fullest[:MAX_ATTRIBUTES]]
    kinds = [name for name in kinds if name in names]
    if config.kinds is None:
        kinds.sort(key=lambda name: -len(np.unique(found[name][0]["key"])))

    table, spelt = np.zeros((size, len(names)), READING), np.zeros((size, len(names)), np.int32)
    numbers = {"": 0}
    attributes = []
    for column, name in enumerate(names):
        table[:, column], spellings = found[name]
        spelt[:, column] = [numbers.setdefault(spelling, len(numbers)) for spelling in spellings]
        amounts = table["amount"][table["unit"][:, column] != 0, column]
        spread = max(float(amounts.std()), 1e-6) if len(amounts) else 0
        label = config.labels.get(name) or " ".join(words_of(name)).removesuffix(" id")
        attributes.append(Attribute(name, label, spread, name not in config.leave_out))
    return Table(attributes, table, list(numbers), spelt, [names.index(name) for name in kinds[:2]])


def _is_kind(name: str, values: Sequence[Value]) -> bool:
    """Whatever its name, not if most items would be the only one of theirs."""
    return bool(KIND.fullmatch(" ".join(words_of(name)))) and len(set(map(str, values))) <= len(values) / 2


def _read(values: Sequence[Value], may_be_measured: bool) -> tuple[Readings, list[str]]:
    """As amounts if most of the values are, and otherwise as names."""
    distinct = {str(value): value for value in values}
    known = {text: read(value, may_be_measured) for text, value in distinct.items()}
    column = [known[str(value)] for value in values]
    readings = np.frombuffer(b"".join(reading for reading, _ in column), READING)
    if 0 < 2 * np.count_nonzero(readings["unit"]) < np.count_nonzero(readings["key"]):
        return _read(values, False)
    return readings, [spelling for _, spelling in column]


def _tells_apart(readings: Readings, spellings: Sequence[str], is_wanted: bool) -> bool:
    """Not if all items agree. Nor if it is prose, or a name that hardly two items share, which makes it an id."""
    keys = readings["key"][readings["key"] != 0]
    distinct = len(np.unique(keys))
    if distinct < 2 or is_wanted or readings["unit"].any():
        return distinct >= 2
    longest = [max(map(len, spelling.split("|"))) for spelling in spellings if spelling]
    return bool(np.median(longest) <= PROSE) and (distinct <= 0.9 * len(keys) or len(keys) < 10)
