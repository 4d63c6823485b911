"""Applies a layout to one JSON document, such as a webhook's. The file reader does the same to whole tables, in SQL.

A document has no other rows and no numbered columns, so the marks `^` and `#` aren't read.
"""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from endcap.layouts.layout import ANYTHING, COMPARISON, MISSING_MARKS, SPREADSHEET_GUARD, TEMPLATE_CELL, Layout, Rule
from endcap.layouts.paths import look_up, parse_path

OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Row(NamedTuple):
    """A document with only one of its lines, variants or products."""

    layout: Layout
    document: Mapping[str, Any]

    def text(self, path: str) -> str | None:
        """A cell or a template without padding, and None if it is empty."""
        parts = TEMPLATE_CELL.split(path)
        if len(parts) > 1:
            texts = [self.text(part) if index % 2 else part for index, part in enumerate(parts)]
            return None if None in texts else "".join(map(str, texts))
        value = next(iter(look_up(self.document, path)), "")
        text = str(value).lower() if isinstance(value, bool) else str(value).strip()
        if text in ("", self.layout.empty.get(path)):
            return None
        return re.sub(SPREADSHEET_GUARD, r"\1", text)

    def column(self, name: str) -> str | None:
        """The first of a column's paths that is neither empty nor a mark of a missing value."""
        missing_ids = self.layout.missing_ids if name.endswith("_id") or name == "item_name" else ()
        texts = map(self.text, self.layout.columns.get(name, ()))
        return next((text for text in texts if text and text not in (*MISSING_MARKS, *missing_ids)), None)

    def number(self, name: str) -> float | None:
        return as_number(self.column(name))

    def item_id(self) -> str | None:
        return self.column("item_id") or self.column("item_name")

    def holds(self, rules: Sequence[Rule]) -> bool:
        return any(
            all(self._passes(*test) for test in rule.when.items())
            and not any(self._passes(*test) for test in rule.unless.items())
            for rule in rules
        )

    def label(self, labels: Mapping[str, Sequence[Rule]]) -> str | None:
        """The first whose rules hold."""
        return next((label for label, rules in labels.items() if self.holds(rules)), None)

    def _passes(self, path: str, values: Sequence[str]) -> bool:
        if not _has(self.document, path):
            return False
        text = self.text(path)
        if text is None or text in MISSING_MARKS:
            return "" in values
        return any(_matches(text, value) for value in values)


def rows_of(layout: Layout, document: Mapping[str, Any]) -> list[Row]:
    """A row for each element of the lists along the path of the items' ids."""
    paths = (*layout.columns.get("item_id", ()), *layout.columns.get("item_name", ()))
    item_path = next((path for path in paths if _has(document, path)), "")
    keys = [step.key for step in parse_path(item_path)]
    return [Row(layout, each) for each in _expand(document, keys)]


def as_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def _has(document: Mapping[str, Any], path: str) -> bool:
    """As a file has a path if it has the column that the path starts in."""
    return any(step.key in document for step in parse_path(path)[:1])


def _expand(document: Any, keys: Sequence[str]) -> list[Any]:
    if not keys or not isinstance(document, dict):
        return [document]
    elements = look_up(document, keys[0]) or [None]
    return [document | {keys[0]: inner} for element in elements for inner in _expand(element, keys[1:])]


def _matches(text: str, value: str) -> bool:
    if comparison := COMPARISON.fullmatch(value):
        number = as_number(text)
        return number is not None and OPERATORS[comparison[1]](number, float(comparison[2]))
    if value.isascii() and value.isdecimal():
        return as_number(text) == float(value)
    return value == ANYTHING or text.lower() == value.lower()
