"""A column as its distinct values, so that each is interpreted once however many rows hold it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from endcap.arrays import Bools, Ints
from endcap_training.reading.sorting import is_constant


@dataclass(frozen=True)
class Categorical:
    codes: Ints  # for each row, its place in `values`, or -1 when it is empty
    values: list[Any]  # sorted

    def spread(self, meanings: Sequence[Any] | NDArray[Any], empty: Any, dtype: DTypeLike) -> NDArray[Any]:
        """For each row, the meaning of its value."""
        if not self.values:
            return np.full(len(self.codes), empty, dtype)
        table = np.empty(len(self.values) + 1, dtype)
        table[:-1], table[-1] = meanings, empty
        return table[self.codes]

    def used(self, rows: Bools) -> "Categorical":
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
        values = [self.values[place] for place in np.flatnonzero(held[:-1]).tolist()]
        return Categorical(self.spread(np.cumsum(held[:-1]) - 1, -1, self.codes.dtype), values)
