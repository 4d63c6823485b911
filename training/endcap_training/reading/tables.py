"""Each format as a DuckDB table whose columns are c0, c1, ..., and whose rows can be traced back to lines."""

import csv
import glob
import io
import lzma
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import duckdb
from python_calamine import CalamineError, CalamineWorkbook

from endcap.errors import InputError
from endcap_training.data.local_file import LocalFile
from endcap_training.reading import files
from endcap_training.reading.columns import Role
from endcap_training.reading.headers import HEADER_LINES, MAX_COLUMNS, Layout, NoHeaderError, find_layout
from endcap_training.reading.options import ReadOptions

Database = duckdb.DuckDBPyConnection
MAX_LINE_BYTES = 2_000_000

MALFORMED = {
    "MISSING COLUMNS": "fewer fields than the header",
    "TOO MANY COLUMNS": "more fields than the header",
    "LINE SIZE OVER MAXIMUM": f"over {MAX_LINE_BYTES:,} bytes",
}


def literal(text: str) -> str:
    """`text` as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    # DuckDB takes every path for a glob.
    return literal(glob.escape(str(path.resolve())))


@dataclass
class Table:
    name: str
    header: list[str]
    query: str
    separator: str = ""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.header) > MAX_COLUMNS:
            raise InputError(f"{self.name} has too many columns: the limit is {MAX_COLUMNS:,}.")

    def malformed(self, db: Database) -> dict[str, list[int]]:
        """The lines that the last run of `query` had to skip, by reason."""
        return {}

    def places(self, rows: Sequence[int]) -> list[str]:
        """Where these rows of `query`, in ascending order, are in the file."""
        return [f"{self.name} row {row + 1}" for row in rows]


class DelimitedTable(Table):
    """Blank rows are passed over. Lines are counted as a spreadsheet counts rows, whatever breaks a cell holds."""

    def __init__(self, name: str, copy: Path, layout: Layout) -> None:
        columns = [f"c{place}" for place in range(len(layout.header))]
        quote = literal('"' if layout.quoted else "")
        query = f"""
            FROM read_csv({path_literal(copy)}, auto_detect = false, header = false, skip = {layout.skip},
                          delim = {literal(layout.separator)}, quote = {quote}, escape = {quote},
                          columns = {dict.fromkeys(columns, "VARCHAR")}, max_line_size = {MAX_LINE_BYTES},
                          store_rejects = true)
            WHERE CASE WHEN c0 >= '!' THEN true ELSE trim(concat({", ".join(columns)}), ' ') <> '' END"""
        super().__init__(name, layout.header, query, layout.separator)
        self.copy, self.layout = copy, layout
        self.skipped: set[int] = set()

    def malformed(self, db: Database) -> dict[str, list[int]]:
        errors = db.sql("SELECT line, min(error_type), min(csv_line) FROM reject_errors GROUP BY 1 ORDER BY 1")
        lines: dict[str, list[int]] = {}
        for line, error, text in errors.fetchall():
            self.skipped.add(line)
            if error not in MALFORMED and "\n" in text.strip():
                raise InputError(
                    f"{self.name} line {line} opens a quote that it doesn't close, so the lines after it can't be "
                    'told apart. Close the quote; a quote inside a field is written twice: "12"" pizza".'
                )
            if text.replace(self.separator, "").strip():
                lines.setdefault(MALFORMED.get(error, "a stray quote"), []).append(line)
        db.execute("DROP TABLE reject_errors; DROP TABLE reject_scans")
        return lines

    def places(self, rows: Sequence[int]) -> list[str]:
        # DuckDB doesn't say which line a good row came from, so count again, as far as the last row asked for.
        with self.copy.open(encoding="utf-8") as text:
            records = enumerate(self.layout.records(islice(text, self.layout.skip, None)), self.layout.skip + 1)
            lines = (line for line, record in records if "".join(record).strip(" ") and line not in self.skipped)
            steps = (row - previous - 1 for previous, row in zip([-1, *rows], rows, strict=False))
            return [f"{self.name} line {next(islice(lines, step, None), '?')}" for step in steps]


def open_tables(db: Database, file: LocalFile, role: Role, options: ReadOptions, scratch: Path) -> list[Table]:
    """The table in a file, or a workbook's several. Text is copied to `scratch`, since DuckDB reads only UTF-8."""
    path = file.path
    suffix = files.unpacked_name(path).suffix
    if suffix == ".zip":
        raise InputError(f"{path} is a zip archive. Unpack it, and give the folder or the files in it.")
    if suffix in files.PARQUET:
        return [_parquet(db, file)]
    if suffix in files.WORKBOOK:
        return _sheets(path, role, options, scratch)
    with files.open_text(path, options.encoding) as text, scratch.open("w", encoding="utf-8", newline="") as copy:
        start = text.read(1000).removeprefix("\ufeff")
        copy.write(start)
        shutil.copyfileobj(text, copy, 1 << 18)
    if suffix in files.JSON or start.lstrip().startswith('{"'):
        table = _json(db, file.name, scratch, is_array=start.lstrip().startswith("["))
    else:
        table = _delimited(file.name, path, scratch, role, options)
    if not options.encoding and not text.encoding.lower().startswith("utf"):
        table.notes.append(f"{path} was read as {text.encoding}. If its letters look wrong, set --encoding.")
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


def _delimited(name: str, path: Path, copy: Path, role: Role, options: ReadOptions) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), copy.stat().st_size))
    with copy.open(encoding="utf-8") as text:
        lines = list(islice(io.StringIO(text.read(MAX_LINE_BYTES)), HEADER_LINES))
    layout = find_layout(name, files.unpacked_name(path).name, lines, role, options)
    # DuckDB would count a quoted line break among the skipped lines as none, and skip a row too many.
    with copy.open("r+b") as raw:
        raw.write("".join(lines[: layout.skip]).replace('"', " ").encode())
    return DelimitedTable(name, copy, layout)


def _parquet(db: Database, file: LocalFile) -> Table:
    source = f"read_parquet({path_literal(file.path)}, hive_partitioning = false)"
    relation = db.sql(f"FROM {source}")
    columns = [
        f"{'to_json' if kind.id in ('list', 'array', 'struct', 'map') else ''}(#{place + 1}) AS c{place}"
        for place, kind in enumerate(relation.types)
    ]
    return Table(file.name, relation.columns, f"SELECT {', '.join(columns)} FROM {source}")


def _json(db: Database, name: str, copy: Path, *, is_array: bool) -> Table:
    """A broken line becomes a row of nulls, which is then rejected by its number."""
    layout = "format = 'array'" if is_array else "format = 'newline_delimited', ignore_errors = true"
    source = f"read_json_objects({path_literal(copy)}, {layout})"
    found = db.sql(f"SELECT DISTINCT unnest(json_keys(json)) FROM {source} ORDER BY 1 LIMIT {MAX_COLUMNS + 1}")
    keys = [key for (key,) in found.fetchall()]
    if not keys:
        raise InputError(f'{name} holds no JSON objects. Each line should be one, like {{"item_id": "85123A"}}.')
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
    columns = ", ".join(f"nullif(cells[{place + 1}], '') AS c{place}" for place in range(len(keys)))
    return Table(name, keys, f"SELECT {columns} FROM (SELECT json ->> [{pointers}] AS cells FROM {source})")


def _sheets(path: Path, role: Role, options: ReadOptions, scratch: Path) -> list[Table]:
    """The first sheet that has the needed columns, and those that continue it under the same header."""
    tables: list[Table] = []
    errors = []
    left_out = []
    with CalamineWorkbook.from_path(path) as workbook:
        for number, sheet in enumerate(workbook.sheet_names):
            copy = scratch.with_suffix(f".sheet{number}")
            rows = workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
            with copy.open("w", encoding="utf-8", newline="") as text:
                csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
            try:
                table = _delimited(f"{path} sheet {sheet!r}", path, copy, role, options)
            except NoHeaderError as error:
                errors.append(error)
                table = None
            if table and (not tables or table.header == tables[0].header):
                tables.append(table)
            elif rows:
                left_out.append(f"{path} sheet {sheet!r} has other columns, and wasn't read as {role.name}.")
    if not tables:
        raise errors[0]
    tables[0].notes += left_out
    return tables


def _cell_text(cell: object) -> str:
    # A spreadsheet stores the id 17850 as a float.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).replace("\r\n", "\n")
