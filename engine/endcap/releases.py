"""The releases that a process has open, each with every known change applied."""

import asyncio
import logging
from collections.abc import Iterable

from endcap.changes import Change
from endcap.errors import ReleaseError
from endcap.home import Home
from endcap.query import Past, Query, Rules
from endcap.ranking import rank
from endcap.release import Release

log = logging.getLogger("endcap")


class Releases:
    """The current one, and any that are asked for by id."""

    def __init__(self, home: Home, by_id: Iterable[str] = ()) -> None:
        self._home = home
        self.changes = home.carried_changes()
        self.current = self._updated(self._open(home.require_current()))
        self.by_id = {release_id: self._updated(self._open(release_id)) for release_id in by_id}
        self._tried = self.current.id

    def all(self) -> list[Release]:
        return [self.current, *self.by_id.values()]

    def learn(self, changes: Iterable[Change]) -> None:
        news = self.changes.merge(changes)
        for release in self.all():
            release.catalogue.apply(news)

    async def follow(self) -> None:
        """Swap to the release that is current on disk, if that has changed. A damaged one is tried once."""
        wanted = self._home.current()
        if wanted is None or wanted == self._tried:
            return
        self._tried = wanted
        try:
            release = await asyncio.to_thread(self._open, wanted)
        except ReleaseError as error:
            log.error("%s Release %s keeps serving.", error, self.current.id)
            return
        self.learn(release.carried.latest.values())
        self.current = self._updated(release)
        log.info("Serving release %s", release.id)

    def _open(self, release_id: str) -> Release:
        """Every source is run once, so that no request pays for loading it."""
        release = Release(self._home.folder(release_id))
        queries = [
            Query(Rules(model=name), item_ids=[release.catalogue.id_of(0)]) for name in ("auto", *release.sources)
        ]
        rank(release, queries, [Past()] * len(queries))
        return release

    def _updated(self, release: Release) -> Release:
        release.catalogue.apply(self.changes.latest.values())
        return release
