"""A list's `request_id` says where it was shown and in which A/B arm, so that no list has to be remembered.

It is `SHELF~RANDOM` or `SHELF~EXPERIMENT.ARM.PERSON.RANDOM`. Format 1 made the same without `SHELF~`.
"""

import random
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

MAX_SHELF_LENGTH = 100  # once percent-encoded, so that the whole is a valid id


class Assignment(NamedTuple):
    """A person's arm in an experiment."""

    experiment: str
    arm: str
    person: str  # a digest, which differs from one experiment to the next


class Origin(NamedTuple):
    shelf: str | None  # the list's scenario or, without one, its route, such as `next-item`
    assignment: Assignment | None = None


def new_request_id(shelf: str, assignment: Assignment | None = None) -> str:
    nonce = random.getrandbits(64).to_bytes(8).hex()
    if assignment is None:
        return f"{_encoded(shelf)}~{nonce}"
    return f"{_encoded(shelf)}~{'.'.join(assignment)}.{nonce[:8]}"


def origin_of(request_id: str) -> Origin:
    """Callers can send any text, so the names may be of no real shelf or arm."""
    shelf, _, rest = request_id.rpartition("~")
    parts = rest.split(".")
    return Origin(unquote(shelf) or None, Assignment(*parts[:3]) if len(parts) == 4 else None)


@lru_cache(1024)
def _encoded(shelf: str) -> str:
    while len(quote(shelf, safe="")) > MAX_SHELF_LENGTH:
        shelf = shelf[:-1]
    return quote(shelf, safe="")
