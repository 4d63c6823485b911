"""Columns that become a pandas, Polars or Arrow table. None of these is imported until it is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

MAX_ROWS_SHOWN = 30


class Categorical(NamedTuple):
    """Row i holds `values[codes[i]]`, so an id is made once however many rows have it."""

    values: Sequence[Any]
    codes: NDArray[np.integer]

    @classmethod
    def of(cls, cells: Sequence[Any]) -> "Categorical":
        return cls(cells, np.arange(len(cells)))

    def at(self, row: int) -> Any:
        return self.values[self.codes[row]]

    def is_text(self) -> bool:
        """A column with no values counts, so that it keeps its type."""
        return all(value is None or type(value) is str for value in self.values)


Column = Categorical | NDArray[Any]


class Tabular(ABC):
    @abstractmethod
    def _columns(self) -> dict[str, Column]: ...

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        def series(column: Categorical) -> Any:
            return pd.Series(column.values, dtype="str" if column.is_text() else None).array.take(column.codes)

        columns = self._columns().items()
        return pd.DataFrame({name: series(each) if isinstance(each, Categorical) else each for name, each in columns})

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        def series(column: Categorical) -> pl.Series:
            return pl.Series(column.values, dtype=pl.String if column.is_text() else None).gather(column.codes)

        columns = self._columns().items()
        return pl.DataFrame({name: series(each) if isinstance(each, Categorical) else each for name, each in columns})

    def to_arrow(self) -> "pa.Table":
        import pyarrow as pa

        def array(column: Categorical) -> Any:
            return pa.array(column.values, pa.large_string() if column.is_text() else None).take(column.codes)

        columns = self._columns().items()
        return pa.table({name: array(each) if isinstance(each, Categorical) else each for name, each in columns})

    def _repr_html_(self) -> str:
        columns = self._columns()
        rows = list(zip(*map(_first_cells, columns.values()), strict=True))
        more = f"<p>The first {MAX_ROWS_SHOWN} rows.</p>" if len(rows) > MAX_ROWS_SHOWN else ""
        return html_table(list(columns), rows[:MAX_ROWS_SHOWN]) + more


def _first_cells(column: Column) -> list[Any]:
    if isinstance(column, Categorical):
        return [column.values[code] for code in column.codes[: MAX_ROWS_SHOWN + 1]]
    return list(column[: MAX_ROWS_SHOWN + 1].tolist())


def html_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join("<tr>" + "".join(f"<td>{_html_cell(cell)}</td>" for cell in row) + "</tr>" for row in rows)
    # The classes stop a notebook from taking the text between two prices for a formula.
    return f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _html_cell(cell: object) -> str:
    if cell is None:
        return ""
    return escape(str(round(cell, 6) if isinstance(cell, float) else cell))
