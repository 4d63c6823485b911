"""The releases and a store, kept in step: what the service and the offline commands both call."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain

from endcap.catalogue.catalogue import Catalogue
from endcap.errors import EndcapError, StoreError
from endcap.events.event import Event, merged, part_of, session_actor, user_actor
from endcap.live.deadline import within
from endcap.live.reloader import Reloader
from endcap.pipeline.rank import rank
from endcap.pipeline.request import LiveHistory, Query, Result
from endcap.release.release import Release
from endcap.release.repository import LocalRepository
from endcap.stores.base import STORE_TIMEOUT, Store, Version

log = logging.getLogger("endcap")

WATCH_SECONDS = 0.25
NO_LIVE_HISTORY = LiveHistory()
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
        repository: LocalRepository,
        store: Store,
        timeout: float = STORE_TIMEOUT,
        releases: Iterable[str] = (),
        on_store_error: Callable[[], None] = lambda: None,
    ) -> None:
        self.store, self._timeout = store, timeout
        self.releases = Reloader(repository, releases)
        self.changes = self.releases.changes
        self.store_is_up = True
        self._on_store_error = on_store_error
        self._version = Version("", 0)
        self._catching_up, self._lost = asyncio.Lock(), asyncio.Event()

    @property
    def release(self) -> Release:
        return self.releases.current

    async def answer(self, queries: Sequence[Query]) -> list[Result | EndcapError]:
        """When the store fails or is late, the answers come from the release alone and are marked as degraded."""
        actors_of = list(map(_actors, queries))
        actors = list(chain.from_iterable(actors_of))
        read = self._read_with_trend if any(query.options.task == "trending" for query in queries) else self.read
        histories: list[list[Event]] | None = None
        if self.store_is_up:
            try:
                histories = await within(self._timeout, read(actors))
            except (StoreError, TimeoutError) as error:
                self._lose_store(error)
        live = {actor: events for actor, events in zip(actors, histories or (), strict=False) if events}
        answers: dict[int, Result | EndcapError] = {}
        for release_id in {query.release for query in queries}:
            release = self.releases.by_id[release_id] if release_id else self.release
            places = [place for place, query in enumerate(queries) if query.release == release_id]
            live_histories = [
                self._live_history(queries[place].user_id, actors_of[place], live, release) for place in places
            ]
            answered = rank(release, [queries[place] for place in places], live_histories, histories is None)
            answers.update(zip(places, answered, strict=True))
        return [answers[place] for place in range(len(queries))]

    async def read(self, actors: Sequence[str]) -> list[list[Event]]:
        """The actors' histories. Afterwards the catalogue and the tombstones are as new as they are."""
        version, histories = await self.store.read(actors)
        if version != self._version:
            await self._catch_up(version)
        if self.changes.keys:
            return [self.unerased(actor, events) for actor, events in zip(actors, histories, strict=True)]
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

    def unerased(self, actor: str, events: list[Event]) -> list[Event]:
        """Events from before an erasure can arrive after it, and a session can outlive its user's history."""
        erased = {
            each: when for each in {actor, *(event.actor for event in events)} if (when := self.changes.erased_at(each))
        }
        if not erased:
            return events
        return [
            event
            for event in events
            if event.received_at > max(erased.get(actor, -math.inf), erased.get(event.actor, -math.inf))
        ]

    def erased_since_release(self, user_id: str, release: Release | None = None) -> bool:
        actor = user_actor(user_id)
        return self.changes.erased_at(actor) != (release or self.release).saved_changes.erased_at(actor)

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

    def _live_history(
        self, user_id: str | None, actors: list[str], live: dict[str, list[Event]], release: Release
    ) -> LiveHistory:
        erased = bool(self.changes.keys and user_id and self.erased_since_release(user_id, release))
        if not erased and live.keys().isdisjoint(actors):
            return NO_LIVE_HISTORY
        histories = [live[actor] for actor in actors if actor in live]
        if user_id and len(actors) == 2 and actors[1] in live:
            histories[-1] = part_of(user_id, histories[-1])
        return LiveHistory(histories[0] if len(histories) == 1 else merged(*histories), erased)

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

    async def _read_with_trend(self, actors: Sequence[str]) -> list[list[Event]]:
        histories = await self.read(actors)
        for release in self.releases.all():
            events = await self.store.tail(release.trending.places, TREND_SAMPLE)
            release.trending.add(events, release.catalogue, release.trained)
        return histories


def _actors(query: Query) -> list[str]:
    actors = [] if query.user_id is None else [user_actor(query.user_id)]
    return actors if query.session_id is None else [*actors, session_actor(query.session_id)]
