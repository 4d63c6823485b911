"""`endcap train`: files in, a current release out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rich.progress import Progress

from endcap.errors import ReleaseError
from endcap.home import Home
from endcap.manifest import Manifest
from endcap_training.build import Plan, build_release
from endcap_training.carry import known_changes, with_changes, without_erased
from endcap_training.dataset import Dataset
from endcap_training.reading import ReadOptions, read_dataset


def previous_release(home: Home) -> Manifest | None:
    with suppress(ReleaseError):
        return Manifest.read(home.folder(home.require_current()))
    return None


def read_files(
    home: Home, events: Sequence[Path], items: Path | None, related: Path | None, options: ReadOptions
) -> Dataset:
    """Read with the column mapping that the current release remembers."""
    if previous := previous_release(home):
        options = options.model_copy(update={"remembered_columns": previous.columns})
    return read_dataset(events, items, related, options)


def train(
    home: Home, dataset: Dataset, plan: Plan, progress: Progress, store_url: str | None = None, items_saved: float = 0
) -> Manifest:
    previous = previous_release(home)
    # Callers come to rely on what `seen` defaults to, so the first training that has events settles it.
    if plan.seen is None and previous and previous.summary["events"]:
        plan = replace(plan, seen=previous.seen)
    changes = known_changes(home, store_url)
    dataset = with_changes(without_erased(dataset, changes), changes, items_saved)
    with home.drafting() as draft:
        manifest = build_release(draft, dataset, plan, progress, changes, items_saved)
        home.publish(draft, manifest)
    return manifest
