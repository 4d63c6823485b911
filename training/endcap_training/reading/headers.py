"""Finds the header and the separator of a delimited file, by looking for the columns that we need."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from endcap.errors import InputError
from endcap_training.reading.columns import EVENTS, ITEMS, Role, match, missing_column
from endcap_training.reading.options import ReadOptions

HEADER_LINES = 50
MAX_COLUMNS = 2_000
SEPARATORS = (",", "\t", ";", "::", "|")


class NoHeaderError(InputError):
    """No line names the columns that are needed."""


@dataclass(frozen=True)
class Layout:
    header: list[str]
    separator: str
    skip: int = 0  # the lines before the first row
    quoted: bool = True

    def records(self, lines: Iterable[str]) -> Iterator[list[str]]:
        if self.quoted and len(self.separator) == 1:
            return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        return (line.rstrip("\n").split(self.separator) for line in lines)


MOVIELENS_RATINGS = ["user_id", "item_id", "rating", "timestamp"]
MOVIELENS_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical"
    " Mystery Romance Sci-Fi Thriller War Western"
)
MOVIELENS_ITEM = ["item_id", "title", "release_date", "video_release_date", "imdb_url", *MOVIELENS_GENRES.split()]
# MovieLens's older files have no header, but their names are well known.
MOVIELENS = {
    r"u\.data|u[1-5ab]\.(base|test)": (EVENTS, Layout(MOVIELENS_RATINGS, "\t", quoted=False)),
    r"ratings\.dat": (EVENTS, Layout(MOVIELENS_RATINGS, "::", quoted=False)),
    r"u\.item": (ITEMS, Layout(MOVIELENS_ITEM, "|", quoted=False)),
    r"movies\.dat": (ITEMS, Layout(["item_id", "title", "genres"], "::", quoted=False)),
}


def _header_at(lines: Sequence[str], start: int, separator: str) -> Layout:
    """The layout if the header began on this line. A quoted name may run on to the next ones."""
    layout = Layout([], separator, quoted=len(separator) == 1)
    rest = iter(lines[start:])
    header = [cell.strip() for cell in next(layout.records(rest))[: MAX_COLUMNS + 1]]
    return replace(layout, header=header, skip=len(lines) - len(list(rest)))


def find_layout(name: str, file_name: str, lines: Sequence[str], role: Role, options: ReadOptions) -> Layout:
    """`lines` start the file, and the header is the one among them that names the most of `role`'s columns."""
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if not filled:
        raise NoHeaderError(f"{name} is empty.")
    first = lines[filled[0]].strip()[:80]

    def first_line(separator: str) -> Layout:
        return _header_at(lines, filled[0], separator)

    def found(layout: Layout) -> dict[str, int]:
        return match(role, layout.header, options.columns, options.remembered_columns)

    candidates = [_header_at(lines, number, separator) for number in filled for separator in SEPARATORS]
    # Titles have spaces too, so a space separates only names that are all known.
    spaced = first_line(" ")
    if len(found(spaced)) == len(spaced.header):
        candidates.append(spaced)
    best = max(candidates, key=lambda layout: (len(found(layout)), len(layout.header)))
    if not role.lacking(found(best)):
        return best

    option, given = ("--items-header", options.items_header) if role is ITEMS else ("--header", options.header)
    if given and role in (EVENTS, ITEMS):
        for layout in map(first_line, (*SEPARATORS, " ")):
            if len(layout.header) == len(given):
                return replace(layout, header=list(given), skip=0)
        raise NoHeaderError(f"{option} names {len(given)} columns, but {name} starts with {first!r}.")
    for pattern, (meant_for, layout) in MOVIELENS.items():
        if re.fullmatch(pattern, file_name) and len(first_line(layout.separator).header) == len(layout.header):
            if meant_for is not role:
                raise NoHeaderError(f"{name} is MovieLens's {meant_for.name} file. Only a catalogue follows --items.")
            return layout

    if any(re.fullmatch(r"[-\d.: ]+", cell) for cell in best.header) and role in (EVENTS, ITEMS):
        example = "item_id,title" if role is ITEMS else ",".join(MOVIELENS_RATINGS)
        raise NoHeaderError(
            f"{name} has no header: it starts with {first!r}. Name its columns in order, as in {option} {example}."
        )
    message = missing_column(name, role, best.header, role.lacking(found(best)))
    hint = f" If the file has no header, name its columns with {option}." if role in (EVENTS, ITEMS) else ""
    raise NoHeaderError(f"{message}{'' if found(best) else hint}")
