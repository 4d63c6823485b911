"""Attribute values as a shopper compares them. Training and serving read them with the same code."""

import hashlib
import math
import re
import struct
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from endcap.arrays import Bools, Floats, Ints
from endcap.catalogue.columns import as_texts
from endcap.events.changes import Value

# `key` is equal for equal values, and 0 for a missing one. `parts` has a bit set for each member of a list.
# `unit` is 0 unless the value is a quantity.
READING = np.dtype([("key", "<u8"), ("parts", "<u8"), ("unit", "<u8"), ("amount", "<f8")])
Readings = NDArray[np.void]
_pack = struct.Struct("<QQQd").pack

LONGEST = 48  # bytes of a value that the character network reads
PLACEHOLDERS = {"", "-", "?", "n/a", "null", "unknown", "unspecified", "(no genres listed)"}

# Labels write "oz" for both weight and volume, so both are counted in ounces.
_UNITS: dict[str, dict[str, float]] = {
    "oz": {
        "oz ounce floz fluidounce z": 1,
        "lb pound pt pint": 16,
        "qt quart": 32,
        "ga gal gallon": 128,
        "mg": 1e-3 / 28.3495,
        "g gm gr gram": 1 / 28.3495,
        "kg kilo kilogram": 1e3 / 28.3495,
        "ml": 1 / 29.5735,
        "cl": 10 / 29.5735,
        "l lt ltr liter litre": 1e3 / 29.5735,
    },
    "cm": {"mm": 0.1, "cm": 1, "m meter metre": 100, "in inch inche": 2.54, "ft foot feet": 30.48, "yd yard": 91.44},
    "gb": {"mb": 1e-3, "gb": 1, "tb": 1e3},
    "count": {"ct cnt count pk pack pc piece ea each": 1, "dz doz dozen": 12},
    "load": {"ld load use": 1},
    "roll": {"rl roll": 1},
}
UNITS = {
    name: (unit, size) for unit, sizes in _UNITS.items() for names, size in sizes.items() for name in names.split()
}
QUANTITY = re.compile(
    r"(?:(?P<whole>\d{1,9}) (?=\d/))?(?:(?P<over>[1357])/(?P<under>[2348])(?!\d|[.,]\d)"
    r"|(?P<number>-?(?:\d{1,3}(?:,\d{3})+|\d{0,12}[.,]?\d{1,12})))"
    r"[ -]?(?P<unit>(?:[^\W\d_]|[ .%]){0,20})"
)


class Attribute(NamedTuple):
    name: str
    label: str
    spread: float = 0  # how much its amounts usually differ; 0 if its values are names, even those that are numbers
    shown: bool = True  # whether it may have a group; a kind that is left out still keeps strangers away


class Contrast(NamedTuple):
    """How candidates' values stand to their pivot's, in the candidates' shape."""

    keys: Ints  # the candidates'
    present: Bools  # the candidate has a value
    differs: Bools  # both have one, and they are known to differ: 32 loads and 50 oz are not
    overlap: Floats  # 1 for equal values, and the share of common members for lists
    gap: Floats  # from -1, a far smaller amount, to 1

    def features(self) -> Floats:
        return np.stack((self.differs, self.overlap, self.gap, np.abs(self.gap)), axis=-1, dtype=np.float32)


def contrast(pivots: Readings, candidates: Readings, spreads: Floats) -> Contrast:
    """The readings are [..., attributes], and broadcast."""
    present = candidates["key"] != 0
    comparable = present & (pivots["key"] != 0) & ((pivots["unit"] == candidates["unit"]) | (pivots["unit"] == 0))
    differs = comparable & (pivots["key"] != candidates["key"])
    ours, theirs = pivots["parts"], candidates["parts"]
    overlap = np.bitwise_count(ours & theirs) / np.maximum(np.bitwise_count(ours | theirs), 1)
    overlap[differs & (overlap == 1)] = 0  # two values that drew the same bit
    gap = np.tanh((candidates["amount"] - pivots["amount"]) / np.maximum(spreads, 1e-9))
    return Contrast(candidates["key"], present, differs, overlap * comparable, gap * (differs & (pivots["unit"] != 0)))


def read(value: Value, measured: bool) -> tuple[bytes, str]:
    """A packed `READING`, whose amount is on a logarithmic scale, and the spelling that the network sees."""
    parts = sorted({_plain(text) for text in as_texts(value)} - PLACEHOLDERS)
    if not parts:
        return _pack(0, 0, 0, 0), ""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    quantity = (float(parts[0]), "") if is_number else _quantity(parts[0]) if len(parts) == 1 else None
    if measured and quantity:
        amount, unit = quantity
        key = _digest(f"{amount:.{4 if unit else 12}g} {unit}")
        return _pack(key, 1 << key % 64, _digest(unit), math.asinh(10 * amount)), f"{amount:.2g} {unit}"
    spelling = "|".join(parts)
    return _pack(_digest(spelling), sum({1 << _digest(part) % 64 for part in parts}), 0, 0), spelling


def characters(spellings: Sequence[str]) -> Ints:
    """[n, length] UTF-8 bytes plus 1, padded with 0."""
    encoded = [spelling.encode()[:LONGEST] for spelling in spellings]
    table = np.zeros((len(encoded), max(1, *map(len, encoded))), np.int64)
    for row, letters in zip(table, encoded, strict=True):
        row[: len(letters)] = np.frombuffer(letters, np.uint8).astype(np.int64) + 1
    return table


def words_of(name: str) -> list[str]:
    """`packageSize` and `PACKAGE_SIZE` are both package, size."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [name]


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) or 1


def _quantity(text: str) -> tuple[float, str] | None:
    """`1 1/2 lbs` is 24 oz. A unit that isn't listed compares with itself alone."""
    text = re.sub(r"^[a-z]{1,2}\.? (?=\d+ ?[a-z])", "", re.sub(r"^half\b", "1/2", text))  # as in "ca. 5 kg"
    if not (match := QUANTITY.fullmatch(text)):
        return None
    if match["over"]:
        amount = int(match["whole"] or 0) + int(match["over"]) / int(match["under"])
    else:
        thousands = re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+", match["number"])
        amount = float(match["number"].replace(",", "" if thousands else "."))
    words = match["unit"].replace(".", " ").split()
    names = ["".join(words[:count]).removesuffix("s") for count in (2, 1)]  # "fl oz", or "oz" of "oz can"
    unit, size = next((UNITS[name] for name in names if name in UNITS), ("".join(words).removesuffix("s"), 1))
    return amount * size, unit
