"""The failures that are reported to a user as a message, never as a traceback."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError

MAX_MISTAKES_SHOWN = 5
MAX_MISTAKES_READ = 10_000


class EndcapError(Exception):
    """A failure whose message says what to change."""

    python_message: str | None = None  # the message with Python's keywords in place of the commands' options

    def __str__(self) -> str:
        return self.python_message or super().__str__()


class InputError(EndcapError):
    """A file, an option or a parameter is wrong."""


class NotFoundError(EndcapError):
    """The caller named something that doesn't exist."""


class ReleaseError(EndcapError):
    """A release is missing, damaged or in a newer format."""


class StoreError(EndcapError):
    """The store failed or was late."""


class ServiceError(EndcapError):
    """The service couldn't be reached, or refused a call for a reason other than its content."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def printable(text: str) -> str:
    """Text from a user's file with its control characters spelt out, so that it can't drive the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def wrong_settings(model: str, error: "ValidationError") -> InputError:
    problems = []
    for each in error.errors():
        setting = ".".join(map(str, each["loc"]))
        problems.append(f"{setting}: {each['msg']}")
    return InputError(f"The settings of {model} are wrong. {'; '.join(problems)}")


def invalid(error: "ValidationError") -> InputError:
    """Name the first few mistakes. The input is never echoed: it may be megabytes long."""
    if error.error_count() > MAX_MISTAKES_READ:
        return InputError(f"The request has {error.error_count():,} mistakes; are its field names right?")
    return InputError(describe_mistakes(error.errors(include_url=False, include_context=False, include_input=False)))


def describe_mistakes(mistakes: Sequence[Mapping[str, Any]]) -> str:
    """`mistakes` are as pydantic lists them."""
    shown = []
    for each in mistakes[:MAX_MISTAKES_SHOWN]:
        where = ".".join(str(part)[:80] for part in each["loc"])
        what = "Unknown parameter" if each["type"] == "extra_forbidden" else each["msg"].removeprefix("Value error, ")
        shown.append(f"{where}: {what}" if where else what)
    more = len(mistakes) - MAX_MISTAKES_SHOWN
    return "; ".join(shown) + (f"; and {more} more." if more > 0 else ".")
