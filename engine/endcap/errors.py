"""The failures that are reported to a user as a message, never as a traceback."""

from pydantic import ValidationError


class EndcapError(Exception):
    """A failure whose message says what to change."""


class InputError(EndcapError):
    """A file, an option or a parameter is wrong."""


class NotFoundError(EndcapError):
    """The caller named something that doesn't exist."""


class ReleaseError(EndcapError):
    """A release is missing, damaged or in a newer format."""


class StoreError(EndcapError):
    """The store failed or was late."""


def wrong_settings(model: str, error: ValidationError) -> InputError:
    problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return InputError(f"The settings of {model} are wrong. {problems}")
