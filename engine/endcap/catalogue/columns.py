"""One attribute of every item: memory-mapped from the release, with the live changes on top."""

import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from endcap.arrays import Bools, Floats, Ints, mapped, offsets_of
from endcap.events.changes import Value
from endcap.manifest import AttributeType
from endcap.vocabulary import Vocabulary

ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
TRUTH = {"true": 1.0, "false": 0.0}


def type_of(value: Value) -> AttributeType:
    if isinstance(value, bool):
        return "flag"
    return "list" if isinstance(value, list) else "text" if isinstance(value, str) else "number"


def as_number(value: Value) -> float:
    """NaN for whatever isn't a number or a flag."""
    if isinstance(value, str):
        value = TRUTH.get(value.lower(), value)
    with suppress(ValueError):
        if value is not None and not isinstance(value, list) and np.isfinite(number := float(value)):
            return number
    return np.nan


def as_texts(value: Value) -> list[str]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value if isinstance(value, str) else str(value).lower().removesuffix(".0")]


def as_type(value: Value, dtype: AttributeType) -> Value:
    """The value as a column of this type would hold it; None if it can't."""
    if dtype in ("text", "list"):
        return (as_texts(value) if dtype == "list" else ", ".join(as_texts(value))) or None
    number = as_number(value)
    return None if np.isnan(number) else bool(number) if dtype == "flag" else number


def column_type(values: Iterable[Value]) -> AttributeType:
    return type_of(next((value for value in values if value is not None), ""))


class NumberColumn:
    def __init__(self, dtype: AttributeType, numbers: Floats) -> None:
        self.dtype, self.numbers = dtype, numbers

    def grow(self, size: int) -> None:
        self.numbers = np.pad(self.numbers, (0, size - len(self.numbers)), constant_values=np.nan)

    def get(self, item: int) -> Value:
        number: float = self.numbers.item(item)
        if number != number:
            return None
        return (
            bool(number)
            if self.dtype == "flag"
            else int(number)
            if number.is_integer() and abs(number) < 2**53
            else number
        )

    def set(self, item: int, value: Value) -> None:
        if not self.numbers.flags.writeable:
            self.numbers = self.numbers.copy()
        self.numbers[item] = as_number(value)

    def present(self) -> Bools:
        return ~np.isnan(self.numbers)

    def among(self, literals: Sequence[str]) -> Bools:
        return np.isin(self.numbers, [as_number(literal) for literal in literals])

    def compare(self, ordering: str, literal: str) -> Bools:
        matches: Bools = ORDERINGS[ordering](self.numbers, as_number(literal))
        return matches


class TextColumn:
    """Any number of texts an item. An item matches when one of them does."""

    def __init__(self, dtype: AttributeType, size: int, folder: Path | None = None) -> None:
        self.dtype, self.size = dtype, size
        self._texts = folder and Vocabulary(folder / "texts")
        self._codes = mapped(folder / "codes.npy") if folder else np.zeros(0, np.int32)
        self._offsets = mapped(folder / "offsets.npy") if folder else np.zeros(1, np.int64)
        self._changed: dict[int, list[str]] = {}
        self._holders: dict[str, set[int]] = {}  # of the changed items

    def grow(self, size: int) -> None:
        self.size = size

    def get(self, item: int) -> Value:
        texts = self._changed.get(item)
        if texts is None and self._texts and item < len(self._offsets) - 1:
            codes = self._codes.data[self._offsets.item(item) : self._offsets.item(item + 1)]
            texts = list(map(self._texts.text, codes))
        return None if not texts else texts[0] if self.dtype == "text" and len(texts) == 1 else texts

    def set(self, item: int, value: Value) -> None:
        for text in set(self._changed.get(item, ())):
            self._holders[text].remove(item)
            if not self._holders[text]:
                del self._holders[text]
        self._changed[item] = as_texts(value)
        for text in self._changed[item]:
            self._holders.setdefault(text, set()).add(item)

    def present(self) -> Bools:
        return self.compare(">=", "")

    def among(self, literals: Sequence[str]) -> Bools:
        codes = list(map(self._texts.find, literals)) if self._texts else []
        return self._items(np.isin(self._codes, codes), [text for text in literals if text in self._holders])

    def compare(self, ordering: str, literal: str) -> Bools:
        holds = ORDERINGS[ordering]
        # Codes are in the order of their texts, and a text that isn't there falls between two codes.
        code = self._texts.count_below(literal) - (self._texts.find(literal) < 0) / 2 if self._texts else 0
        return self._items(holds(self._codes, code), [text for text in self._holders if holds(text, literal)])

    def released_with(self, test: Callable[[Vocabulary], Bools]) -> Ints:
        """The items that had a text in the release that passes. `test` judges all the texts at once."""
        return self._released(test(self._texts)[self._codes]) if self._texts else np.zeros(0, np.int64)

    def _released(self, matching_codes: Bools) -> Ints:
        return np.searchsorted(self._offsets, np.flatnonzero(matching_codes), "right") - 1

    def _items(self, matching_codes: Bools, changed_texts: list[str]) -> Bools:
        matches = np.zeros(self.size, bool)
        matches[self._released(matching_codes)] = True
        matches[list(self._changed)] = False
        matches[[item for text in changed_texts for item in self._holders[text]]] = True
        return matches


Column = NumberColumn | TextColumn


def open_column(dtype: AttributeType, size: int, folder: Path | None = None) -> Column:
    """Without a folder, the column is empty."""
    if dtype in ("text", "list"):
        return TextColumn(dtype, size, folder)
    return NumberColumn(dtype, mapped(folder / "numbers.npy") if folder else np.full(size, np.nan))


def write_column(folder: Path, values: Sequence[Value]) -> AttributeType:
    dtype = column_type(values)
    folder.mkdir(parents=True)
    if dtype in ("number", "flag"):
        np.save(folder / "numbers.npy", np.array(values, np.float64))
        return dtype
    # No list is kept for an item: a million of them keep the garbage collector busy for longer than this takes.
    texts = [text for value in values for text in as_texts(value)]
    codes = {text: code for code, text in enumerate(sorted(dict.fromkeys(texts)))}
    Vocabulary.write(folder / "texts", list(codes))
    np.save(folder / "codes.npy", np.array([codes[text] for text in texts], np.int32))
    np.save(folder / "offsets.npy", offsets_of([len(as_texts(value)) for value in values]))
    return dtype
