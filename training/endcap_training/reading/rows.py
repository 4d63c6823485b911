"""The rows of one kind of file, loaded as text, with a record of every row that is rejected and why."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from endcap.arrays import Bools, Ints, offsets_of
from endcap.errors import InputError
from endcap_training.data.local_file import LocalFile
from endcap_training.reading.categorical import Categorical
from endcap_training.reading.columns import ITEMS, Role, match, missing_column, plain
from endcap_training.reading.options import ReadOptions
from endcap_training.reading.tables import Database, Table, open_tables, reading

MAX_ID_LENGTH = 256
EXAMPLES = 3
PADDING = "(' \t\n\r\u00a0\u3000' || chr(0))"


@dataclass
class Rejection:
    rows: int = 0
    examples: list[str] = field(default_factory=list)  # such as "orders.csv line 47"

    def where(self) -> str:
        files = groupby((example.rpartition(" ") for example in self.examples), key=itemgetter(0))
        places = "; ".join(f"{file} {', '.join(line for *_, line in lines)}" for file, lines in files)
        return places + (", ..." if self.rows > len(self.examples) else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Rows:
    """Files of one role laid end to end in one DuckDB table, under our names for the columns.

    Columns stay text, except those in `conversions`: each is a function from the source's name in SQL to the new
    columns that replace it, as {name: SQL}.
    """

    def __init__(
        self,
        db: Database,
        role: Role,
        files: Sequence[LocalFile],
        options: ReadOptions,
        scratch: Path,
        conversions: Mapping[str, Callable[[str], dict[str, str]]] | None = None,
    ) -> None:
        self.db, self.role, self.options = db, role, options
        self.table = role.name
        self.tables: list[Table] = []
        self.columns: dict[str, str] = {}  # our name -> the file's; an attribute goes by its own
        self.unused: list[str] = []
        self.notes: list[str] = []
        self.rejections: dict[str, Rejection] = {}
        self.stored: dict[str, str] = {}  # a column's name -> its name in the table, which is never the user's text
        self.provided: list[set[str]] = []  # for each table, the columns that it has
        self.conversions = conversions or {}
        sizes = []
        db.execute(f"CREATE TABLE {self.table} (file INTEGER)")
        for number, file in enumerate(files):
            with reading(file.name):
                for table in open_tables(db, file, role, options, scratch / f"{role.name}{number}"):
                    sizes.append(self._load(table))
        self.starts = offsets_of(sizes)
        self.kept = np.ones(self.starts[-1], bool)
        self.read = len(self) + self.rejected
        if self.tables and not self.read:
            self.notes.append(f"There are no rows in {self.tables[0].name}.")

    def __len__(self) -> int:
        return len(self.kept)

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    @property
    def rejected(self) -> int:
        return sum(rejection.rows for rejection in self.rejections.values())

    def _load(self, table: Table) -> int:
        query, selected = table.query, [f"{len(self.tables)} AS file"]
        found = self._match(table)
        for column, place in found.items():
            self.columns.setdefault(column, table.header[place])
            if column in self.conversions:
                for name, value in self.conversions[column](f"c{place}").items():
                    query = f"SELECT *, {value} AS {name} FROM ({query})"
                    selected.append(self.stored.setdefault(name, name))
            else:
                selected.append(f"c{place}::VARCHAR AS {self.stored.setdefault(column, f's{len(self.stored)}')}")
        relation = self.db.sql(f"SELECT {', '.join(selected)} FROM ({query})")
        for name, kind in zip(relation.columns, relation.types, strict=True):
            self.db.execute(f"ALTER TABLE {self.table} ADD IF NOT EXISTS {name} {kind}")
        insert = f"INSERT INTO {self.table} BY NAME SELECT {', '.join(selected)} FROM ({query})"
        ((size,),) = self.db.execute(insert).fetchall()
        for reason, lines in table.malformed(self.db).items():
            self._record(reason, len(lines), [f"{table.name} line {line}" for line in lines[:EXAMPLES]])
        self.tables.append(table)
        self.provided.append(set(found))
        self.notes += table.notes
        return int(size)

    def _match(self, table: Table) -> dict[str, int]:
        found = match(self.role, table.header, self.options.columns, self.options.remembered_columns)
        if lacking := self.role.lacking(found):
            raise missing_column(table.name, self.role, table.header, lacking)
        others = [(name, place) for place, name in enumerate(table.header) if name and place not in found.values()]
        for place in [*found.values(), *(place for _, place in others if self.role is ITEMS)]:
            if table.header.count(table.header[place]) > 1:
                raise InputError(f"{table.name} has two columns named {table.header[place]!r}. Rename one.")
        for name, place in others:
            # An attribute can't take a name that stands for another column.
            if self.role is ITEMS and name not in self.role.aliases:
                found[name] = place
            elif name not in self.unused:
                self.unused.append(name)
        return found

    def text(self, column: str, *, missing: Sequence[str] = (), is_id: bool = False) -> Categorical:
        """The column without padding. Values in `missing` count as empty."""
        if column not in self.stored:
            return Categorical(np.broadcast_to(np.int32(-1), len(self)), [])
        stored, value = self.stored[column], f"trim(spelling, {PADDING})"
        if not is_id:
            # Text that looks the same must match the same filter. Ids have to come back exactly.
            value = f"nfc_normalize(replace({value}, chr(160), ' '))"
        self.db.execute(f"""
            CREATE OR REPLACE TABLE spellings AS
            SELECT spelling, {value} AS value
            FROM (SELECT DISTINCT {stored} AS spelling FROM {self.table} WHERE {stored} IS NOT NULL)""")
        # As a WHERE above, this would be pushed beneath the DISTINCT and trim every row.
        self.db.execute("DELETE FROM spellings WHERE list_contains(?, value)", [["", *missing]])
        if is_id and self._written_as_floats(column):
            self.db.execute("UPDATE spellings SET value = value[:-3] WHERE suffix(value, '.0')")
            self.notes.append(f"{self.columns[column]} holds whole numbers written like 17850.0, read as 17850.")
        self.db.execute("""
            CREATE OR REPLACE TABLE spellings AS
            SELECT *, (dense_rank() OVER (ORDER BY value) - 1)::INTEGER AS code FROM spellings""")
        values = self.db.sql("SELECT code, value FROM spellings").fetchnumpy()
        distinct = np.empty(values["code"].max(initial=-1) + 1, object)
        distinct[values["code"]] = values["value"]
        joined = self.db.sql(
            f"SELECT t.rowid::UINTEGER AS row, code FROM {self.table} t JOIN spellings ON {stored} = spelling"
        ).fetchnumpy()
        codes = np.full(len(self), -1, np.int32)
        codes[joined["row"]] = joined["code"]
        return Categorical(codes, distinct.tolist())

    def ids(self, column: str) -> Categorical:
        """A column of ids. Rows are rejected if theirs is too long, or is missing where one is required."""
        ids = self.text(column, missing=self.options.missing, is_id=True)
        if (column,) in self.role.required:
            self.reject(ids.codes < 0, f"no {column}")
        if max(map(len, ids.values), default=0) > MAX_ID_LENGTH:
            too_long = [len(value) > MAX_ID_LENGTH for value in ids.values]
            self.reject(ids.spread(too_long, False, bool), f"{column} is over {MAX_ID_LENGTH} characters")
        return ids

    def _written_as_floats(self, column: str) -> bool:
        """Whether all are whole numbers, and each file writes either all or none of them with `.0`."""
        if not self.db.sql("FROM spellings WHERE suffix(value, '.0') LIMIT 1").fetchall():
            return False
        misfits = self.db.execute(
            rf"""
            SELECT file FROM (SELECT DISTINCT file, {self.stored[column]} AS spelling FROM {self.table})
                JOIN spellings USING (spelling) WHERE value <> ?  -- the header, if it comes again
            GROUP BY file
            HAVING count(DISTINCT suffix(value, '.0')) > 1 OR NOT bool_and(regexp_full_match(value, '-?\d+(\.0)?'))""",
            [self.columns[column]],
        )
        return not misfits.fetchall()

    def array(self, value: str) -> NDArray[Any]:
        """An SQL expression that is never null, for every row."""
        return np.asarray(self.db.sql(f"SELECT {value} AS value FROM {self.table}").fetchnumpy()["value"])

    def repeated_headers(self, columns: Mapping[str, Categorical]) -> None:
        """Reject the header where it comes again, as it does in files that were joined end to end."""
        again = self.kept
        for column, coded in columns.items():
            if column in self:
                if self.columns[column] not in coded.values:
                    return
                again = again & (coded.codes == coded.values.index(self.columns[column]))
        self.reject(again, "the header again")

    def reject(self, which: Bools | Ints, reason: str) -> None:
        """Leave rows out. A row is counted under the first reason that it meets."""
        rows = np.flatnonzero(which) if which.dtype == bool else np.sort(which.astype(np.intp))
        rows = rows[self.kept[rows]]
        if len(rows):
            self.kept[rows] = False
            self._record(reason, len(rows), self.places(rows[:EXAMPLES]))

    def _record(self, reason: str, rows: int, examples: list[str]) -> None:
        rejection = self.rejections.setdefault(reason, Rejection())
        rejection.rows += rows
        rejection.examples = (rejection.examples + examples)[:EXAMPLES]

    def places(self, rows: Ints) -> list[str]:
        """The file and line of each of a few rows, in ascending order."""
        files = np.searchsorted(self.starts, rows, side="right") - 1
        return [
            place
            for file in np.unique(files)
            for place in self.tables[file].places((rows[files == file] - self.starts[file]).tolist())
        ]

    def first_place(self, which: Bools) -> str:
        return self.places(np.flatnonzero(which)[:1])[0]

    def has_column(self, name: str) -> bool:
        return any(plain(name) in map(plain, table.header) for table in self.tables)

    def rejection_notes(self) -> list[str]:
        return [
            f"Rejected {counted(rejection.rows, 'row')} of the {self.role.name}: {reason} ({rejection.where()})."
            for reason, rejection in self.rejections.items()
        ]

    def require_some(self) -> None:
        if self.read and not self.kept.any():
            used = ", ".join(f"{ours}={self.columns[ours]}" for ours in self.role.aliases if ours in self)
            advice = f"The columns were read as {used}; --column changes that."
            raise InputError("\n".join([f"All {self.read:,} rows were rejected.", *self.rejection_notes(), advice]))
