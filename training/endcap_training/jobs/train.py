"""`endcap train`: files in, a current release out."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from rich.progress import Progress

from endcap.errors import ReleaseError, StoreError
from endcap.events.changes import Changes, tombstone
from endcap.manifest import LogEntry, Manifest
from endcap.release.checksums import write_checksums
from endcap.release.release import Release
from endcap.release.repository import LocalRepository
from endcap.stores import open_store
from endcap.stores.base import SERVED, Store
from endcap_training.config import TrainConfig
from endcap_training.data.dataset import Dataset
from endcap_training.jobs.build import build_release
from endcap_training.reading import ReadOptions, read_dataset
from endcap_training.retraining.apply_changes import known_changes, with_changes, without_erased
from endcap_training.retraining.archive import Archive
from endcap_training.retraining.merge_events import with_events_of, with_liked_from, with_live_events
from endcap_training.retraining.previous_data import released_dataset
from endcap_training.retraining.promotion import fresh_trials, rejection_reason

log = logging.getLogger("endcap")


def previous_release(repository: LocalRepository) -> Manifest | None:
    with suppress(ReleaseError):
        return repository.manifest(repository.require_current())
    return None


def read_inputs(
    repository: LocalRepository, events: Sequence[Path], items: Path | None, related: Path | None, options: ReadOptions
) -> tuple[Dataset, float]:
    """The files' data, with the current release's events if none are given; and when the items were saved."""
    previous = previous_release(repository)
    saved = max((path.stat().st_mtime for path in ([items] if items else events) if path.exists()), default=0)
    if previous is None:
        return read_dataset(events, items, related, options), saved
    options = options.model_copy(update={"remembered_columns": previous.columns})
    if events:
        return read_dataset(events, items, related, options), saved
    dataset = released_dataset(repository)
    if options.liked_from is not None:
        dataset = with_liked_from(dataset, options.liked_from)
    if not (items or related):
        return dataset, previous.items_saved
    return with_events_of(dataset, read_dataset([], items, related, options)), saved


def train(
    repository: LocalRepository,
    dataset: Dataset,
    config: TrainConfig,
    progress: Progress,
    store_url: str | None = None,
    items_saved: float = 0,
    force: bool = False,
) -> Manifest:
    """Learn from the dataset and the live events. The release goes live unless its manifest says `held_back`."""
    with repository.locked(), asyncio.Runner() as runner, ExitStack() as stack:
        store, archive, previous = (
            open_store(store_url, repository.store_folder),
            Archive(repository),
            previous_release(repository),
        )
        stack.callback(lambda: runner.run(store.close()))
        # Callers come to rely on what `seen` defaults to, so the first training that has events settles it.
        if config.seen is None and previous and previous.summary["events"]:
            config = replace(config, seen=previous.seen)
        taken, changes = runner.run(_collect(repository, store, archive, previous))
        dataset = with_changes(with_live_events(without_erased(dataset, changes), archive), changes, items_saved)
        with repository.drafting() as draft:
            manifest = build_release(draft, dataset, config, progress, changes, items_saved)
            manifest = manifest.model_copy(
                update={"log": taken, "lineage": previous.lineage if previous else manifest.id}
            )
            if previous and not force:
                manifest = write_checksums(draft, manifest)
                held_back = runner.run(_judge(Release(draft), repository, store, taken, changes))
                manifest = manifest.model_copy(update={"held_back": held_back})
            repository.publish(draft, manifest)
    return manifest


async def _collect(
    repository: LocalRepository, store: Store, archive: Archive, previous: Manifest | None
) -> tuple[LogEntry, Changes]:
    """Bring the archive up to date with the store, erasures included."""
    served = await store.get_value(SERVED)
    # A trial in another folder must not take events away from the releases that serve this store.
    ours = served is None or (previous is not None and served.decode() == previous.lineage)
    if not ours:
        log.warning("Another --dir is served with this store, so its log is read but not trimmed.")
    taken = await archive.archive_log(store, trim=ours)
    changes = await known_changes(repository, store)
    if sessions := archive.sessions_of_erased(changes):
        await store.change([tombstone(session, taken.epoch) for session in sessions])
        changes = await known_changes(repository, store)
    archive.erase(changes)
    if ours:
        await archive.evict_archived(
            store, min((each.log.archived if each.log else "" for each in repository.releases()), default="")
        )
    return taken, changes


async def _judge(
    new: Release, repository: LocalRepository, store: Store, taken: LogEntry, changes: Changes
) -> str | None:
    try:
        current = Release(repository.folder(repository.require_current()))
    except ReleaseError:  # anything is better than a damaged release
        return None
    trials = []
    with suppress(StoreError):  # an outage mustn't cost a finished training
        trials = await fresh_trials(store, taken.places, new)
    return rejection_reason(new, current, trials, changes)
