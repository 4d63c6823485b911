"""Files with one basket a line, such as `milk,bread,eggs`."""

import csv
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import orjson

from endcap.layouts.layout import plain
from endcap_training.reading.tables import SAMPLE_ROWS

SEPARATORS = (",", "\t", ";", "|")
NUMBERED_HEADING = re.compile(r"(?:item|product)(\d+)")


def baskets_to_json(copy: Path) -> Path:
    """Write each line as an order with a list of items. Order ids begin with the copy's name, so files share none."""
    converted = copy.with_suffix(".jsonl")
    with copy.open(encoding="utf-8") as text, converted.open("wb") as out:
        lines = list(islice(text, SAMPLE_ROWS))
        separator = _find_separator(lines)
        has_header = _has_header(list(csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        text.seek(0)
        first_item = 0
        for number, cells in enumerate(csv.reader(text, delimiter=separator, skipinitialspace=True)):
            if number == 0 and has_header:
                # Before `Item 1` there may be a count or an order's number.
                first_item = next((index for index, cell in enumerate(cells) if plain(cell).endswith("1")), 0)
                continue
            items = [cell for cell in cells[first_item:] if cell.strip()]
            if len(cells) == 1 and items:  # a whole line in quotes
                items = items[0].split(separator)
            if items:
                basket = {"order_id": f"{copy.name} basket {number}", "item_id": items}
                out.write(orjson.dumps(basket, option=orjson.OPT_APPEND_NEWLINE))
    return converted


def _find_separator(lines: Sequence[str]) -> str:
    """The one in the most lines. Names have spaces, so a space separates only where nothing else does."""
    counts = {separator: sum(separator in line for line in lines) for separator in SEPARATORS}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else " "


def _has_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row is a word such as `Products`, or `Item 1`, `Item 2` and so on, which no basket holds."""
    if not rows or any(set(row) & set(rows[0]) for row in rows[1:]):
        return False
    names = [plain(cell) for cell in rows[0]]
    if len(names) == 1:
        return names[0] in ("items", "products", "basket")
    numbers = [heading[1] for heading in map(NUMBERED_HEADING.fullmatch, names) if heading]
    return len(numbers) >= max(2, len(names) - 1) and numbers == [str(n + 1) for n in range(len(numbers))]
