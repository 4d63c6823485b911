"""Dates as attributes: ISO 8601 text for callers, and epoch seconds in a column."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Self

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")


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
