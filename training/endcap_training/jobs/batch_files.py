"""Writes lists as a table with one row an item."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path, PurePath

import orjson

from endcap.catalogue.values import as_texts
from endcap.errors import InputError
from endcap.events.changes import Value
from endcap.vocabulary import CACHED
from endcap_training.inputs.output import output_file
from endcap_training.jobs.batch import UserList

COLUMNS = {"user_id": "text", "rank": "integer", "item_id": "text", "score": "number", "source": "text"}
SQL_TYPES = {
    "text": "VARCHAR",
    "integer": "INTEGER",
    "number": "DOUBLE",
    "flag": "BOOLEAN",
    "list": "VARCHAR[]",
    "date": "TIMESTAMP",  # in UTC
}
# What a spreadsheet would run. A signed number, which some ids are, is harmless.
FORMULA = re.compile(r"[\t\r\n]|(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@]")


def write_lists(out: str, lists: Iterable[UserList], attribute_types: Mapping[str, str]) -> None:
    """To a file or an s3:// URL, whole or not at all. `attribute_types` has those that the lists carry."""
    write = WRITERS.get(PurePath(out).suffix.lower())
    if write is None:
        raise InputError(f"--out {out} must end in {' or '.join(WRITERS)}.")
    columns = dict(COLUMNS)
    for name, dtype in attribute_types.items():
        columns[f"attributes.{name}" if name.lower() in COLUMNS else name] = dtype
    with output_file(out) as draft:
        write(draft, columns, lists)


@lru_cache(CACHED)
def _quoted(text: str) -> str:
    """All text is quoted, or a spreadsheet that splits on `;` could find a formula in the middle of a title."""
    if FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"'


def _cell(value: Value) -> str:
    if isinstance(value, list | bool):
        value = "|".join(as_texts(value))
    return str(value) if isinstance(value, int | float) else _quoted(value or "")


def _write_csv(path: Path, columns: Mapping[str, str], lists: Iterable[UserList]) -> None:
    """The csv module would take longer than the ranking does."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_quoted, columns)) + "\r\n")
        for user_id, items in lists:
            user = _quoted.__wrapped__(user_id)  # each comes once, and would push items out of the cache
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

    from endcap_training.data.database import open_database

    # Numbered keys, since an attribute may have any name.
    sql_types = {f"c{number}": SQL_TYPES[dtype] for number, dtype in enumerate(columns.values())}
    rows = (
        [user_id, rank, entry["item_id"], entry["score"], entry["source"], *entry.get("attributes", {}).values()]
        for user_id, items in lists
        for rank, entry in enumerate(items, 1)
    )
    json_path = path.with_suffix(".jsonl")
    with json_path.open("wb") as file:
        file.writelines(orjson.dumps(dict(zip(sql_types, row, strict=True))) + b"\n" for row in rows)
    with open_database(path.parent, threads=1) as database:
        table = database.read_json(
            str(json_path), columns=sql_types, format="newline_delimited", hive_partitioning=False
        )
        named = (duckdb.ColumnExpression(key).alias(name) for key, name in zip(sql_types, columns, strict=True))
        table.select(*named).write_parquet(str(path))


WRITERS = {".csv": _write_csv, ".parquet": _write_parquet}
