"""Writes a table in memory as Parquet. Each library is imported only once one of its tables has been given."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
import numpy as np

from endcap.errors import InputError
from endcap_training.data.database import open_database
from endcap_training.data.local_file import LocalFile
from endcap_training.inputs.copies import cell_text, require_distinct, write_relation, write_rows
from endcap_training.reading.columns import ITEMS, Role

if TYPE_CHECKING:
    import pandas as pd


def is_records(table: object) -> bool:
    return isinstance(table, Sequence) and bool(table) and all(isinstance(row, Mapping) for row in table)


def copy_table(table: Any, role: Role, folder: Path) -> LocalFile:
    """A pandas, Polars or Arrow table, or a list of dicts. The table itself is left as it was."""
    copy = LocalFile(folder / f"{role.name}.parquet", f"the {role.name} table")
    if is_records(table):
        columns = list(dict.fromkeys(column for row in table for column in row))
        rows = ([row.get(column) for column in columns] for row in table)
        write_rows(list(map(str, columns)), rows, copy.path, copy.name)
        return copy
    libraries = {base.__module__.partition(".")[0] for base in type(table).__mro__}
    try:
        with open_database(folder) as database:
            if "pandas" in libraries and hasattr(table, "columns"):
                relation = database.from_df(_plain_pandas(table, role, copy.name))
            elif "polars" in libraries and hasattr(table, "lazy"):
                relation = database.from_arrow(_plain_polars(table, copy.name).__arrow_c_stream__())
            elif hasattr(table, "__arrow_c_stream__"):
                require_distinct(getattr(table, "column_names", ()), copy.name)
                relation = database.from_arrow(table.__arrow_c_stream__())
            else:
                raise InputError(
                    f"The {role.name} must be a path, a URL, a pandas, Polars or Arrow table, or a list of dicts; "
                    f"not {type(table).__name__}."
                )
            write_relation(relation, copy.path, copy.name)
    except duckdb.Error as error:
        raise InputError(f"The {role.name} table can't be read: {str(error).splitlines()[0]}") from error
    return copy


def _plain_polars(table: Any, name: str) -> Any:
    """Without the types that are Polars's own."""
    import polars as pl

    frame = table.lazy().collect()
    require_distinct(frame.columns, name)
    for column, dtype in frame.schema.items():
        if dtype == pl.Object:
            texts = [None if cell is None else cell_text(cell) for cell in frame[column]]
            frame = frame.with_columns(pl.Series(column, texts, pl.String))
        elif dtype in (pl.Int128, pl.UInt128):
            frame = frame.cast({column: pl.String})
    return frame


def _plain_pandas(frame: "pd.DataFrame", role: Role, name: str) -> "pd.DataFrame":
    """With text for column names, the index as columns where it holds data, and one type in each column."""
    import pandas as pd

    header = [".".join(filter(None, map(str, key))) if isinstance(key, tuple) else str(key) for key in frame.columns]
    require_distinct(header, name)
    columns = {column: frame.iloc[:, number] for number, column in enumerate(header)}
    for level, column in enumerate(_index_names(frame.index, role, header)):
        if column is not None:
            columns.setdefault(column, pd.Series(frame.index.get_level_values(level)))
    return pd.DataFrame({column: _one_type(values.reset_index(drop=True)) for column, values in columns.items()})


def _index_names(index: "pd.Index", role: Role, header: list[str]) -> list[str | None]:
    """An unnamed index is usually row numbers. Times, or a catalogue's text, stand for a missing column."""
    names = [None if name is None else str(name) for name in index.names]
    if names != [None]:
        return names
    found = role.match(header)
    if role is ITEMS:
        return ["item_id" if index.inferred_type == "string" and "item_id" not in found else None]
    return ["timestamp" if index.inferred_type == "datetime64" and "timestamp" not in found else None]


def _one_type(column: "pd.Series") -> "pd.Series":
    """Python objects become text, since DuckDB would guess their type from a sample and round large ids."""
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        texts = np.array([*map(cell_text, column.cat.categories), None], object)
        return pd.Series(texts[column.cat.codes], dtype=object)
    if isinstance(column.dtype, pd.SparseDtype):
        return _one_type(column.sparse.to_dense())
    if column.dtype.kind in "biufM" and not isinstance(column.dtype, pd.ArrowDtype):
        return column
    if column.dtype.kind == "M":
        return pd.Series(pd.to_datetime(column.astype(object), utc=True))
    cells = column.to_numpy(object, na_value=None) if column.hasnans else column.to_numpy(object)
    if pd.api.types.infer_dtype(cells) == "string":
        return pd.Series(cells, dtype=object)
    return pd.Series([None if cell is None else cell_text(cell) for cell in cells], dtype=object)
