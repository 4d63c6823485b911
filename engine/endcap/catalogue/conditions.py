"""One comparison of a filter: what it may compare, and the items that pass it."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from endcap.arrays import Bools
from endcap.catalogue.columns import Column, NumberColumn, TextColumn
from endcap.catalogue.values import as_number, as_texts
from endcap.errors import InputError

Columns = Callable[[str], Column]


class PivotValue(NamedTuple):
    """`pivot.price * 1.2`"""

    attribute: str
    factor: float | None = None


class Condition(NamedTuple):
    attribute: str
    comparison: str  # "in", "contains", "present" or a key of `COMPARISONS`
    literals: tuple[str, ...] = ()
    pivot: PivotValue | None = None  # it gives the literals

    def with_pivot(self, columns: Columns, item: int) -> Self:
        """With the item's values as the literals: none, if it lacks the attribute or is -1."""
        if self.pivot is None:
            return self
        name, factor = self.pivot
        own = columns(self.attribute)
        other = columns(name)
        if factor is not None and other.dtype != "number":
            raise InputError(f"pivot.{name} holds {other.dtype}s, so it can't be multiplied.")
        if isinstance(own, NumberColumn) and own.dtype != other.dtype:
            raise InputError(
                f"The attribute {self.attribute!r} holds {own.dtype}s, but pivot.{name} holds {other.dtype}s."
            )
        if other.dtype == "list" and self.comparison != "in":
            raise InputError(f"pivot.{name} is a list, so it can only be compared with =, != or IN.")
        value = other.get(item) if item >= 0 else None
        if value is not None and factor is not None:
            value = float(f"{as_number(value) * factor:.15g}")  # so that 10 * 1.1 is 11
        return self._replace(literals=tuple(as_texts(value)))

    def work(self, columns: Columns) -> int:
        """Raises `InputError` if the attribute can't be compared in this way."""
        column = columns(self.attribute)
        if self.comparison == "contains" and not isinstance(column, TextColumn):
            raise InputError(f"The attribute {self.attribute!r} holds {column.dtype}s, and CONTAINS is for text.")
        if self.pivot and not self.literals:
            return 0
        if mistake := column.mistake(self.comparison, self.literals):
            raise InputError(f"The attribute {self.attribute!r} {mistake}")
        return column.work(self.comparison, self.literals)

    def matches(self, columns: Columns, size: int) -> Bools:
        column = columns(self.attribute)
        if self.comparison == "present":
            return column.present()
        if not self.literals:
            return np.zeros(size, bool)
        if self.comparison == "in":
            return column.among(self.literals)
        if self.comparison == "contains" and isinstance(column, TextColumn):
            return column.contain(self.literals[0])
        return column.compare(self.comparison, self.literals[0])
