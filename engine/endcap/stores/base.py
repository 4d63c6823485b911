"""What a store must do, and the logic that is the same on all of them."""

import math
import random
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from endcap.errors import InputError
from endcap.events.changes import Change, tombstone
from endcap.events.event import Clock, Event, as_event, in_order, merged, part_of, session_actor, user_actor

FORMAT = 1
STORE_TIMEOUT = 0.25  # seconds that a list waits for its histories
SESSION_SECONDS = 24 * 3600
SERVED = "served"  # the kept value that names the lineage of releases that is served with the store
PROMPT = 0.02  # seconds; an event that is older when it arrives may have been overtaken
PAGE = 2000
PARTITIONS = 64
RECENT = 500  # a history always holds this many of its newest events


class Version(NamedTuple):
    epoch: str  # random, so that an emptied store is told from the old one
    stamp: int  # of the newest change


_user_of = attrgetter("user_id")

# An event on its way into one history: the actor, the event's key, its JSON, and whether the log gets it too.
Entry = tuple[str, str, bytes, bool]


def events_of(records: list[list[Any]]) -> list[Event]:
    return in_order(map(as_event, records)) if records else []


def partition_of(actor: str) -> int:
    return zlib.crc32(actor.encode()) % PARTITIONS


def check_format(found: int) -> None:
    if found > FORMAT:
        raise InputError(f"The store has format {found}; upgrade Endcap to use it.")


class Store(ABC):
    """Each user and session has a history. All events also go to a log. Any method may raise `StoreError`."""

    def __init__(self, session_seconds: float) -> None:
        self.session_seconds = session_seconds
        self._clock = Clock()

    @abstractmethod
    async def read(self, actors: Sequence[str]) -> tuple[Version, list[list[Event]]]:
        """The version and each actor's history, oldest first, in one round trip."""

    @abstractmethod
    async def _append(self, entries: Sequence[Entry]) -> list[bool]:
        """Say of each entry whether its key was new to its history. If it wasn't, nothing is written for it."""

    @abstractmethod
    async def _sizes(self, actors: Sequence[str]) -> list[int]:
        """How many events each history holds."""

    @abstractmethod
    async def drop(self, events: Sequence[tuple[str, str]]) -> None:
        """Remove events, each an actor and a key, from their histories but not from the log."""

    @abstractmethod
    async def _logged(self, actor: str) -> list[Event]:
        """The actor's events in the log."""

    @abstractmethod
    async def _purge(self, actor: str) -> None:
        """Delete a history, and the actor's events in the log."""

    @abstractmethod
    async def tail(self, after: dict[int, int], most: int) -> list[Event]:
        """About `most` of the log's newest events past `after`, a place for each partition, which is moved on."""

    @abstractmethod
    async def scan(self, after: dict[int, int]) -> list[Event]:
        """The next page of the log past `after`, which is moved on."""

    @abstractmethod
    async def trim(self, through: dict[int, int]) -> None:
        """Delete the log up to a place in each partition. The histories keep their events."""

    @abstractmethod
    async def add_to_set(self, members: Sequence[tuple[str, str]]) -> None:
        """Add members to sets, each given as the set's name and the member."""

    @abstractmethod
    async def set_size(self, name: str) -> int:
        """How many members a set has."""

    @abstractmethod
    async def change(self, changes: Sequence[Change]) -> None:
        """Stamp the changes and keep them, each in place of the last one to its field."""

    @abstractmethod
    async def changes(self, after: int) -> list[Change]:
        """The first page of the changes that were stamped later than `after`, oldest first."""

    @abstractmethod
    async def set_value(self, name: str, value: bytes, seconds: float) -> None:
        """Hold a value for a while."""

    @abstractmethod
    async def get_value(self, name: str) -> bytes | None: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def record(self, events: Sequence[Event], received: float = math.inf) -> list[bool]:
        """Store events, and say of each whether it was new. None of them reached the service before `received`."""
        if not events:
            return []
        entries = self._entries(events)
        # A login looks back over its session. So must a guest's event that comes late, maybe after the login.
        late = received - PROMPT
        if session_ids := {e.session_id for e in events if e.session_id and (e.user_id or e.time < late)}:
            entries += await self._links(list(session_ids), events, entries)
        new = await self._append(entries)
        # Thinning reads the whole history, so it is done by lot: about once in each quarter of its growth.
        if drawn := [entry[0] for entry in entries if random.random() < 4 / RECENT]:
            sizes = zip(drawn, await self._sizes(drawn), strict=True)
            for actor in {actor for actor, size in sizes if random.random() * size < RECENT < size}:
                await self.compact(actor)
        return new[: len(events)]

    def _entries(self, events: Sequence[Event]) -> list[Entry]:
        arrivals = zip(self._clock.take(len(events)), events, strict=True)
        return [(event.actor, event.key, orjson.dumps((arrival, *event[1:])), True) for arrival, event in arrivals]

    async def _links(self, session_ids: list[str], events: Sequence[Event], entries: list[Entry]) -> list[Entry]:
        """Copies of users' events for these sessions, and the guests' events that now belong to a user."""
        visits = dict(zip(session_ids, (await self.read(list(map(session_actor, session_ids))))[1], strict=True))
        copies = []
        for event, (_, key, record, _) in zip(events, entries, strict=True):
            if event.session_id and event.session_id in visits:
                visits[event.session_id].append(event)
                if event.user_id:
                    copies.append((session_actor(event.session_id), key, record, False))
        fresh, with_guests = {event.key for event in events}, (v for v in visits.values() if not all(map(_user_of, v)))
        return copies + self._entries([event for visit in with_guests for event in [*_joined(visit, fresh)][::-1]])

    async def compact(self, actor: str) -> None:
        """Of the older events keep only the last of each item and type, which is all that `seen=hide` needs."""
        _, (history,) = await self.read([actor])
        last = {(event.item_id, event.event_type): event for event in history}
        await self.drop([(actor, e.key) for e in history[:-RECENT] if last[e.item_id, e.event_type] is not e])

    async def export(self, user_id: str) -> list[Event]:
        """Every stored event of a user, and of their running sessions as a guest.

        An ended session's log no longer says who signed in. What came before this user's login is in their own.
        """
        own = await self._stored(user_actor(user_id))
        _, visits = await self.read(sorted(_sessions_of(own)))
        return merged(*(part_of(user_id, visit) for visit in visits), own)

    async def erase(self, user_id: str) -> None:
        """The user goes last, so that a retry after a failure still finds their sessions."""
        user = user_actor(user_id)
        actors = [*_sessions_of(await self._stored(user)), user]
        version, _ = await self.read([])
        await self.change([tombstone(actor, version.epoch) for actor in actors])
        for actor in actors:
            await self._purge(actor)

    async def _stored(self, actor: str) -> list[Event]:
        """The history, and what has left it but is still in the log."""
        _, (history,) = await self.read([actor])
        return merged(history, await self._logged(actor))


def _sessions_of(events: list[Event]) -> set[str]:
    return {session_actor(event.session_id) for event in events if event.session_id}


def _joined(visit: list[Event], fresh: set[str]) -> Iterator[Event]:
    """A guest's events as those of whoever signed in next, where the event or the login is among the fresh keys."""
    login = None
    for event in sorted(visit, key=lambda event: event.time)[::-1]:
        if event.user_id:
            login = event
        elif login and not fresh.isdisjoint((event.key, login.key)):
            yield event._replace(user_id=login.user_id)
