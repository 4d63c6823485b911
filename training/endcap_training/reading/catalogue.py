"""The items file and the related file."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse, islice

import numpy as np
import orjson

from endcap.arrays import Ints
from endcap.errors import InputError
from endcap_training.data.dataset import Value
from endcap_training.reading.categorical import Categorical
from endcap_training.reading.columns import plain
from endcap_training.reading.headers import MOVIELENS_GENRES, MOVIELENS_ITEM
from endcap_training.reading.numbers import parse, readings
from endcap_training.reading.rows import Rows, counted
from endcap_training.reading.sorting import sort_order

RELATIONS = ("also_viewed", "bought_after_viewing", "also_bought", "bought_together")
AVAILABLE = {
    **dict.fromkeys(["true", "t", "yes", "y", "instock", "available", "active", "preorder", "backorder"], True),
    **dict.fromkeys(["false", "f", "no", "n", "outofstock", "unavailable", "soldout", "discontinued"], False),
}
ALWAYS_TEXT = ("title", "image", "group_id")
# A float would lose a leading zero or a sixteenth digit.
CODE = re.compile(r"0\d.*|-?\d{16,}")


@dataclass(frozen=True)
class Catalogue:
    item_ids: list[str]
    attributes: dict[str, dict[str, Value]]  # attribute -> item id -> value


def read_catalogue(rows: Rows) -> Catalogue:
    item = rows.ids("item_id")
    texts = {
        column: rows.text(column, missing=rows.options.missing, is_id=True)
        if column in ("group_id", "image")
        else rows.text(column)
        for column in rows.columns
        if column != "item_id"
    }
    rows.repeated_headers({"item_id": item, **texts})
    untitled = texts["title"].codes < 0 if "title" in texts else np.ones(len(rows), bool)
    totals = item.spread([plain(item_id) in ("total", "grandtotal") for item_id in item.values], False, bool)
    totals[np.setdiff1d(np.flatnonzero(totals), rows.starts - 1)] = False
    rows.reject(totals & untitled, "a total, not an item")
    _reject_repeats(rows, item, list(texts.values()))
    rows.require_some()

    kept = np.flatnonzero(rows.kept)
    item_ids = [item.values[code] for code in item.codes[kept].tolist()]
    attributes = {}
    for column, text in texts.items():
        text = text.only(rows.kept)
        values = [*_interpret(rows, column, text), None]
        cells = zip(item_ids, text.codes[kept].tolist(), strict=True)
        if filled := {item_id: values[code] for item_id, code in cells if values[code] is not None}:
            attributes[column] = filled
    if any(table.header == MOVIELENS_ITEM for table in rows.tables):
        flags = {genre: attributes.pop(genre, {}) for genre in MOVIELENS_GENRES.split()}
        attributes["genres"] = {
            item_id: [genre for genre in flags if flags[genre].get(item_id)] for item_id in item_ids
        }
    return Catalogue(item_ids, attributes)


def _reject_repeats(rows: Rows, item: Categorical, texts: list[Categorical]) -> None:
    """Of the rows for one item keep the fullest, and let their text break a tie so that row order can't."""
    kept = np.flatnonzero(rows.kept)
    gaps = np.zeros(len(kept), np.int32)
    for text in texts:
        gaps += text.codes[kept] < 0
    kept = kept[sort_order(item.codes[kept], gaps, *(text.codes[kept] for text in texts))]
    rows.reject(kept[1:][np.diff(item.codes[kept]) == 0], "another row has the same item_id")


def _interpret(rows: Rows, column: str, text: Categorical) -> list[Value]:
    """The meaning of each distinct value, all of one type."""
    if column in ALWAYS_TEXT:
        return list(text.values)
    missing = [value in rows.options.missing for value in text.values]
    given = [value for value, absent in zip(text.values, missing, strict=True) if not absent]
    if column == "available":
        return [None if absent else _availability(rows, text, code) for code, absent in enumerate(missing)]
    words = list(islice(filterfalse(readings, given), len(given) // 10 + 1))
    if column == "price" or (given and not words and not any(map(CODE.fullmatch, given))):
        numbers = parse(rows, column, text)
        if (unreadable := text.spread(np.isnan(numbers) & ~np.array(missing, bool), False, bool)).any():
            rows.notes.append(
                f"Left out the {column} of {counted(unreadable.sum(), 'item')}: it isn't a number, "
                f"like {text.values[text.codes[unreadable.argmax()]][:40]!r} ({rows.first_place(unreadable)})."
            )
        return [None if math.isnan(number) else number for number in numbers]
    if 0 < len(words) <= len(given) / 10:
        place = rows.first_place(text.codes == text.values.index(words[0]))
        rows.notes.append(f"{column} is read as text, not as numbers, because of {words[0][:40]!r} ({place}).")
    arrays = [_json_list(value) for value in text.values]
    if any(array is not None for array in arrays) or any("|" in value and "://" not in value for value in given):
        parts = (value.split("|") if array is None else array for value, array in zip(text.values, arrays, strict=True))
        return [list(dict.fromkeys(filter(None, map(str.strip, part)))) or None for part in parts]
    return list(text.values)


def _json_list(text: str) -> list[str] | None:
    """Lists in Parquet and JSON files arrive as JSON text."""
    if text.startswith("["):
        with suppress(orjson.JSONDecodeError):
            return _leaves(orjson.loads(text))
    return None


def _leaves(values: list[object]) -> list[str]:
    nested = (value if isinstance(value, list) else [value] for value in values)
    return [str(leaf) for value in nested for leaf in value if leaf is not None]


def _availability(rows: Rows, text: Categorical, code: int) -> bool:
    value = text.values[code]
    if stock := readings(value):
        return min(stock.values()) > 0
    if plain(value) in AVAILABLE:
        return AVAILABLE[plain(value)]
    raise InputError(
        f"{rows.first_place(text.codes == code)}: {value[:40]!r} in {rows.columns['available']} doesn't say whether "
        "the item is available. Write true or false, or ignore the column with --column available=."
    )


@dataclass(frozen=True)
class Links:
    item: Categorical
    related_item: Categorical
    relation: Ints  # indexes `RELATIONS`


def read_links(rows: Rows) -> Links:
    item, related_item, spelled = rows.ids("item_id"), rows.ids("related_item_id"), rows.text("relation")
    known = {plain(name): number for number, name in enumerate(RELATIONS)}
    relation = spelled.spread([known.get(plain(name), -1) for name in spelled.values], -1, np.int8)
    rows.reject(relation < 0, f"the relation isn't one of {', '.join(RELATIONS)}")
    rows.require_some()
    return Links(item.used(rows.kept), related_item.used(rows.kept), relation[rows.kept])
