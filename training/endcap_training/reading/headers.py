"""Finds the header and the separator of a delimited file, by looking for the columns that we need."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from endcap.errors import InputError
from endcap.layouts.layout import plain
from endcap_training.reading.columns import EVENTS, ITEMS, Role, index_names
from endcap_training.reading.options import ReadOptions
from endcap_training.reading.recognition import recognise

MAX_HEADER_LINE = 50
MAX_COLUMNS = 2_000
SEPARATORS = (",", "\t", ";", "::", "|")


class MissingColumnError(InputError):
    """A table lacks the columns that are needed."""


@dataclass(frozen=True)
class Dialect:
    header: list[str]
    separator: str
    skip: int = 0  # the lines before the first row
    quoted: bool = True
    layout_name: str | None = None  # if that gave the header

    def records(self, lines: Iterable[str]) -> Iterator[list[str]]:
        if self.quoted and len(self.separator) == 1:
            return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        return (line.rstrip("\n").split(self.separator) for line in lines)


def find_dialect(name: str, file_name: str, lines: Sequence[str], role: Role, options: ReadOptions) -> Dialect:
    """`lines` start the file. The header is the one that has a known layout, or names the most of `role`'s columns."""
    filled = [number for number, line in enumerate(lines[:MAX_HEADER_LINE]) if line.strip()]
    if not filled:
        raise MissingColumnError(f"{name} is empty.")
    unforced = options.model_copy(update={"layout": None})

    def has_layout(dialect: Dialect) -> bool:
        return len(dialect.header) > 1 and recognise(dialect.header, role, unforced) is not None

    def found(dialect: Dialect) -> set[str]:
        return _columns_in(dialect.header, role, options)

    candidates = [_header_at(lines, number, separator) for number in filled for separator in SEPARATORS]
    # Titles have spaces too, so a space separates only names that are all known.
    spaced = _header_at(lines, filled[0], " ")
    if len(found(spaced)) == len(spaced.header):
        candidates.append(spaced)
    # Of the lines with as many filled cells, only the first can be a header.
    widths = {(each.separator, sum(map(bool, each.header))): each for each in reversed(candidates)}
    if known := next(filter(has_layout, sorted(widths.values(), key=lambda each: each.skip)), None):
        return known
    best = max(candidates, key=lambda dialect: (len(found(dialect)), len(dialect.header)))
    if not role.lacking(found(best)):
        return best
    first_lines = {separator: _header_at(lines, filled[0], separator) for separator in (*SEPARATORS, " ")}
    if without_header := _named_by_option(name, first_lines, role, options):
        return without_header
    for layout_name, layout in options.all_layouts().items():
        if layout.file_name and re.fullmatch(layout.file_name, file_name):
            headerless = Dialect(list(layout.header), layout.separator, 0, layout.separator == ",", layout_name)
            if len(next(headerless.records(lines[filled[0] :]))) == len(layout.header):
                return headerless
    return best if found(best) else max((first_lines[each] for each in SEPARATORS), key=lambda each: len(each.header))


def header_option(role: Role) -> str | None:
    return {EVENTS.name: "--header", ITEMS.name: "--items-header"}.get(role.name)


def _header_at(lines: Sequence[str], start: int, separator: str) -> Dialect:
    """The dialect if the header began on this line. A quoted name may run on to the next ones."""
    dialect = Dialect([], separator, quoted=len(separator) == 1)
    rest = iter(lines[start:])
    header = [cell.strip() for cell in next(dialect.records(rest))[: MAX_COLUMNS + 1]]
    return replace(dialect, header=header, skip=len(lines) - len(list(rest)))


def _columns_in(header: Sequence[str], role: Role, options: ReadOptions) -> set[str]:
    names = index_names(header)
    wishes = [*role.given(options.columns).items(), *role.chosen(options.remembered_columns).items()]
    forced = options.layout and options.all_layouts().get(options.layout)
    if forced:
        wishes += [(column, path) for column, paths in forced.columns.items() for path in paths]
    named = {column for column, path in wishes if plain(path) in names or plain(path.split(".")[0]) in names}
    return named | role.match(header).keys()


def _named_by_option(name: str, first_lines: dict[str, Dialect], role: Role, options: ReadOptions) -> Dialect | None:
    header = {EVENTS.name: options.header, ITEMS.name: options.items_header}.get(role.name)
    if not header:
        return None
    for dialect in first_lines.values():
        if len(dialect.header) == len(header):
            return replace(dialect, header=list(header), skip=0)
    start = ",".join(first_lines[","].header)[:80]
    raise MissingColumnError(f"{header_option(role)} names {len(header)} columns, but {name} starts with {start!r}.")
