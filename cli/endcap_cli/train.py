"""`endcap train`."""

import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Option

from endcap.config import config_table, tested_releases
from endcap.errors import EndcapError, printable
from endcap_cli import options
from endcap_cli import read_options as reading
from endcap_training.reading.options import ReadOptions

if TYPE_CHECKING:
    from endcap.manifest import Manifest
    from endcap.release.repository import LocalRepository
    from endcap_training.config import TrainConfig

HELD_BACK = 3  # the exit status


@reading.reads_files
def train(
    reader: ReadOptions,
    events: reading.EventFiles = None,
    items: reading.Items = None,
    related: reading.Related = None,
    dir: options.Dir = options.DEFAULT_DIR,
    models: options.Models = None,
    budget: options.Budget = None,
    seed: options.Seed = 0,
    store: options.Store = None,
    seen: Annotated[
        options.Seen | None,
        Option(envvar="ENDCAP_SEEN", help="The default of the API's `seen`. The first log decides it."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Go live even if it is worse than the current release.")] = False,
    own_store: Annotated[
        bool, Option("--own-store", help="Make this --dir the one that takes events out of the store.")
    ] = False,
    every: Annotated[
        str | None, Option(metavar="6h", envvar="ENDCAP_EVERY", help="Train again at this interval, until stopped.")
    ] = None,
    keep: Annotated[
        int | None,
        Option(min=1, envvar="ENDCAP_KEEP", help=f"Then prune to this many releases; {options.KEEP} with --every."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Train on files and the store's live events, and make the result the current release.

    With no events file, it goes on from the current release's data.
    """
    from endcap.release.repository import open_repository
    from endcap.stores import check_store
    from endcap_training.jobs.train import previous_release, read_inputs, train
    from endcap_training.neural.distributed import leading

    config = plan_of(models, budget, seed, seen)
    interval = None if every is None else options.seconds(every, "--every")

    def once(repository: "LocalRepository") -> "Manifest":
        timed = replace(config, started=time.monotonic())
        dataset, items_saved = read_inputs(
            repository,
            list(map(Path, events or [])),
            Path(items) if items else None,
            Path(related) if related else None,
            reader,
        )
        counts = dataset.summary
        read = f"Read {counts['events']:,} events of {counts['users']:,} users and {counts['items']:,} items."
        print(read, *map(printable, counts["notes"]), sep="\n", file=sys.stderr)
        with options.progress_bars() as progress:
            manifest = train(repository, dataset, timed, progress, store, items_saved, force, own_store=own_store)
        if keep or interval:
            with repository.locked():
                repository.prune(keep or options.KEEP, tested_releases())
        result = [manifest.model_dump_json(exclude={"checksums"})] if as_json else summary(manifest)
        print(*result, sep="\n", flush=True)
        return manifest

    with leading():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that a draft is cleaned up
        repository = open_repository(dir)
        check_store(store, repository.store_folder)
        if interval:
            if not (events or items) and (
                previous := previous_release(repository)
            ):  # a restart is no reason to train early
                time.sleep(min(interval, max(0, previous.created + interval - time.time())))
            _repeat(lambda: once(repository), interval)
        manifest = once(repository)
    if manifest.held_back:
        sys.exit(HELD_BACK)


def plan_of(models: str | None, budget: str | None, seed: int, seen: options.Seen | None) -> "TrainConfig":
    """With the settings of endcap.toml. Its budget counts from now."""
    from endcap_training.config import TrainConfig

    limit = None if budget is None else options.seconds(budget, "--budget")
    return TrainConfig(options.names(models), seed, limit, config_table("model"), seen, time.monotonic())


def _repeat(work: Callable[[], object], interval: float) -> NoReturn:
    """A failure is reported, and the next round comes as usual."""
    while True:
        due = time.monotonic() + interval
        try:
            work()
        except (EndcapError, OSError) as error:
            print(printable(f"Error: {error}"), file=sys.stderr)
        except Exception:
            traceback.print_exc()
        time.sleep(max(0, due - time.monotonic()))


def summary(manifest: "Manifest") -> Iterator[str]:
    from endcap_training.report import text

    if live := manifest.summary.get("live_events"):
        yield f"Added {live:,} live events from the store."
    yield from text.score_table(manifest)
    yield from text.summary(manifest)
    yield f"The report is releases/{manifest.id}/report.html."
    if manifest.held_back:
        yield f"Release {manifest.id} is held back. {manifest.held_back} To serve it: endcap releases use {manifest.id}"
    else:
        yield f"Release {manifest.id} is current."
