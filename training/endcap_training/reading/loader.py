"""Opens the files of each role, and picks the sheets of workbooks."""

from collections.abc import Collection, Sequence
from pathlib import Path

from endcap.errors import InputError
from endcap_training.data.database import Database
from endcap_training.data.local_file import LocalFile
from endcap_training.reading import advice
from endcap_training.reading.columns import ITEMS, Role
from endcap_training.reading.formats import open_tables, reading
from endcap_training.reading.matching import Match, match_columns
from endcap_training.reading.options import ReadOptions
from endcap_training.reading.rows import Rows
from endcap_training.reading.sheets import choose_sheets, is_catalogue


class Loader:
    """Opens files as tables with their columns matched, and remembers the sheets that it has seen."""

    def __init__(self, db: Database, scratch: Path) -> None:
        self._db = db
        self._scratch = scratch
        self._copies = 0
        self._sheets: dict[LocalFile, list[Match]] = {}

    def open(
        self, sources: Sequence[LocalFile], role: Role, options: ReadOptions, events: Rows | None = None
    ) -> list[Match]:
        matches = []
        for file in sources:
            found = self._open_file(file, role, options)
            if not found:
                raise InputError(f"{file.name} is empty.")
            if found[0].table.sheet is not None:
                self._sheets.setdefault(file, found)
                found = choose_sheets(found, events)
            matches += found
        for match in matches:
            if not match.is_usable:
                raise advice.missing_column(match, matches)
        return matches

    def open_catalogue(self, sources: Sequence[LocalFile], events: Rows) -> list[Match]:
        """Without an items file, the catalogue may be another sheet of the events' workbook."""
        # A catalogue may have both `sku` and `product_id`. The one that the events use is the id.
        likely = {}
        if not any(match.layout_name for match in events.matches):
            likely["items.item_id"] = events.columns.get("item_id", "item_id")
        options = events.options.model_copy(update={"remembered_columns": likely | events.options.remembered_columns})
        if sources:
            return self.open(sources, ITEMS, options, events)
        catalogues = []
        for file, sheets in self._sheets.items():
            others = [str(sheet.table.sheet) for sheet in sheets if not sheet.is_usable]
            if others:
                catalogues += [
                    each for each in self._open_file(file, ITEMS, options, others) if is_catalogue(each, events)
                ]
        return choose_sheets(catalogues, events) if catalogues else []

    def notes_on_sheets(self, every_role: Sequence[Rows]) -> list[str]:
        roles = {table.name: rows.role for rows in every_role for table in rows.tables}
        notes = []
        for sheets in self._sheets.values():
            for sheet in sheets:
                if sheet.table.name not in roles:
                    notes.append(f"{sheet.table.name} has other columns, and wasn't read.")
                elif roles[sheet.table.name] is not sheet.role:
                    notes.append(f"{sheet.table.name} was read as {roles[sheet.table.name].name}.")
        return notes

    def _open_file(
        self, file: LocalFile, role: Role, options: ReadOptions, sheets: Collection[str] | None = None
    ) -> list[Match]:
        self._copies += 1
        with reading(file.name):
            tables = open_tables(self._db, file, role, options, self._scratch / f"{role.name}{self._copies}", sheets)
        return [match_columns(table, role, options) for table in tables]
