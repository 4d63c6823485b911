"""The events that a release was trained on, and how live ones join them to make histories."""

import struct
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from endcap.arrays import Bools, Floats, Ints, mapped
from endcap.catalogue.catalogue import Catalogue
from endcap.events.event import Event
from endcap.events.weights import DEFAULT_EVENT_TYPE, IMPRESSION, event_weight
from endcap.histories import DAY, RECORD, Histories
from endcap.manifest import Manifest
from endcap.pipeline.request import LiveHistory, Query
from endcap.vocabulary import Vocabulary

STALE = 30 * DAY
_pack_head, _pack_tail = struct.Struct("<di").pack, struct.Struct("<ffHH").pack


def came_live(times: Floats, keys: Ints) -> Bools:
    """In a log that has positions or no order, which events came through the API, and so have clock times."""
    live: Bools = (times > 1e9) & (keys != 0)
    return live


class TrainedEvents:
    """Every event that a release was trained on, actor by actor."""

    def __init__(self, folder: Path, manifest: Manifest, catalogue: Catalogue) -> None:
        self.users = Vocabulary(folder / "users")
        self._manifest, self._catalogue = manifest, catalogue
        self._events, self._offsets = mapped(folder / "events.npy"), mapped(folder / "offsets.npy").data
        self._bytes = self._events.view(np.uint8).data
        self._keys = mapped(folder / "keys.npy") if (folder / "keys.npy").exists() else None
        self.event_types = {name: kind for kind, name in enumerate(manifest.event_types)}
        # A log that ended long before its training, as a demo's does, is taken to have ended just then.
        self._lag = lag if (lag := manifest.created - manifest.last_event) > STALE else 0
        self._meanings: dict[tuple[str, float | None], bytes] = {}
        self.impression = self.event_type_index(IMPRESSION)

    def event_type_index(self, event_type: str) -> int:
        return self.event_types.setdefault(event_type, min(len(self.event_types), 0xFFFF))

    def weight_of(self, event_type: str, rating: float | None) -> float:
        strength = event_weight(event_type, rating, self._manifest.liked_from)
        return strength if event_type == DEFAULT_EVENT_TYPE else strength / self._manifest.usual_strength

    def events_of(self, user: int) -> NDArray[np.void]:
        return self._events[self._offsets[user] : self._offsets[user + 1]]

    def clocked(self, user: int) -> Bools:
        """Which of a user's events have clock times."""
        times = self.events_of(user)["time"]
        if self._keys is None or self._manifest.order == "timestamp":
            return np.full(len(times), self._manifest.order == "timestamp")
        return came_live(times, self._keys[self._offsets[user] : self._offsets[user + 1]])

    def histories(self, queries: Sequence[Query], live_histories: Sequence[LiveHistory]) -> Histories:
        """Joined as bytes, which is many times faster than `np.concatenate` on records."""
        users, parts, now = [], [], time.time()
        find, offsets, size = self.users.find, self._offsets, RECORD.itemsize
        for query, (live, erased) in zip(queries, live_histories, strict=True):
            users.append(user := -1 if query.user_id is None or erased else find(query.user_id))
            part = self._bytes[offsets[user] * size : offsets[user + 1] * size] if user >= 0 else b""
            if live:
                part = self._with_live(part, user, live)
            if query.item_ids:
                given = (
                    Event(0, now + place / 1e3, "", item_id, DEFAULT_EVENT_TYPE, None, None, None, None)
                    for place, item_id in enumerate(query.item_ids)
                )
                part = b"".join((part, self._packed(given)))
            parts.append(part)
        rows = np.arange(len(parts)).repeat([len(part) // size for part in parts])
        # To the hour, so that a list doesn't drift from one call to the next.
        hour, events = np.array([now // 3600 * 3600] * len(users)), np.frombuffer(b"".join(parts), RECORD)
        return Histories(self._catalogue, queries[0].options.task, np.array(users), hour, rows, events, self._lag)

    def untrained(self, user: int, live: Sequence[Event]) -> Sequence[Event]:
        """The live events that the release doesn't have: by their key, or else by item, type and time.

        Training's `live.py` applies the same rule to whole logs, in arrays that would cost a request too much.
        """
        if user < 0 or not live:
            return live
        own = slice(self._offsets[user], self._offsets[user + 1])
        keys, fresh = None if self._keys is None else self._keys[own], live
        if keys is not None:
            known = set(keys.tolist())
            fresh = [event for event in live if int(event.key, 16) not in known]
        if not fresh or fresh[0].time > self._manifest.last_event:
            return fresh
        events = self._events[own]
        comparable = events["time"] >= fresh[0].time
        if keys is not None:  # an event that was matched by its key can't stand for another too
            comparable &= ~np.isin(keys, np.array([int(event.key, 16) for event in live], keys.dtype))
        filed, find = set(events[comparable][["item", "kind", "time"]].tolist()), self._catalogue.find
        return [e for e in fresh if (find(e.item_id), self.event_type_index(e.event_type), e.time) not in filed]

    def _with_live(self, trained: bytes | memoryview, user: int, live: Sequence[Event]) -> bytes:
        joined = b"".join((trained, self._packed(self.untrained(user, live))))
        if live[0].time > self._manifest.last_event:
            return joined
        events = np.frombuffer(joined, RECORD)
        return events[np.argsort(events["time"], kind="stable")].tobytes()

    def _packed(self, events: Iterable[Event]) -> bytes:
        """Items that the catalogue doesn't know yet are left out."""
        find, meanings = self._catalogue.find, self._meanings
        packed = []
        for _, when, _, item_id, kind, rating, _, _, _ in events:
            if (item := find(item_id)) >= 0:
                packed.append(_pack_head(when, item) + (meanings.get((kind, rating)) or self._meaning(kind, rating)))
        return b"".join(packed)

    def _meaning(self, event_type: str, rating: float | None) -> bytes:
        """The end of a live event's record, which few events differ in."""
        if len(self._meanings) > 1000:
            self._meanings.clear()
        tail = _pack_tail(
            self.weight_of(event_type, rating),
            np.nan if rating is None else rating,
            self.event_type_index(event_type),
            1,
        )
        return self._meanings.setdefault((event_type, rating), tail)
