"""Which sheets of a workbook hold the log, and which the catalogue."""

import re
from collections.abc import Sequence

from endcap_training.reading.columns import EVENTS, ITEMS
from endcap_training.reading.matching import Match, match_columns
from endcap_training.reading.rows import Rows

PEOPLE = re.compile(r"user|customer|client|member|people|staff", re.IGNORECASE)
MIN_LISTED_SHARE = 0.5  # of the events' items, for a sheet to be taken as the catalogue unasked


def choose_sheets(sheets: Sequence[Match], events: Rows | None) -> list[Match]:
    """The best sheet that has the needed columns, and those that continue it under the same header.

    For a catalogue, give the `events`: the best is then no log, and lists the most of their items.
    """
    usable = [sheet for sheet in sheets if sheet.is_usable]
    if not usable:
        return [max(sheets, key=lambda sheet: len(sheet.paths))]
    if events is not None and len(usable) > 1 and usable[0].role is ITEMS:
        best = max(usable, key=lambda sheet: _fitness(sheet, events))
    else:
        best = usable[0]
    return [sheet for sheet in usable if sheet.table.header == best.table.header]


def is_catalogue(sheet: Match, events: Rows) -> bool:
    """Whether a sheet beside the log is clearly its catalogue."""
    if not sheet.is_usable or "title" not in sheet.paths:
        return False
    *is_of_items, listed_share, _ = _fitness(sheet, events)
    return all(is_of_items) and listed_share >= MIN_LISTED_SHARE


def _fitness(sheet: Match, events: Rows) -> tuple[bool, bool, float, int]:
    is_log = match_columns(sheet.table, EVENTS, events.options).is_usable
    is_about_people = bool(PEOPLE.search(sheet.table.sheet or ""))
    return not is_log, not is_about_people, _listed_share(sheet, events), len(sheet.paths)


def _listed_share(sheet: Match, events: Rows) -> float:
    if "item_id" not in events.stored or "item_id" not in sheet.paths:
        return 1.0
    cells = match_columns(sheet.table, ITEMS, events.options).cells
    listed = cells.first(sheet.paths["item_id"])
    ((share,),) = events.db.sql(f"""
        SELECT avg((id IN (SELECT {listed} FROM ({cells.query()}) WHERE {listed} IS NOT NULL))::INTEGER)
        FROM (SELECT DISTINCT trim({events.stored["item_id"]}) AS id FROM {events.table})""").fetchall()
    return 1.0 if share is None else float(share)
