"""Delimited text, JSON and Parquet as DuckDB queries whose columns are c0, c1, ..., and whose rows have places."""

import csv
import io
import mmap
import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path

from endcap.errors import InputError
from endcap_training.data.database import Database
from endcap_training.reading.columns import Role
from endcap_training.reading.headers import MAX_COLUMNS, Dialect, find_dialect
from endcap_training.reading.options import ReadOptions
from endcap_training.reading.sql import key_literal, literal, path_literal

MAX_LINE_BYTES = 2_000_000
MAX_DOCUMENT_BYTES = 1 << 30
SAMPLE_ROWS = 200
NESTED_TYPES = ("list", "array", "struct", "map")
EXACT_BITS = {"float": 24, "double": 53}  # of the whole numbers that a type holds
# How APIs wrap a page of records.
ENVELOPE = re.compile(r'\s*\{\s*"(orders|products|items|data|batch)"\s*:\s*\[')

MALFORMED = {
    "MISSING COLUMNS": "fewer fields than the header",
    "TOO MANY COLUMNS": "more fields than the header",
    "LINE SIZE OVER MAXIMUM": f"over {MAX_LINE_BYTES:,} bytes",
}


@dataclass
class Table:
    name: str
    header: list[str]
    query: str
    sample: Sequence[Sequence[str | None]]  # the first rows, as text
    separator: str = ""
    layout_name: str | None = None  # of a file without a header, going by its name
    sheet: str | None = None
    exact_bits: dict[int, int] = field(default_factory=dict)  # for the columns of floating-point numbers
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.header) > MAX_COLUMNS:
            raise InputError(f"{self.name} has too many columns: the limit is {MAX_COLUMNS:,}.")

    def malformed(self, db: Database) -> dict[str, list[int]]:
        """The lines that the last run of `query` had to skip, by reason."""
        return {}

    def places(self, rows: Sequence[int]) -> list[str]:
        """Where these distinct rows of `query`, in ascending order, are in the file."""
        return [f"{self.name} row {row + 1}" for row in rows]


class DelimitedTable(Table):
    """Blank rows are passed over. Lines are counted as a spreadsheet counts rows, whatever breaks a cell holds."""

    def __init__(self, name: str, copy: Path, dialect: Dialect, sample: list[list[str]]) -> None:
        columns = [f"c{index}" for index in range(len(dialect.header))]
        quote = literal('"' if dialect.quoted else "")
        query = f"""
            FROM read_csv({path_literal(copy)}, auto_detect = false, header = false, skip = {dialect.skip},
                          delim = {literal(dialect.separator)}, quote = {quote}, escape = {quote},
                          columns = {dict.fromkeys(columns, "VARCHAR")}, max_line_size = {MAX_LINE_BYTES},
                          store_rejects = true, hive_partitioning = false)
            WHERE CASE WHEN c0 >= '!' THEN true ELSE trim(concat({", ".join(columns)}), ' ') <> '' END"""
        super().__init__(name, dialect.header, query, sample, dialect.separator, dialect.layout_name)
        self._copy = copy
        self._dialect = dialect
        self._skipped_lines: set[int] = set()

    def malformed(self, db: Database) -> dict[str, list[int]]:
        errors = db.sql("SELECT line, min(error_type), min(csv_line) FROM reject_errors GROUP BY 1 ORDER BY 1")
        lines: dict[str, list[int]] = {}
        for line, error, text in errors.fetchall():
            self._skipped_lines.add(line)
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
        skip = self._dialect.skip
        with self._copy.open(encoding="utf-8") as text:
            records = enumerate(self._dialect.records(islice(text, skip, None)), skip + 1)
            filled = (line for line, record in records if "".join(record).strip(" "))
            lines = (line for line in filled if line not in self._skipped_lines)
            gaps = (row - previous - 1 for previous, row in pairwise([-1, *rows]))
            return [f"{self.name} line {next(islice(lines, gap, None), '?')}" for gap in gaps]


def open_delimited(name: str, file_name: str, copy: Path, role: Role, options: ReadOptions) -> Table:
    """`copy` is in UTF-8, and is ours to change."""
    with copy.open(encoding="utf-8") as text:
        lines = list(islice(io.StringIO(text.read(MAX_LINE_BYTES)), SAMPLE_ROWS))
    dialect = find_dialect(name, file_name, lines, role, options)
    if dialect.separator == "\t" and dialect.quoted and _has_plain_quotes(copy):
        dialect = replace(dialect, quoted=False)
    # DuckDB would count a quoted line break among the skipped lines as none, and skip a row too many.
    with copy.open("r+b") as raw:
        raw.write("".join(lines[: dialect.skip]).replace('"', " ").encode())
    sample = [record for record in dialect.records(lines[dialect.skip :]) if any(record)]
    return DelimitedTable(name, copy, dialect, sample)


def _has_plain_quotes(copy: Path) -> bool:
    """Whether quotes are ordinary characters in a tab-separated file, as in the title `"Heroes" (live)`."""
    with copy.open(encoding="utf-8") as text, mmap.mmap(text.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(b'"') < 0:
            return False
        try:
            deque(csv.reader(text, delimiter="\t", strict=True), maxlen=0)
        except csv.Error:
            return True
    return False


def open_parquet(db: Database, name: str, path: Path, partitions: Mapping[str, str]) -> Table:
    """`partitions` are columns that its folders stand for. A column of the file's own comes before them."""
    source = f"read_parquet({path_literal(path)}, hive_partitioning = false)"
    relation = db.sql(f"FROM {source}")
    header = list(relation.columns)
    values = [
        f"to_json(#{number})::VARCHAR" if dtype.id in NESTED_TYPES else f"#{number}"
        for number, dtype in enumerate(relation.types, 1)
    ]
    for column, value in partitions.items():
        if column.lower() not in map(str.lower, header):
            header.append(column)
            values.append(literal(value))
    columns = ", ".join(f"{value} AS c{index}" for index, value in enumerate(values))
    table = _sampled_table(db, name, header, f"SELECT {columns} FROM {source}")
    table.exact_bits = {
        index: EXACT_BITS[each.id] for index, each in enumerate(relation.types) if each.id in EXACT_BITS
    }
    return table


def open_json(db: Database, name: str, copy: Path) -> Table:
    """A broken line of JSON Lines becomes a row of nulls, which is then rejected by its number."""
    source = _json_objects(copy)
    found = db.sql(f"SELECT DISTINCT unnest(json_keys(json)) FROM {source} ORDER BY 1 LIMIT {MAX_COLUMNS + 1}")
    keys = [key for (key,) in found.fetchall()]
    if not keys:
        raise InputError(f'{name} holds no JSON objects. Each line should be one, like {{"item_id": "85123A"}}.')
    pointers = ", ".join(map(key_literal, keys))
    columns = ", ".join(f"nullif(cells[{index + 1}], '') AS c{index}" for index in range(len(keys)))
    return _sampled_table(
        db, name, keys, f"SELECT {columns} FROM (SELECT json ->> [{pointers}] AS cells FROM {source})"
    )


def _json_objects(copy: Path) -> str:
    """SQL for the records: a file's lines, the elements of its one array, or those in an API's envelope."""
    with copy.open(encoding="utf-8") as text:
        start = text.read(1000)
        text.seek(0)
        lines = (line.rstrip() for line in text if line.strip())
        is_one_line = len(list(islice(lines, 2))) == 1
    is_indented = start.split(maxsplit=1)[:1] == ["{"] and "\n" in start.lstrip()[:3]
    reader = f"read_json_objects({path_literal(copy)}, hive_partitioning = false"
    if start.lstrip().startswith("["):
        return f"{reader}, format = 'array')"
    envelope = ENVELOPE.match(start)
    if envelope and (is_one_line or is_indented):
        size = min(copy.stat().st_size + 1000, MAX_DOCUMENT_BYTES)
        documents = f"{reader}, format = 'unstructured', maximum_object_size = {size})"
        return f"(SELECT unnest(json -> '$.{envelope[1]}[*]') AS json FROM {documents})"
    if is_indented:
        return f"{reader}, format = 'unstructured')"
    return f"{reader}, format = 'newline_delimited', ignore_errors = true)"


def _sampled_table(db: Database, name: str, header: list[str], query: str) -> Table:
    sample = db.sql(f"SELECT COLUMNS(*)::VARCHAR FROM ({query}) LIMIT {SAMPLE_ROWS}").fetchall()
    return Table(name, header, query, sample)
