"""Dates as attributes: ISO 8601 text for callers, and epoch seconds in a column."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Self

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")
YEAR_OR_MONTH = re.compile(r"\d{4}(-\d\d)?")
LOCAL_DATE = re.compile(
    r"""(
        \d\d?/\d\d?/\d\d(\d\d)?               # 10/15/25
      | \d\d?[.-]\d\d?[.-]\d{4}               # 15.10.2025
      | \d\d?[ -][a-z]{3,9}[ -]\d\d(\d\d)?    # 15-Oct-25
      | [a-z]{3,9}\.?[ ]\d\d?,?[ ]\d{4}       # Oct 15, 2025
    )($|[ ]\d\d?:)""",
    re.VERBOSE | re.IGNORECASE,
)


class Date(str):
    """The value of a date attribute: `2025-10-15` at midnight UTC, and otherwise `2025-10-15T08:30:00Z`.

    It is a string, so that replies, files and models take it as the text that it is.
    """

    __slots__ = ()

    @classmethod
    def at(cls, seconds: float) -> Self:
        moment = EPOCH + timedelta(seconds=seconds // 1)
        text = moment.isoformat().removesuffix("+00:00") + "Z"
        return cls(text.removesuffix("T00:00:00Z"))


def parse_date(text: str) -> float | None:
    """The whole epoch seconds of an ISO date, or of a date and time, in UTC unless it says otherwise."""
    if ISO_DATE.fullmatch(text):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text)
            moment = moment.replace(tzinfo=moment.tzinfo or UTC, microsecond=0)
            return moment.astimezone(UTC).timestamp()
    return None


def complete_date(literal: str) -> str:
    """In a filter, `2025` and `2025-10` stand for their first day."""
    return (literal + "-01-01")[:10] if YEAR_OR_MONTH.fullmatch(literal) else literal


def is_local_date(text: str) -> bool:
    """Whether it looks like `10/15/2025` or `15 Oct 2025`. Such dates don't sort as text."""
    return bool(LOCAL_DATE.match(text))
