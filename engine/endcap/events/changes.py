"""Catalogue changes and erasures: what every worker must know, whichever release it serves."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import orjson

from endcap.events.erasure import Erasures, actor_digest

CHANGES = "changes.json"
ERASED = ""  # the field of a tombstone; no attribute can have this name

Value = str | float | bool | list[str] | None


class Change(NamedTuple):
    """One field of one item. A tombstone has the digest of an id as its subject, and the digest's key as its value."""

    subject: str
    field: str
    value: Value
    version: int = 0  # the store assigns them, always rising
    time: float = 0  # epoch seconds, by the store's clock


def as_change(row: Sequence[Any]) -> Change:
    """From its stored values. Where there is no time, as in format 1, the version is the time in microseconds."""
    subject, field, value, version, *time = row
    return Change(subject, field, value, version, time[0] if time else version / 1e6)


def tombstone(actor: str, key: str) -> Change:
    return Change(actor_digest(actor, key), ERASED, key)


class Changes:
    """The newest change to each field, from any number of stores and releases."""

    def __init__(self) -> None:
        self.latest: dict[tuple[str, str], Change] = {}
        self.erasures = Erasures()
        self.version = 0  # the highest

    def merge(self, changes: Iterable[Change]) -> list[Change]:
        """Take in the changes, and return those that were news. So is a known one whose time was corrected."""
        news = []
        for change in changes:
            known = self.latest.get(change[:2])
            if known is None or (change.version, -change.time) > (known.version, -known.time):
                self.latest[change[:2]] = change
                self.version = max(self.version, change.version)
                news.append(change)
                if change.field == ERASED:
                    self.erasures.add(change.subject, str(change.value), change.time)
        return news

    def write(self, path: Path) -> None:
        path.write_bytes(orjson.dumps(list(self.latest.values()), default=list))

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.of(path.read_bytes())

    @classmethod
    def of(cls, content: bytes) -> Self:
        changes = cls()
        changes.merge(map(as_change, orjson.loads(content)))
        return changes
