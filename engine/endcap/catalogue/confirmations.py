"""A confirmation records that a caller sent values which a release has already, as a nightly feed mostly does.

Those values must still win over an older items file and survive a rollback, so they can't just be ignored. One row
names the items, their fields and the releases, and no value. A worker that serves such a release has nothing to do.
Any other reader looks the values up there, and takes them as changes.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self, cast

import orjson
from xxhash import xxh3_128_hexdigest

from endcap.catalogue.files import SavedCatalogue
from endcap.events.changes import CONFIRMED, Change, Changes

ItemsByFields = Mapping[tuple[str, ...], Sequence[str]]


class Confirmation(NamedTuple):
    items: str  # JSON pairs of fields and item ids; a worker seldom needs to parse it
    as_of: int  # the version at which the values were compared; a change that raced with the comparison wins
    release_ids: Sequence[str]  # each has the values; none stands for the release that the row is saved in

    @classmethod
    def create(cls, items: ItemsByFields, as_of: int, release_ids: Sequence[str]) -> Self:
        return cls(orjson.dumps(list(items.items())).decode(), as_of, release_ids)

    @classmethod
    def of(cls, row: Change) -> Self:
        items, as_of, *release_ids = cast(list[str], row.value)
        return cls(items, int(as_of), release_ids)

    def row(self, version: int = 0, time: float = 0) -> Change:
        """Its subject is a digest of the items, so that each night's row replaces that of the night before."""
        subject = xxh3_128_hexdigest("".join([self.items, *self.release_ids]).encode())
        return Change(subject, CONFIRMED, [self.items, str(self.as_of), *self.release_ids], version, time)


def confirmed_changes(row: Change, saved: SavedCatalogue, known: Changes) -> Iterator[Change]:
    """The changes that a confirmation stands for, but for those that a later change has replaced."""
    confirmation = Confirmation.of(row)
    for fields, item_ids in orjson.loads(confirmation.items):
        for item_id in item_ids:
            item = saved.ids.find(item_id)
            for field in fields:
                other = known.latest.get((item_id, field))
                if other is None or other.version <= confirmation.as_of:
                    value = saved.columns[field].saved(item) if field in saved.columns else None
                    yield Change(item_id, field, value, row.version, row.time)
