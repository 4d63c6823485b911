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
from endcap.release.checksums import seal
from endcap.release.release import Release
from endcap.release.repository import Home
from endcap.stores import open_store
from endcap.stores.base import SERVED, Store
from endcap_training.config import Plan
from endcap_training.data.dataset import Dataset
from endcap_training.jobs.build import build_release
from endcap_training.reading import ReadOptions, read_dataset
from endcap_training.retraining.apply_changes import known_changes, with_changes, without_erased
from endcap_training.retraining.archive import Archive
from endcap_training.retraining.merge_events import with_events_of, with_liked_from, with_live_events
from endcap_training.retraining.previous_data import released_dataset
from endcap_training.retraining.promotion import fresh_trials, objection

log = logging.getLogger("endcap")


def previous_release(home: Home) -> Manifest | None:
    with suppress(ReleaseError):
        return home.manifest(home.require_current())
    return None


def read_inputs(
    home: Home, events: Sequence[Path], items: Path | None, related: Path | None, options: ReadOptions
) -> tuple[Dataset, float]:
    """The files' data, with the current release's events if none are given; and when the items were saved."""
    previous = previous_release(home)
    saved = max((path.stat().st_mtime for path in ([items] if items else events) if path.exists()), default=0)
    if previous is None:
        return read_dataset(events, items, related, options), saved
    options = options.model_copy(update={"remembered_columns": previous.columns})
    if events:
        return read_dataset(events, items, related, options), saved
    dataset = released_dataset(home)
    if options.liked_from is not None:
        dataset = with_liked_from(dataset, options.liked_from)
    if not (items or related):
        return dataset, previous.items_saved
    return with_events_of(dataset, read_dataset([], items, related, options)), saved


def train(
    home: Home,
    dataset: Dataset,
    plan: Plan,
    progress: Progress,
    store_url: str | None = None,
    items_saved: float = 0,
    force: bool = False,
) -> Manifest:
    """Learn from the dataset and the live events. The release goes live unless its manifest says `held_back`."""
    with home.locked(), asyncio.Runner() as runner, ExitStack() as stack:
        store, archive, previous = open_store(store_url, home.store_folder), Archive(home), previous_release(home)
        stack.callback(lambda: runner.run(store.close()))
        # Callers come to rely on what `seen` defaults to, so the first training that has events settles it.
        if plan.seen is None and previous and previous.summary["events"]:
            plan = replace(plan, seen=previous.seen)
        taken, changes = runner.run(_collect(home, store, archive, previous))
        dataset = with_changes(with_live_events(without_erased(dataset, changes), archive), changes, items_saved)
        with home.drafting() as draft:
            manifest = build_release(draft, dataset, plan, progress, changes, items_saved)
            manifest = manifest.model_copy(
                update={"log": taken, "lineage": previous.lineage if previous else manifest.id}
            )
            if previous and not force:
                manifest = seal(draft, manifest)
                held_back = runner.run(_judge(Release(draft), home, store, taken, changes))
                manifest = manifest.model_copy(update={"held_back": held_back})
            home.publish(draft, manifest)
    return manifest


async def _collect(home: Home, store: Store, archive: Archive, previous: Manifest | None) -> tuple[LogEntry, Changes]:
    """Bring the archive up to date with the store, erasures included."""
    served = await store.recall(SERVED)
    # A trial in another folder must not take events away from the releases that serve this store.
    ours = served is None or (previous is not None and served.decode() == previous.lineage)
    if not ours:
        log.warning("Another --dir is served with this store, so its log is read but not trimmed.")
    taken = await archive.take(store, trim=ours)
    changes = await known_changes(home, store)
    if sessions := archive.sessions_of_erased(changes):
        await store.change([tombstone(session, taken.epoch) for session in sessions])
        changes = await known_changes(home, store)
    archive.erase(changes)
    if ours:
        await archive.relieve(
            store, min((each.log.archived if each.log else "" for each in home.releases()), default="")
        )
    return taken, changes


async def _judge(new: Release, home: Home, store: Store, taken: LogEntry, changes: Changes) -> str | None:
    try:
        current = Release(home.folder(home.require_current()))
    except ReleaseError:  # anything is better than a damaged release
        return None
    trials = []
    with suppress(StoreError):  # an outage mustn't cost a finished training
        trials = await fresh_trials(store, taken.places, new)
    return objection(new, current, trials, changes)
