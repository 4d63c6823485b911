"""Writes lists as a table with one row an item."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from endcap.catalogue.columns import as_texts
from endcap.errors import InputError
from endcap.events.changes import Value
from endcap.vocabulary import CACHED
from endcap_training.jobs.batch import UserList

COLUMNS = {"user_id": "text", "rank": "integer", "item_id": "text", "score": "number", "source": "text"}
SQL_TYPES = {"text": "VARCHAR", "integer": "INTEGER", "number": "DOUBLE", "flag": "BOOLEAN", "list": "VARCHAR[]"}
# What a spreadsheet would run. A signed number, which some ids are, is harmless.
FORMULA = re.compile(r"[\t\r\n]|(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@]")


def write_lists(path: Path, lists: Iterable[UserList], fields: Mapping[str, str]) -> None:
    """The file appears whole or not at all. `fields` gives the type of each attribute that the lists carry."""
    if (write := WRITERS.get(path.suffix.lower())) is None:
        raise InputError(f"--out {path} must end in {' or '.join(WRITERS)}.")
    if not path.parent.is_dir():
        raise InputError(f"--out {path}: there is no folder {path.parent}.")
    columns = COLUMNS | {f"attributes.{name}" if name.lower() in COLUMNS else name: fields[name] for name in fields}
    with TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
        write(draft := Path(folder, "lists"), columns, lists)
        draft.replace(path)


@lru_cache(CACHED)
def _quoted(text: str) -> str:
    """All text is, or a spreadsheet that splits on `;` could find a formula in the middle of a title."""
    return '"' + "'" * bool(FORMULA.match(text)) + text.replace('"', '""') + '"'


def _cell(value: Value) -> str:
    if isinstance(value, list | bool):
        value = "|".join(as_texts(value))
    return str(value) if isinstance(value, int | float) else _quoted(value or "")


def _write_csv(path: Path, columns: Mapping[str, str], lists: Iterable[UserList]) -> None:
    """The csv module would take longer than the ranking does."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_quoted, columns)) + "\r\n")
        for user_id, items in lists:
            user = _quoted.__wrapped__(user_id)
            lines = [
                f"{user},{rank},{_quoted(entry['item_id'])},{entry['score']},{_quoted(entry['source'])}"
                for rank, entry in enumerate(items, 1)
            ]
            if len(columns) > len(COLUMNS):
                more = (map(_cell, entry["attributes"].values()) for entry in items)
                lines = [",".join([line, *cells]) for line, cells in zip(lines, more, strict=True)]
            file.write("\r\n".join([*lines, ""]))


def _write_parquet(path: Path, columns: Mapping[str, str], lists: Iterable[UserList]) -> None:
    """By way of a JSON file, which DuckDB converts without holding it in memory."""
    import duckdb

    types = {f"c{number}": SQL_TYPES[kind] for number, kind in enumerate(columns.values())}
    rows = (
        [user, rank, entry["item_id"], entry["score"], entry["source"], *entry.get("attributes", {}).values()]
        for user, items in lists
        for rank, entry in enumerate(items, 1)
    )
    with (spool := path.with_suffix(".jsonl")).open("wb") as file:
        file.writelines(orjson.dumps(dict(zip(types, row, strict=True))) + b"\n" for row in rows)
    with duckdb.connect(config={"threads": 1, "temp_directory": str(path.parent)}) as database:
        table = database.read_json(str(spool), columns=types, format="newline_delimited")
        named = (duckdb.ColumnExpression(key).alias(name) for key, name in zip(types, columns, strict=True))
        table.select(*named).write_parquet(str(path))


WRITERS = {".csv": _write_csv, ".parquet": _write_parquet}
