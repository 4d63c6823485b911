"""From a dataset to a release's folder."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from rich.progress import Progress

from endcap.catalogue import Catalogue, write_catalogue
from endcap.changes import CHANGES, Changes
from endcap.errors import InputError
from endcap.home import new_release_id
from endcap.manifest import Manifest, Seen, SourceEntry
from endcap.query import Route
from endcap_models.registry import MODELS
from endcap_training import export
from endcap_training.auto.contest import Contest, contests_of
from endcap_training.auto.ranker import write_rankers
from endcap_training.auto.rehearsal import Rehearsal
from endcap_training.auto.spectral import fit_spectral
from endcap_training.auto.tuning import write_neighbours
from endcap_training.dataset import Dataset
from endcap_training.fit import Fitted, fit_models
from endcap_training.item_sets.writing import write_item_sets
from endcap_training.needs import obstacles
from endcap_training.report.page import write_report
from endcap_training.split import MOST_QUESTIONS, ROUTES, Split

FITTED = (*MODELS, "neighbours", "spectral")
FREE = ("popular", "trending", "content", "repeat")  # every release has them
# Shares of the budget: the most for ex3 and for the search of neighbours, and the least kept back for the rankers.
EX3_SHARE, NEIGHBOURS_SHARE, RANKER_SHARE = 0.2, 0.1, 0.15
EXPORT_SECONDS, EXPORT_SHARE = 3, 0.8  # kept back for each neural model: these, and this share of the time to prepare
MOST_RANKER_SECONDS = 60
FEW_QUESTIONS, QUESTIONS_A_SECOND = 1000, 40  # of the budget, since the rankers' time goes by their questions
USUAL_BUDGET = 9 * 60  # for each million events, when `auto` is trained and no budget is given


@dataclass(frozen=True)
class Plan:
    models: Sequence[str] | None = None  # None is all that the data allows
    seed: int = 0
    budget: float | None = None  # seconds
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # for each model
    seen: Seen | None = None  # None leaves it to the data
    started: float | None = None  # when the budget began, by `time.monotonic`, if before the building did

    def __post_init__(self) -> None:
        names = [*FITTED, *FREE, "ex3", "auto"]
        if unknown := [name for name in (*(self.models or ()), *self.settings) if name not in names]:
            raise InputError(f"There is no model {unknown[0]!r}. The models are {', '.join(names)}.")

    def personal(self, lacks: Mapping[str, str | None]) -> list[str]:
        """Who may answer `/recommend` and `/next-item`, given what the data lacks for each model.

        `auto` combines the models that are named with it or, if there are none, all of them.
        """
        named = ["auto"] if self.models is None else self.models
        possible = [name for name in FITTED if not lacks[name]]
        if impossible := [name for name in named if name in FITTED and name not in possible]:
            raise InputError(f"{impossible[0]} can't be trained on this data: it {lacks[impossible[0]]}.")
        chosen = [name for name in possible if name in named]
        if "auto" in named and possible:
            return [*(chosen or possible), "repeat", "content", "auto"]
        return chosen + [name for name in ("repeat", "content") if name in named]


def build_release(
    folder: Path,
    dataset: Dataset,
    plan: Plan,
    progress: Progress,
    changes: Changes | None = None,
    items_saved: float = 0,
) -> Manifest:
    """Fit the plan's models and write everything but the manifest, which `Home.publish` adds."""
    now, started = time.time(), time.monotonic()
    split = Split(
        dataset,
        plan.seed,
        plan.seen,
        int(min(MOST_QUESTIONS, FEW_QUESTIONS + QUESTIONS_A_SECOND * (plan.budget or math.inf))),
    )
    personal = plan.personal(lacks := obstacles(replace(dataset, events=split.timeline.events)))
    if plan.budget is None and "auto" in personal:
        plan = replace(plan, budget=USUAL_BUDGET * max(1, len(dataset.events) / 1e6))
    deadline = (plan.started or started) + (plan.budget or math.inf)
    (changes or Changes()).write(folder / CHANGES)
    counts = np.bincount(export.liked_matrix(dataset).indices, minlength=len(dataset.item_ids))
    attributes = write_catalogue(folder, dataset.item_ids, dataset.attributes, counts)
    export.write_history(folder / "history", dataset)
    sources = _free_sources(folder, dataset, plan, now)
    # Exporting and ranking go by the size of the data and the speed of the machine, as the work so far did.
    deadline -= (time.monotonic() - started) * (1 + EXPORT_SHARE * sum(name in MODELS for name in personal))
    sources |= _item_sets(folder, dataset, plan, bool(personal), progress)

    with TemporaryDirectory(prefix="endcap-") as scratch:
        rehearsal = Rehearsal(Path(scratch), split, Catalogue(folder, attributes))
        for name in ("content", "repeat"):
            if name in sources:
                rehearsal.add(name, sources[name], folder / "sources" / name)
        if "neighbours" in personal:
            task = progress.add_task("neighbours", total=1)
            seconds, sequential = (plan.budget or math.inf) * NEIGHBOURS_SHARE, not lacks["sasrec"]
            sources["neighbours"] = write_neighbours(
                folder / "sources/neighbours", rehearsal, sequential, time.monotonic() + seconds
            )
            progress.advance(task)
        fitted = {"spectral": fit_spectral(split)} if "spectral" in personal else {}
        fitted |= _fit(split, plan, personal, deadline, progress)
        for name in progress.track(fitted, description="exporting") if fitted else ():
            sources[name] = export.write_neural(folder / "sources" / name, dataset, fitted[name])
            if before_finish := fitted[name].validated:
                rehearsal.add_neural(name, before_finish)
        for _ in progress.track([None], description="ranking"):
            contests = contests_of(rehearsal, personal) if personal else {}

    if rankers := {route: each.ranker for route, each in contests.items() if each.ranker}:
        write_rankers(folder / "sources/auto", rankers, split)
        sources["auto"] = SourceEntry(kind="ranker", serving={route: each.serving for route, each in rankers.items()})
    manifest = Manifest(
        id=new_release_id(),
        created=now,
        seed=plan.seed,
        order=dataset.order,
        last_event=export.last_event(dataset),
        event_types=list(dataset.event_types),
        liked_from=dataset.liked_from,
        usual_strength=dataset.usual_strength,
        seen=split.seen,
        attributes=attributes,
        items_saved=min(items_saved, now),
        sources={name: _scored(entry, name, contests) for name, entry in sources.items()},
        defaults=_defaults(sources, personal, contests),
        gains={route: each.gains() for route, each in contests.items()},
        columns=dataset.columns,
        summary=dataset.summary,
    )
    write_report(folder, manifest, dataset, counts, contests, {name: each.curve for name, each in fitted.items()})
    return manifest


def _free_sources(folder: Path, dataset: Dataset, plan: Plan, now: float) -> dict[str, SourceEntry]:
    sources = {
        "popular": export.write_popular(folder / "sources/popular", dataset),
        "trending": export.write_trending(folder / "sources/trending", dataset, now),
        "repeat": SourceEntry(kind="repeat", serving={"timed": dataset.order == "timestamp"}),
    }
    if (folder / "likeness").exists():
        sources["content"] = SourceEntry(kind="content")
    elif "content" in (plan.models or ()):
        raise InputError("content needs items with attributes. Give a catalogue with --items.")
    return sources


def _item_sets(folder: Path, dataset: Dataset, plan: Plan, shared: bool, progress: Progress) -> dict[str, SourceEntry]:
    if plan.models is not None and "ex3" not in plan.models:
        return {}
    seconds = plan.budget and plan.budget * (EX3_SHARE if shared else 1)
    sources = write_item_sets(folder, dataset, plan.settings.get("ex3", {}), plan.seed, seconds, progress)
    if plan.models and "ex3" not in sources:
        raise InputError("ex3 needs something that relates items: attributes, links, or users with several items.")
    return sources


def _fit(split: Split, plan: Plan, personal: Sequence[str], deadline: float, progress: Progress) -> dict[str, Fitted]:
    """The neural models get what is left of the budget, less the time to export and rank them."""
    if not (names := [name for name in personal if name in MODELS]):
        return {}
    ranking = min((plan.budget or 0) * RANKER_SHARE, MOST_RANKER_SECONDS) if "auto" in personal else 0
    budget = plan.budget and max(1, deadline - time.monotonic() - EXPORT_SECONDS * len(names) - ranking)
    return fit_models(split, names, budget=budget, settings=plan.settings, progress=progress, search="auto" in personal)


def _scored(entry: SourceEntry, name: str, contests: Mapping[Route, Contest]) -> SourceEntry:
    scores = {route: each.score(name) for route, each in contests.items() if name in each.lists}
    return entry.model_copy(update={"scores": scores}) if scores else entry


def _defaults(
    sources: Mapping[str, SourceEntry], personal: Sequence[str], contests: Mapping[Route, Contest]
) -> dict[str, list[str]]:
    """The winner on the held-out events answers. Without one, a model that was made for the route does."""

    def chain(route: Route) -> list[str]:
        if route in contests and contests[route].winner != "popular":
            return [contests[route].winner, "popular"]
        usable = [name for name in (*personal, "content") if name in sources and name != "auto"]
        return [
            *sorted(usable, key=lambda name: (name not in MODELS or MODELS[name].route != route, name != "neighbours"))[
                :1
            ],
            "popular",
        ]

    alike = [name for name in ("ex3", "content") if name in sources]
    return {
        **{route: chain(route) for route in ROUTES},
        "trending": ["trending"],
        "explain": alike,
        "similar": [*alike, "popular"] if alike else chain("similar"),
        "bought_together": [name for name in ("together", "popular") if name in sources],
    }
