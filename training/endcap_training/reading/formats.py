"""Opens a file of any format as tables."""

import csv
import lzma
import shutil
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from python_calamine import CalamineError, CalamineWorkbook

from endcap.errors import InputError
from endcap_training.data.database import Database
from endcap_training.data.local_file import LocalFile
from endcap_training.reading import files
from endcap_training.reading.baskets import baskets_to_json
from endcap_training.reading.columns import EVENTS, Role
from endcap_training.reading.options import ReadOptions
from endcap_training.reading.tables import Table, open_delimited, open_json, open_parquet
from endcap_training.reading.xml_feeds import xml_to_json

MAX_FIELD_SIZE = 2**31 - 1


def open_tables(
    db: Database, file: LocalFile, role: Role, options: ReadOptions, copy: Path, sheets: Collection[str] | None = None
) -> list[Table]:
    """The table in a file, or one for each sheet that isn't empty. Text goes to `copy`, as DuckDB reads only UTF-8."""
    file_name = files.unpacked_name(file.path)
    if file_name.suffix == ".zip":
        raise InputError(f"{file.name} is a zip archive. Unpack it, and give the folder or the files in it.")
    if file_name.suffix in files.PARQUET:
        return [open_parquet(db, file.name, file.path, dict(file.partitions))]
    if file_name.suffix in files.WORKBOOK:
        return list(_open_sheets(db, file, role, options, copy, sheets))
    if file_name.suffix in files.XML or files.starts_like_xml(file.path):
        xml_to_json(file, copy)
        return [open_json(db, file.name, copy)]
    with files.open_text(file.path, options.encoding) as text, copy.open("w", encoding="utf-8", newline="") as out:
        start = text.read(1000).removeprefix("\ufeff")
        out.write(start)
        shutil.copyfileobj(text, out, 1 << 18)
    if file_name.suffix in files.JSON or start.lstrip().startswith(('{"', "[{")):
        table = open_json(db, file.name, copy)
    else:
        table = _open_text(db, file.name, file_name.name, copy, role, options)
    if not options.encoding and not text.encoding.lower().startswith("utf"):
        table.notes.append(f"{file.name} was read as {text.encoding}. If its letters look wrong, set --encoding.")
    return [table]


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a damaged or unreadable file as the user's to fix."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{name} can't be decoded: {error}. Name its encoding, as in --encoding cp1252.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, csv.Error, CalamineError, duckdb.Error) as error:
        raise InputError(f"{name} can't be read: {str(error).splitlines()[0]}") from error


@contextmanager
def long_fields() -> Iterator[None]:
    """Let the `csv` module read fields of any length. Its limit is the whole process's, so it is put back."""
    limit = csv.field_size_limit(MAX_FIELD_SIZE)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _open_text(db: Database, name: str, file_name: str, copy: Path, role: Role, options: ReadOptions) -> Table:
    if options.baskets and role is EVENTS:
        return open_json(db, name, baskets_to_json(copy))
    return open_delimited(name, file_name, copy, role, options)


def _open_sheets(
    db: Database, file: LocalFile, role: Role, options: ReadOptions, prefix: Path, sheets: Collection[str] | None
) -> Iterator[Table]:
    with CalamineWorkbook.from_path(file.path) as workbook:
        for number, sheet in enumerate(workbook.sheet_names):
            if sheets is not None and sheet not in sheets:
                continue
            rows = workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
            if not any(map(any, rows)):
                continue
            copy = prefix.with_name(f"{prefix.name}-sheet{number}")
            with copy.open("w", encoding="utf-8", newline="") as text:
                csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
            table = _open_text(db, f"{file.name} sheet {sheet!r}", "", copy, role, options)
            table.sheet = sheet
            yield table


def _cell_text(cell: object) -> str:
    # A spreadsheet stores the id 17850 as a float.
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).replace("\r\n", "\n")
