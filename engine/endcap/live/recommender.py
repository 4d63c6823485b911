"""The releases and a store, kept in step: what the service and the offline commands both call."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain

from endcap.catalogue.catalogue import Catalogue
from endcap.errors import EndcapError, StoreError
from endcap.events.event import Event, merged, part_of, session_owner, user_owner
from endcap.live.deadline import within
from endcap.live.reloader import Releases
from endcap.pipeline.rank import rank
from endcap.pipeline.request import Answer, Past, Query
from endcap.release.release import Release
from endcap.release.repository import Home
from endcap.stores.base import STORE_TIMEOUT, Store, Version

log = logging.getLogger("endcap")

WATCH_SECONDS = 0.25
NO_PAST = Past()
TREND_SAMPLE = 20_000  # when more events than this came since the last look, the newest stand for them


async def repeatedly(work: Callable[[], Awaitable[None]], sooner: asyncio.Event | None = None) -> None:
    """Until cancelled; no failure ends it."""
    sooner = sooner or asyncio.Event()
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(WATCH_SECONDS):
                await sooner.wait()
        try:
            await work()
        except Exception:
            log.exception("A background check failed")
        sooner.clear()


class Recommender:
    def __init__(
        self,
        home: Home,
        store: Store,
        timeout: float = STORE_TIMEOUT,
        releases: Iterable[str] = (),
        on_store_error: Callable[[], None] = lambda: None,
    ) -> None:
        self.store, self._timeout = store, timeout
        self.releases = Releases(home, releases)
        self.changes = self.releases.changes
        self.store_is_up = True
        self._on_store_error = on_store_error
        self._version = Version("", 0)
        self._catching_up, self._lost = asyncio.Lock(), asyncio.Event()

    @property
    def release(self) -> Release:
        return self.releases.current

    async def answer(self, queries: Sequence[Query]) -> list[Answer | EndcapError]:
        """When the store fails or is late, the answers come from the release alone and are marked as degraded."""
        owners_of = list(map(_owners, queries))
        owners = list(chain.from_iterable(owners_of))
        read = self._read_with_trend if any(query.rules.route == "trending" for query in queries) else self.read
        histories: list[list[Event]] | None = None
        if self.store_is_up:
            try:
                histories = await within(self._timeout, read(owners))
            except (StoreError, TimeoutError) as error:
                self._lose_store(error)
        live = {owner: events for owner, events in zip(owners, histories or (), strict=False) if events}
        answers: dict[int, Answer | EndcapError] = {}
        for release_id in {query.release for query in queries}:
            release = self.releases.by_id[release_id] if release_id else self.release
            places = [place for place, query in enumerate(queries) if query.release == release_id]
            pasts = [self._past(queries[place].user_id, owners_of[place], live, release) for place in places]
            answered = rank(release, [queries[place] for place in places], pasts, histories is None)
            answers.update(zip(places, answered, strict=True))
        return [answers[place] for place in range(len(queries))]

    async def read(self, owners: Sequence[str]) -> list[list[Event]]:
        """The owners' histories. Afterwards the catalogue and the tombstones are as new as they are."""
        version, histories = await self.store.read(owners)
        if version != self._version:
            await self._catch_up(version)
        if self.changes.keys:
            return [self.unerased(owner, events) for owner, events in zip(owners, histories, strict=True)]
        return histories

    def require_store(self) -> None:
        """Fail now, rather than after a wait, if the store is known to be away."""
        if not self.store_is_up:
            raise StoreError("The store is not answering.")

    async def catalogue(self) -> Catalogue:
        """With every acknowledged change."""
        self.require_store()
        await self.read([])
        return self.release.catalogue

    def unerased(self, owner: str, events: list[Event]) -> list[Event]:
        """Events from before an erasure can arrive after it, and a session can outlive its user's history."""
        erased = {
            each: when for each in {owner, *(event.owner for event in events)} if (when := self.changes.erased_at(each))
        }
        if not erased:
            return events
        return [
            event
            for event in events
            if event.known_by > max(erased.get(owner, -math.inf), erased.get(event.owner, -math.inf))
        ]

    def erased_since_release(self, user_id: str, release: Release | None = None) -> bool:
        owner = user_owner(user_id)
        return self.changes.erased_at(owner) != (release or self.release).carried.erased_at(owner)

    async def watch(self) -> None:
        """Follow the store and the current release, until cancelled."""
        await asyncio.gather(repeatedly(self.check_store, self._lost), repeatedly(self.releases.follow))

    async def check_store(self) -> None:
        try:
            await self.read([])
        except StoreError as error:
            self._lose_store(error)
            return
        if not self.store_is_up:
            log.warning("The store is back")
        self.store_is_up = True

    def _lose_store(self, error: Exception) -> None:
        """Reads stop trying it, so that only one batch waits for a frozen store. `watch` finds it again."""
        if self.store_is_up:
            log.warning("Answering without the store until it is back: %s", str(error) or "it was late")
            self._lost.set()
        self.store_is_up = False
        self._on_store_error()

    def _past(self, user_id: str | None, owners: list[str], live: dict[str, list[Event]], release: Release) -> Past:
        erased = bool(self.changes.keys and user_id and self.erased_since_release(user_id, release))
        if not erased and live.keys().isdisjoint(owners):
            return NO_PAST
        histories = [live[owner] for owner in owners if owner in live]
        if user_id and len(owners) == 2 and owners[1] in live:
            histories[-1] = part_of(user_id, histories[-1])
        return Past(histories[0] if len(histories) == 1 else merged(*histories), erased)

    async def _catch_up(self, version: Version) -> None:
        async with self._catching_up:
            if version.epoch != self._version.epoch:
                self._version = Version(version.epoch, 0)
                for release in self.releases.all():
                    release.trending.places.clear()
            while self._version.stamp < version.stamp:
                changes = await self.store.changes(self._version.stamp)
                self.releases.learn(changes)
                self._version = Version(version.epoch, changes[-1].stamp if changes else version.stamp)

    async def _read_with_trend(self, owners: Sequence[str]) -> list[list[Event]]:
        histories = await self.read(owners)
        for release in self.releases.all():
            events = await self.store.tail(release.trending.places, TREND_SAMPLE)
            release.trending.add(events, release.catalogue, release.trained)
        return histories


def _owners(query: Query) -> list[str]:
    owners = [] if query.user_id is None else [user_owner(query.user_id)]
    return owners if query.session_id is None else [*owners, session_owner(query.session_id)]
