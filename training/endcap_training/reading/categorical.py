"""A column as its distinct values, so that each is interpreted once however many rows hold it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from endcap.arrays import Bools, Ints
from endcap_training.reading.sorting import is_constant


@dataclass(frozen=True)
class Categorical:
    codes: Ints  # for each row, its index in `values`, or -1 when it is empty
    values: list[Any]  # sorted

    @property
    def filled(self) -> Bools:
        return self.codes >= 0

    def per_row(self, meanings: Sequence[Any] | NDArray[Any], empty: Any, dtype: DTypeLike) -> NDArray[Any]:
        """For each row, the meaning of its value."""
        if not self.values:
            return np.full(len(self.codes), empty, dtype)
        table = np.empty(len(self.values) + 1, dtype)
        table[:-1] = meanings
        table[-1] = empty
        return table[self.codes]

    def where(self, test: Callable[[Any], object]) -> Bools:
        """The rows whose value passes."""
        return self.per_row([bool(test(value)) for value in self.values], False, bool)

    def equals(self, value: object) -> Bools:
        if value not in self.values:
            return np.zeros(len(self.codes), bool)
        rows: Bools = self.codes == self.values.index(value)
        return rows

    def replaced(self, meanings: Sequence[Any]) -> "Categorical":
        """With a new value for each old one. None empties its rows."""
        if not self.values:
            return self
        values = sorted({*meanings} - {None})
        return Categorical(self._recoded(meanings, values), values)

    def filled_from(self, other: "Categorical") -> "Categorical":
        """With the other's values in its empty rows."""
        if not other.values:
            return self
        values = sorted({*self.values, *other.values})
        codes = np.where(self.filled, self._recoded(self.values, values), other._recoded(other.values, values))
        return Categorical(codes, values).compact()

    def take(self, rows: Bools) -> "Categorical":
        """These rows alone."""
        return Categorical(self.codes[rows], self.values).compact()

    def only(self, rows: Bools) -> "Categorical":
        """With every other row emptied."""
        return Categorical(np.where(rows, self.codes, -1), self.values).compact()

    def compact(self) -> "Categorical":
        """Without the values that no row holds."""
        held = np.zeros(len(self.values) + 1, bool)
        held[self.codes[:1] if is_constant(self.codes) else self.codes] = True
        if held[:-1].all():
            return self
        values = [self.values[code] for code in np.flatnonzero(held[:-1]).tolist()]
        return Categorical(self.per_row(np.cumsum(held[:-1]) - 1, -1, self.codes.dtype), values)

    def _recoded(self, meanings: Sequence[Any], values: Sequence[Any]) -> Ints:
        codes = {value: code for code, value in enumerate(values)}
        return self.per_row([codes.get(meaning, -1) for meaning in meanings], -1, np.int32)
