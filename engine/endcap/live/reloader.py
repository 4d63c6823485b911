"""The releases that a process has open, each with every known change applied."""

import asyncio
import logging
import time
from collections.abc import Iterable
from typing import NamedTuple

from endcap.errors import ReleaseError, StoreError
from endcap.events.changes import Change
from endcap.pipeline.rank import rank
from endcap.pipeline.request import LiveHistory, Options, Query
from endcap.release.release import Release
from endcap.release.repository import ReleaseRepository

log = logging.getLogger("endcap")

RETRY_SECONDS = 3


class Refusal(NamedTuple):
    release_id: str
    since: float
    until: float


class Reloader:
    """The current one, and any that are asked for by id."""

    def __init__(self, repository: ReleaseRepository, by_id: Iterable[str] = ()) -> None:
        self._repository = repository
        self.changes = repository.saved_changes()
        self.current = self._updated(self._open(repository.require_current()))
        self.by_id = {release_id: self._updated(self._open(release_id)) for release_id in by_id}
        self._served = self.current.id
        self._refusal: Refusal | None = None
        self._next_look, self._in_reach = 0.0, True

    def all(self) -> list[Release]:
        return [self.current, *self.by_id.values()]

    def learn(self, changes: Iterable[Change]) -> None:
        news = self.changes.merge(changes)
        for release in self.all():
            release.catalogue.apply(news)

    async def follow(self) -> None:
        """Swap to the release that is current, if that has changed."""
        if time.monotonic() < self._next_look:
            return
        try:
            await self._swap()
        except (StoreError, OSError) as error:
            if self._in_reach:
                log.warning("Release %s keeps serving, and no newer one can be found: %s", self.current.id, error)
            self._next_look, self._in_reach = time.monotonic() + RETRY_SECONDS, False
        else:
            if not self._in_reach:
                log.warning("The releases are in reach again")
            self._next_look, self._in_reach = time.monotonic() + self._repository.poll_seconds, True

    async def _swap(self) -> None:
        """The home is asked in a thread, since it may be slow or frozen."""
        wanted = await asyncio.to_thread(self._repository.current)
        if self._refusal and self._refusal.release_id != wanted:
            self._refusal = None
        if not wanted or wanted == self._served or (self._refusal and time.monotonic() < self._refusal.until):
            return
        try:
            release = await asyncio.to_thread(self._open, wanted)
        except (StoreError, OSError):
            raise
        except Exception as error:
            log.error(
                "%s Release %s keeps serving.", error, self.current.id, exc_info=not isinstance(error, ReleaseError)
            )
            # Its files may only be late, as in a folder that is being copied. Each wait is twice the last.
            now = time.monotonic()
            since = self._refusal.since if self._refusal else now
            self._refusal = Refusal(wanted, since, now + (now - since) + 1)
        else:
            self.learn(release.saved_changes.latest.values())
            self.current, self._served = self._updated(release), wanted
            log.info("Serving release %s", release.id)
        await asyncio.to_thread(self._repository.needs_only, [release.id for release in self.all()])

    def _open(self, release_id: str) -> Release:
        """Every source is run once, so that no request pays for loading it."""
        release = Release(self._repository.folder(release_id))
        queries = [
            Query(Options(model=name), item_ids=[release.catalogue.id_of(0)]) for name in ("auto", *release.sources)
        ]
        rank(release, queries, [LiveHistory()] * len(queries))
        return release

    def _updated(self, release: Release) -> Release:
        release.catalogue.apply(self.changes.latest.values())
        return release
