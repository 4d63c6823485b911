"""The current release and a store, kept in step: what the service and the offline commands both call."""

import asyncio
import logging
from collections.abc import Sequence

from endcap.catalogue import Catalogue
from endcap.changes import Change
from endcap.errors import EndcapError, ReleaseError, StoreError
from endcap.event import Event, merged, session_owner, user_owner
from endcap.home import Home
from endcap.query import Answer, Past, Query, Rules
from endcap.ranking import rank
from endcap.release import Release
from endcap.stores.base import Store, Version

log = logging.getLogger("endcap")

STORE_TIMEOUT = 0.5
WATCH_SECONDS = 0.25
TREND_SAMPLE = 20_000  # when more events than this came since the last look, the newest stand for them


def warmed(release: Release) -> Release:
    """Run every source once, so that no request pays for loading it."""
    first = [release.catalogue.id_of(0)]
    queries = [Query(Rules(model=name), item_ids=first) for name in release.sources]
    rank(release, queries, [Past()] * len(queries))
    return release


class Recommender:
    def __init__(self, home: Home, store: Store, timeout: float = STORE_TIMEOUT) -> None:
        self.home, self.store, self._timeout = home, store, timeout
        self.release = warmed(Release(home.folder(home.require_current())))
        self.changes = home.carried_changes()
        self.release.catalogue.apply(self.changes.latest.values())
        self._version = Version("", 0)
        self._catching_up = asyncio.Lock()
        self._store_is_up = True
        self._refused: str | None = None

    async def answer(self, queries: Sequence[Query]) -> list[Answer | EndcapError]:
        """When the store fails or is late, the answers come from the release alone and are marked as degraded."""
        owners = [owner for query in queries for owner in _owners(query)]
        histories: list[list[Event]] | None = None
        if self._store_is_up:
            try:
                async with asyncio.timeout(self._timeout):
                    histories = await self.read(owners)
                    if any(query.rules.route == "trending" or query.rules.model == "trending" for query in queries):
                        await self._follow_trend()
            except (StoreError, TimeoutError) as error:
                self._lose_store(error)
        live = dict(zip(owners, histories, strict=True)) if histories else {}
        return rank(self.release, queries, [self._past(query, live) for query in queries], histories is None)

    async def read(self, owners: Sequence[str]) -> list[list[Event]]:
        """The owners' histories. Afterwards the catalogue and the tombstones are as new as they are."""
        version, histories = await self.store.read(owners)
        if version != self._version:
            await self._catch_up(version)
        if self.changes.keys:
            return [self.unerased(owner, events) for owner, events in zip(owners, histories, strict=True)]
        return histories

    async def catalogue(self) -> Catalogue:
        """With every acknowledged change."""
        await self.read([])
        return self.release.catalogue

    def unerased(self, owner: str, events: list[Event]) -> list[Event]:
        """Events from before an erasure can arrive after it."""
        erased_at = self.changes.erased_at(owner) if events else None
        return events if erased_at is None else [event for event in events if event.time > erased_at]

    def erased_since_release(self, user_id: str) -> bool:
        owner = user_owner(user_id)
        return self.changes.erased_at(owner) != self.release.carried.erased_at(owner)

    async def watch(self) -> None:
        """Follow the store and the current release, until cancelled."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            try:
                await self.check_store()
                await self._swap()
            except Exception:
                log.exception("Release %s keeps serving", self.release.id)

    async def check_store(self) -> None:
        try:
            await self.read([])
        except StoreError as error:
            self._lose_store(error)
            return
        if not self._store_is_up:
            log.warning("The store is back")
        self._store_is_up = True

    def _lose_store(self, error: Exception) -> None:
        """Reads stop trying it, so that only one batch waits for a frozen store. `watch` finds it again."""
        if self._store_is_up:
            log.warning("Answering without the store until it is back: %s", str(error) or "it was late")
        self._store_is_up = False

    def _past(self, query: Query, live: dict[str, list[Event]]) -> Past:
        histories = [events for owner in _owners(query) if (events := live.get(owner))]
        erased = bool(self.changes.keys and query.user_id and self.erased_since_release(query.user_id))
        return Past(histories[0] if len(histories) == 1 else merged(*histories) if histories else (), erased)

    async def _catch_up(self, version: Version) -> None:
        async with self._catching_up:
            if version.epoch != self._version.epoch:
                self._version = Version(version.epoch, 0)
                self.release.trending.places.clear()
            while self._version.stamp < version.stamp:
                changes = await self.store.changes(self._version.stamp)
                self._learn(changes)
                self._version = Version(version.epoch, changes[-1].stamp if changes else version.stamp)

    def _learn(self, changes: list[Change]) -> None:
        self.release.catalogue.apply(self.changes.merge(changes))

    async def _follow_trend(self) -> None:
        release = self.release
        events = await self.store.tail(release.trending.places, TREND_SAMPLE)
        release.trending.add(events, release.catalogue, release.archive)

    async def _swap(self) -> None:
        wanted = self.home.current()
        if wanted is None or wanted in (self.release.id, self._refused):
            self._refused = self._refused if wanted == self._refused else None
            return
        self._refused = wanted  # until it has opened, so that a damaged one is tried once
        try:
            release = await asyncio.to_thread(lambda: warmed(Release(self.home.folder(wanted))))
        except ReleaseError as error:
            log.error("%s Release %s keeps serving.", error, self.release.id)
            return
        self.changes.merge(release.carried.latest.values())
        release.catalogue.apply(self.changes.latest.values())
        self.release, self._refused = release, None
        log.info("Serving release %s", release.id)


def _owners(query: Query) -> list[str]:
    owners = [] if query.user_id is None else [user_owner(query.user_id)]
    return owners if query.session_id is None else [*owners, session_owner(query.session_id)]
