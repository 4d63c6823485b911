"""Finds the header and the separator of a delimited file, by looking for the columns that we need."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from endcap.errors import InputError
from endcap_training.reading.columns import EVENTS, ITEMS, Role, match, missing_column
from endcap_training.reading.options import ReadOptions

HEADER_LINES = 50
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


def cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(Layout([], separator).records([line]), [])]


def find_layout(name: str, file_name: str, lines: Sequence[str], role: Role, options: ReadOptions) -> Layout:
    """`lines` start the file, and the header is the one among them that names the most of `role`'s columns."""
    first = next((line for line in lines if line.strip()), None)
    if first is None:
        raise NoHeaderError(f"{name} is empty.")

    def found(layout: Layout) -> dict[str, int]:
        return match(role, layout.header, options.columns, options.remembered_columns)

    candidates = [
        Layout(cells(line, separator), separator, number, quoted=len(separator) == 1)
        for number, line in enumerate(lines, 1)
        for separator in SEPARATORS
        if separator in line or (separator == "," and line.strip())
    ]
    # Titles have spaces too, so a space separates only names that are all known.
    spaced = Layout(cells(first, " "), " ", lines.index(first) + 1)
    if len(found(spaced)) == len(spaced.header):
        candidates.append(spaced)
    best = max(candidates, key=lambda layout: (len(found(layout)), len(layout.header)))
    if not role.lacking(found(best)):
        return best

    option, given = ("--items-header", options.items_header) if role is ITEMS else ("--header", options.header)
    if given and role in (EVENTS, ITEMS):
        for separator in (*SEPARATORS, " "):
            if len(cells(first, separator)) == len(given):
                return Layout(list(given), separator, quoted=len(separator) == 1)
        raise NoHeaderError(f"{option} names {len(given)} columns, but {name} starts with {first.strip()[:80]!r}.")
    for pattern, (meant_for, layout) in MOVIELENS.items():
        if re.fullmatch(pattern, file_name) and len(cells(first, layout.separator)) == len(layout.header):
            if meant_for is not role:
                raise NoHeaderError(f"{name} is MovieLens's {meant_for.name} file. Only a catalogue follows --items.")
            return layout

    if any(re.fullmatch(r"[-\d.: ]+", cell) for cell in best.header) and role in (EVENTS, ITEMS):
        example = "item_id,title" if role is ITEMS else ",".join(MOVIELENS_RATINGS)
        raise NoHeaderError(
            f"{name} has no header: it starts with {first.strip()[:80]!r}. "
            f"Name its columns in order, as in {option} {example}."
        )
    message = missing_column(name, role, best.header, role.lacking(found(best)))
    hint = f" If the file has no header, name its columns with {option}." if role in (EVENTS, ITEMS) else ""
    raise NoHeaderError(f"{message}{'' if found(best) else hint}")
