"""The releases that a process has open, each with every known change applied."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from endcap.catalogue.confirmations import Confirmation
from endcap.errors import ReleaseError, StoreError
from endcap.events.changes import CONFIRMED, Change, Changes
from endcap.histories import LiveHistory
from endcap.manifest import AUTO
from endcap.pipeline.answer import answer
from endcap.pipeline.request import Options, Query
from endcap.release.release import Release
from endcap.release.repository import ReleaseRepository
from endcap.release.saved_changes import ConfirmedValues, obsolete_changes, saved_changes
from endcap.turns import in_turns

log = logging.getLogger("endcap")

RETRY_SECONDS = 3
MAX_MATCHED_AT_ONCE = 8  # new items; more than these get their proxy items while lists go on being answered


class Refusal(NamedTuple):
    """The release that should be current can't be served."""

    release_id: str
    reason: str
    since: float
    retry_at: float


class Reloader:
    """Holds the current release, and any that are asked for by id."""

    def __init__(self, repository: ReleaseRepository, by_id: Iterable[str] = ()) -> None:
        self._repository = repository
        self.refusal: Refusal | None = None
        self._served_id, self.current = self._open_first()
        self.by_id = {release_id: self._open(release_id) for release_id in by_id}

        oldest = min((release.manifest for release in self.all()), key=attrgetter("created"))
        self.changes = Changes()
        self.changes.merge(saved_changes(repository, oldest))
        for release in self.all():
            confirmations = _from_elsewhere(release, self.changes.confirmations.values())
            values = ConfirmedValues(repository, confirmations)
            release.catalogue.apply(chain(self.changes.of_items(), self._confirmed(confirmations, values)))

        self._learning = asyncio.Lock()
        self._backlog: list[Change] | None = None  # during a swap, what the incoming release has yet to learn
        self._is_following = False
        self._is_in_reach = True
        self._next_poll = 0.0

    def all(self) -> list[Release]:
        return [self.current, *self.by_id.values()]

    async def learn(self, changes: Sequence[Change]) -> None:
        """Take in a page of the store's changes. If this is cancelled, the same page may be given again."""
        async with self._learning:
            async for batch in in_turns([change for change in changes if change.field != CONFIRMED]):
                self._merge(batch)
            confirmations = [change for change in changes if change.field == CONFIRMED and self.changes.is_news(change)]
            for release in self.all():
                await self._apply_confirmations(release, confirmations)
            self._merge(confirmations)
        for release in self.all():
            if not self._is_following or len(release.catalogue.new_items.unmatched) <= MAX_MATCHED_AT_ONCE:
                await release.catalogue.match_new_items()

    async def follow(self) -> None:
        """Call it again and again. It swaps to the release that is current, if that has changed."""
        self._is_following = True
        for release in self.all():
            await release.catalogue.match_new_items()
        if time.monotonic() < self._next_poll:
            return
        try:
            await self._swap_if_changed()
        except (StoreError, OSError) as error:
            if self._is_in_reach:
                log.warning("Release %s keeps serving, and no newer one can be found: %s", self.current.id, error)
            self._is_in_reach = False
            self._next_poll = time.monotonic() + RETRY_SECONDS
        else:
            if not self._is_in_reach:
                log.warning("The releases are in reach again")
            self._is_in_reach = True
            self._next_poll = time.monotonic() + self._repository.poll_seconds

    def _open(self, release_id: str) -> Release:
        """Every source is run once, so that no request pays for loading it."""
        release = Release(self._repository.folder(release_id))
        item_ids = [release.catalogue.id_of(0)]
        queries = [Query(Options(model=name), item_ids=item_ids) for name in (AUTO, *release.sources)]
        answer(release, queries, [LiveHistory()] * len(queries))
        return release

    def _open_first(self) -> tuple[str, Release]:
        """The current release or, if that can't be served, the newest that can and wasn't held back."""
        wanted = self._repository.require_current()
        try:
            return wanted, self._open(wanted)
        except ReleaseError as error:
            for manifest in reversed(self._repository.releases()):
                if manifest.id == wanted or manifest.held_back:
                    continue
                try:
                    release = self._open(manifest.id)
                except ReleaseError as other_error:
                    log.error("%s", other_error)
                    continue
                log.error("%s Release %s is served in its place.", error, manifest.id)
                self._refuse(wanted, error)
                return manifest.id, release
            raise

    def _refuse(self, release_id: str, error: Exception) -> None:
        """Its files may only be late, as in a folder that is being copied. Each wait is twice the last."""
        now = time.monotonic()
        since = self.refusal.since if self.refusal else now
        self.refusal = Refusal(release_id, str(error), since, retry_at=now + (now - since) + 1)

    async def _swap_if_changed(self) -> None:
        """The repository is asked in a thread, since it may be slow or frozen."""
        wanted = await asyncio.to_thread(self._repository.current)
        if self.refusal and self.refusal.release_id != wanted:
            self.refusal = None
        if not wanted or wanted == self._served_id:
            return
        if self.refusal and time.monotonic() < self.refusal.retry_at:
            return
        try:
            release = await asyncio.to_thread(self._open, wanted)
        except (StoreError, OSError):
            raise
        except Exception as error:
            is_unexpected = not isinstance(error, ReleaseError)
            log.error("%s Release %s keeps serving.", error, self.current.id, exc_info=is_unexpected)
            self._refuse(wanted, error)
        else:
            await self._take_saved_changes(release)
            await self._swap(release)
            self._served_id = wanted
            self.refusal = None
            log.info("Serving release %s", release.id)
        await asyncio.to_thread(self._repository.needs_only, [release.id for release in self.all()])

    async def _take_saved_changes(self, incoming: Release) -> None:
        """Forget the changes that the trainings up to the incoming release dropped, and learn those that they kept."""
        old = self.current.manifest
        new = incoming.manifest
        dropped = await asyncio.to_thread(obsolete_changes, self._repository, old.created, new.created)
        saved = await asyncio.to_thread(saved_changes, self._repository, new)
        if new.lineage != old.lineage:  # other data altogether, as after a demo
            dropped = chain(self.changes.of_items(), list(self.changes.confirmations.values()))
        async for batch in in_turns(dropped):
            self.changes.forget(batch)
        async for batch in in_turns(saved):
            self._merge(batch)

    async def _swap(self, incoming: Release) -> None:
        """Bring a release up to date while the current one goes on serving and learning, and then serve it."""
        self._backlog = []
        try:
            await self._apply(incoming, self.changes.of_items(), self.changes.confirmations.values())
            await incoming.catalogue.match_new_items()
            async with self._learning:
                confirmations = [change for change in self._backlog if change.field == CONFIRMED]
                await self._apply(incoming, self._backlog, confirmations)
                self.current = incoming
        finally:
            self._backlog = None

    def _merge(self, changes: Iterable[Change]) -> None:
        news = self.changes.merge(changes)
        for release in self.all():
            release.catalogue.update(news)
        if self._backlog is not None:
            self._backlog += news

    async def _apply(self, release: Release, changes: Iterable[Change], confirmations: Iterable[Change]) -> None:
        confirmations = list(confirmations)
        async for batch in in_turns(changes):
            release.catalogue.update(batch)
        await self._apply_confirmations(release, confirmations)

    async def _apply_confirmations(self, release: Release, confirmations: Iterable[Change]) -> None:
        if confirmations := _from_elsewhere(release, confirmations):
            values = await asyncio.to_thread(ConfirmedValues, self._repository, confirmations)
            async for batch in in_turns(self._confirmed(confirmations, values)):
                release.catalogue.update(batch)

    def _confirmed(self, confirmations: Iterable[Change], values: ConfirmedValues) -> Iterator[Change]:
        return chain.from_iterable(values.changes(row, self.changes) for row in confirmations)


def _from_elsewhere(release: Release, confirmations: Iterable[Change]) -> list[Change]:
    """Those of values that the release may not have, oldest first. A training's copy of one keeps its version."""
    rows = sorted(confirmations, key=attrgetter("version"))
    own_versions = {row.version for row in rows if release.id in Confirmation.of(row).release_ids}
    return [row for row in rows if row.version not in own_versions]
