"""Catalogue changes and erasures: what every worker must know, whichever release it serves."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import orjson

CHANGES = "changes.json"
ERASED = ""  # the field of a tombstone; no attribute can have this name

Value = str | float | bool | list[str] | None


class Change(NamedTuple):
    """One field of one item. A tombstone has the digest of an id as its subject, and the digest's key as its value."""

    subject: str
    field: str
    value: Value
    stamp: int = 0  # epoch microseconds; the store assigns them, always rising

    @property
    def time(self) -> float:
        return self.stamp / 1e6


def _digest(actor: str, key: str) -> str:
    return hashlib.blake2b(actor.encode(), key=key.encode(), digest_size=16).hexdigest()


def tombstone(actor: str, key: str) -> Change:
    return Change(_digest(actor, key), ERASED, key)


class Changes:
    """The newest change to each field, from any number of stores and releases."""

    def __init__(self) -> None:
        self.latest: dict[tuple[str, str], Change] = {}
        self.keys: set[str] = set()

    def merge(self, changes: Iterable[Change]) -> list[Change]:
        """Take in the changes, and return those that were news."""
        news = []
        for change in changes:
            known = self.latest.get(change[:2])
            if known is None or change.stamp > known.stamp:
                self.latest[change[:2]] = change
                news.append(change)
                if change.field == ERASED:
                    self.keys.add(str(change.value))
        return news

    def erased_at(self, actor: str) -> float | None:
        stones = (self.latest.get((_digest(actor, key), ERASED)) for key in self.keys)
        return max((stone.time for stone in stones if stone), default=None)

    def erases(self, actor: str, time: float) -> bool:
        """Whether the actor was erased after this time."""
        erased_at = self.erased_at(actor)
        return erased_at is not None and time <= erased_at

    def write(self, path: Path) -> None:
        path.write_bytes(orjson.dumps(list(self.latest.values()), default=list))

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.of(path.read_bytes())

    @classmethod
    def of(cls, content: bytes) -> Self:
        changes = cls()
        changes.merge(map(Change._make, orjson.loads(content)))
        return changes
