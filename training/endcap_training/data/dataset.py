"""What the readers hand to training: numbered columns, with the callers' ids beside them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from endcap.arrays import Bools, Floats, Ints
from endcap.events.changes import Value
from endcap.events.event import MAX_SECONDS_AHEAD
from endcap.histories import RECORD

__all__ = ["Dataset", "Events", "Value"]

STRAGGLERS, SILENCE = 0.03, 14 * 24 * 3600  # a share of the events, and seconds


@dataclass(frozen=True)
class Events:
    """One row an event, sorted by actor, time, basket and item, so that the files' row order never matters.

    An actor is a user or, numbered after the users, a guest's session or order.
    """

    actor: Ints
    item: Ints
    time: Floats  # epoch seconds, or the position, or 0 when the rows have no order
    order: Ints  # the order that the row belongs to, or -1
    event_type: Ints  # indexes `Dataset.event_types`
    rating: Floats  # NaN when unrated
    weight: Floats  # from `endcap.interest`; 0 is seen but not liked
    key: Ints  # the first 8 bytes of the MD5 of `event_id`, big-endian and unsigned; 0 without one

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        """A column that is one value, broadcast, stays so. In most logs those would be nearly half of a copy."""
        columns, item = {column.name: getattr(self, column.name) for column in fields(self)}, self.item[rows]
        taken = {
            name: np.broadcast_to(column[0], len(item)) if _is_blank(column) else column[rows]
            for name, column in columns.items()
            if name != "item"
        }
        return type(self)(item=item, **taken)


def _is_blank(column: Ints | Floats) -> bool:
    return column.strides == (0,) and len(column) > 0


@dataclass(frozen=True)
class Dataset:
    events: Events
    user_ids: Sequence[str]  # sorted
    item_ids: Sequence[str]  # sorted; every item of the events, the catalogue and the related file
    actors: int  # users plus guests
    event_types: Sequence[str]
    ordering: Literal["timestamp", "position", "none"]
    liked_from: float | None = None  # the lowest rating that counts as liked
    # A column a name, aligned with `item_ids`, each of one type. `available` holds booleans.
    attributes: dict[str, list[Value]] = field(default_factory=dict)
    session_ids: Sequence[str] = ()  # sorted; of the first guests. The other guests are orders.
    sign_ins: Sequence[tuple[str, str]] = ()  # each of those sessions that a user was in before, and that user
    related: dict[str, Ints] = field(default_factory=dict)  # [links, 2] item numbers for each relation
    columns: dict[str, str] = field(default_factory=dict)  # our name for a column -> the file's
    summary: dict[str, Any] = field(default_factory=dict)  # JSON; what `endcap check` reports

    @cached_property
    def median_weight(self) -> float:
        strengths = self.events.weight[self.events.weight > 0]
        return float(np.quantile(strengths, 0.5, method="lower")) if len(strengths) else 1.0

    @cached_property
    def last_event(self) -> float:
        """The newest time, or 0 without clock times. Rows dated in the future don't count, unless all are."""
        if self.ordering != "timestamp":
            return 0.0
        times = self.events.time
        return float(times.max(initial=0, where=times <= time.time() + MAX_SECONDS_AHEAD) or times.max(initial=0))

    @cached_property
    def end(self) -> float:
        """The time that ages are counted from: the last event's, unless a few came after a long silence.

        Those are mistyped dates, or the first live events after an old export, and they mustn't fade all the others.
        """
        if not self.last_event:
            return 0.0
        times = self.events.time
        tail = np.unique(times[times >= np.quantile(times, 1 - STRAGGLERS, method="higher")])
        return float(tail[:-1][np.diff(tail) > SILENCE].min(initial=self.last_event))

    def records_of(self, events: Events) -> NDArray[np.void]:
        """Some of its events, as the engine reads them."""
        records = np.zeros(len(events), RECORD)
        records["time"], records["item"], records["kind"] = events.time, events.item, events.event_type
        records["weight"], records["rating"] = events.weight / self.median_weight, events.rating
        return records
