"""From a dataset to a release's folder."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rich.progress import Progress

from endcap.catalogue.catalogue import Catalogue, write_catalogue
from endcap.errors import InputError
from endcap.events.changes import CHANGES, Changes
from endcap.manifest import ContentServing, Manifest, RankerServing, RepeatServing, SourceEntry
from endcap.pipeline.request import TaskName
from endcap.release.repository import new_release_id
from endcap_models.registry import MODELS
from endcap_training.budget import Budget
from endcap_training.config import TrainConfig
from endcap_training.data.dataset import Dataset
from endcap_training.data.matrices import positive_matrix
from endcap_training.item_sets.fit import write_item_sets
from endcap_training.ranker.fit import write_rankers
from endcap_training.report.page import write_report
from endcap_training.retraining.previous_data import write_history
from endcap_training.sources.ease_tuning import write_neighbours
from endcap_training.sources.embedding_export import write_neural
from endcap_training.sources.missing_data import missing_data
from endcap_training.sources.neural import Fitted, fit_models
from endcap_training.sources.popularity import write_popular, write_trending
from endcap_training.sources.spectral import fit_spectral
from endcap_training.validation.model_selection import ModelSelection, select_models
from endcap_training.validation.sources import ValidationSources
from endcap_training.validation.splits import TRAINED_TASKS, Split

log = logging.getLogger("endcap")


def build_release(
    folder: Path,
    dataset: Dataset,
    config: TrainConfig,
    progress: Progress,
    changes: Changes | None = None,
    items_saved: float = 0,
) -> Manifest:
    """Fit the plan's models and write everything but the manifest, which `LocalRepository.publish` adds."""
    now, budget = time.time(), Budget(config, len(dataset.events))
    split = Split(dataset, config.seed, config.seen, budget.questions)
    personal = config.personal(missing_data(replace(dataset, events=split.sequences.events)))
    (changes or Changes()).write(folder / CHANGES)
    counts = np.bincount(positive_matrix(dataset).indices, minlength=len(dataset.item_ids))
    attributes = write_catalogue(folder, dataset.item_ids, dataset.attributes, counts)
    write_history(folder / "history", dataset)
    sources = _free_sources(folder, dataset, config, now)
    budget.prepared()
    if "ex3" in config.named:
        seconds = budget.for_item_sets(alone=not personal)
        sources |= write_item_sets(folder, dataset, config.settings.get("ex3", {}), config.seed, seconds, progress)
        if config.models and "ex3" not in sources:
            raise InputError("ex3 needs something that relates items: attributes, links, or users with several items.")

    with TemporaryDirectory(prefix="endcap-") as scratch:
        validation = ValidationSources(Path(scratch), split, Catalogue(folder, attributes))
        for name in ("content", "repeat"):
            if name in sources:
                validation.add(name, sources[name], folder / "sources" / name)
        if "neighbours" in personal:
            with _step(progress, "neighbours"):
                sources["neighbours"] = write_neighbours(
                    folder / "sources/neighbours", validation, budget.for_neighbours
                )
        fitted = _fitted(split, config, personal, budget, progress)
        for name in progress.track(fitted, description="exporting") if fitted else ():
            sources[name] = write_neural(folder / "sources" / name, dataset, fitted[name])
            if validated := fitted[name].validated:
                validation.add_neural(name, validated)
        with _step(progress, "ranking"):
            selections = select_models(validation, personal) if personal else {}

    if rankers := {task: each.ranker for task, each in selections.items() if each.ranker}:
        write_rankers(folder / "sources/auto", rankers, split)
        sources["auto"] = SourceEntry(serving=RankerServing(tasks={task: each.blend for task, each in rankers.items()}))
    manifest = Manifest(
        id=new_release_id(),
        created=now,
        seed=config.seed,
        ordering=dataset.ordering,
        last_event=dataset.last_event,
        event_types=list(dataset.event_types),
        liked_from=dataset.liked_from,
        median_weight=dataset.median_weight,
        seen=split.seen,
        attributes=attributes,
        items_saved=min(items_saved, now),
        sources={name: _scored(entry, name, selections) for name, entry in sources.items()},
        fallback_chains=_defaults(sources, personal, selections),
        gains={task: each.gains() for task, each in selections.items()},
        columns=dataset.columns,
        summary=dataset.summary,
    )
    write_report(folder, manifest, dataset, counts, selections, {name: each.curve for name, each in fitted.items()})
    return manifest


def _free_sources(folder: Path, dataset: Dataset, config: TrainConfig, now: float) -> dict[str, SourceEntry]:
    sources = {
        "popular": write_popular(folder / "sources/popular", dataset),
        "trending": write_trending(folder / "sources/trending", dataset, now),
        "repeat": SourceEntry(
            serving=RepeatServing(half_life=90, unit="days")
            if dataset.ordering == "timestamp"
            else RepeatServing(half_life=20, unit="baskets")
        ),
    }
    if (folder / "likeness").exists():
        sources["content"] = SourceEntry(serving=ContentServing(window=100, decay=0.97))
    elif "content" in config.named:
        raise InputError("content needs items with attributes. Give a catalogue with --items.")
    return sources


def _fitted(
    split: Split, config: TrainConfig, personal: Sequence[str], budget: Budget, progress: Progress
) -> dict[str, Fitted]:
    """The sources that turn a history into a vector."""
    fitted = {}
    if "spectral" in personal:
        with _step(progress, "spectral"):
            fitted["spectral"] = fit_spectral(split)
    possible = [name for name in personal if name in MODELS]
    names = [name for name in possible if name in config.named] or budget.affordable(possible)
    if left_out := [name for name in possible if name not in names]:
        log.warning(
            "The budget leaves no time for %s. Raise --budget, or say in --models what to fit.", ", ".join(left_out)
        )
    if names:
        seconds, search = budget.for_networks(len(names)), "auto" in personal
        fitted |= fit_models(split, names, budget=seconds, settings=config.settings, progress=progress, search=search)
    return fitted


@contextmanager
def _step(progress: Progress, name: str) -> Iterator[None]:
    bar = progress.add_task(name, total=1)
    yield
    progress.advance(bar)


def _scored(entry: SourceEntry, name: str, selections: Mapping[TaskName, ModelSelection]) -> SourceEntry:
    scores = {task: each.score(name) for task, each in selections.items() if name in each.lists}
    return entry.model_copy(update={"scores": scores})


def _defaults(
    sources: Mapping[str, SourceEntry], personal: Sequence[str], selections: Mapping[TaskName, ModelSelection]
) -> dict[str, list[str]]:
    """The winner on the held-out events answers. Without one, a model that was made for the route does."""

    def chain(task: TaskName) -> list[str]:
        if task in selections and selections[task].winner != "popular":
            return [selections[task].winner, "popular"]
        usable = [name for name in (*personal, "content") if name in sources and name != "auto"]
        usable.sort(key=lambda name: (name not in MODELS or MODELS[name].task != task, name != "neighbours"))
        return [*usable[:1], "popular"]

    alike = [name for name in ("ex3", "content") if name in sources]
    return {
        **{task: chain(task) for task in TRAINED_TASKS},
        "trending": ["trending"],
        "explain": alike,
        "similar": [*alike, "popular"] if alike else chain("similar"),
        "bought_together": [name for name in ("together", "popular") if name in sources],
    }
