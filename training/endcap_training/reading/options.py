"""The settings that settle what a file leaves open."""

import io
from typing import Literal

from pydantic import BaseModel, FiniteFloat, field_validator

from endcap_training.reading.columns import SETTABLE


class ReadOptions(BaseModel, frozen=True, extra="forbid"):
    """The `[read]` table of `endcap.toml`. None leaves a choice to the data."""

    # Our name -> the file's, or "" to ignore it. `items.item_id` and `related.item_id` speak of those files alone.
    columns: dict[str, str] = {}
    remembered_columns: dict[str, str] = {}  # the previous release's `Dataset.columns`
    # Queries, which `endcap_training.inputs` runs before the reader starts.
    sql: str | None = None
    items_sql: str | None = None
    related_sql: str | None = None
    header: tuple[str, ...] = ()  # names the columns of events files that have no header
    items_header: tuple[str, ...] = ()
    encoding: str | None = None
    date_format: str | None = None  # day-first, month-first, or a strptime pattern
    decimal: Literal["point", "comma"] | None = None
    missing: tuple[str, ...] = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "\\N", "<NA>")
    liked_from: FiniteFloat | None = None
    zero_is_unrated: bool | None = None
    non_products: tuple[str, ...] | None = None

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        if unknown := sorted(columns.keys() - SETTABLE):
            known = ", ".join(name for name in SETTABLE if "." not in name)
            raise ValueError(f"{unknown[0]!r} isn't one of Endcap's columns, which go left of the =: {known}")
        return columns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{encoding!r} isn't a text encoding; try utf-8, cp1251 or shift_jis") from None
        return encoding

    @field_validator("date_format")
    @classmethod
    def _known_date_format(cls, date_format: str | None) -> str | None:
        if date_format not in (None, "day-first", "month-first") and "%" not in (date_format or ""):
            raise ValueError("give day-first, month-first, or a pattern such as '%d/%m/%Y %H:%M'")
        return date_format
