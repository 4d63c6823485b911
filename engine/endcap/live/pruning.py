"""Deletes old releases, but none that an A/B test is serving."""

from endcap import config
from endcap.events import revisions
from endcap.events.changes import Changes
from endcap.private_loop import PrivateLoop
from endcap.release.repository import ReleaseRepository
from endcap.release.saved_changes import newest_changes
from endcap.stores import SQLITE_FILE, open_store
from endcap.stores.base import Store


def prune_releases(repository: ReleaseRepository, keep: int, store_url: str | None) -> None:
    """If the store can't be read, nothing is deleted."""
    folder = repository.store_folder
    with repository.locked():
        changes = Changes()
        changes.merge(newest_changes(repository))
        if store_url or (folder and (folder / SQLITE_FILE).exists()):
            with PrivateLoop() as loop:
                loop.run(_read_and_close(open_store(store_url, folder), changes))
        repository.prune(keep, config.tested_releases() | revisions.tested_releases(changes.rules.values()))


async def _read_and_close(store: Store, changes: Changes) -> None:
    try:
        await merge_stored_changes(store, changes)
    finally:
        await store.close()


async def merge_stored_changes(store: Store, changes: Changes) -> None:
    version = 0
    while page := await store.changes(version):
        changes.merge(page)
        version = page[-1].version
