"""From a dataset to a release's folder."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress

from endcap.catalogue import write_catalogue
from endcap.changes import CHANGES, Changes
from endcap.errors import InputError
from endcap.home import new_release_id
from endcap.manifest import Manifest, Seen, SourceEntry
from endcap_models.registry import MODELS
from endcap_training import export
from endcap_training.dataset import Dataset
from endcap_training.fit import bestseller_scores, fit_models, models_for
from endcap_training.item_sets.writing import write_item_sets
from endcap_training.split import people_repeat

ALWAYS = ("popular", "trending", "content")  # they cost next to nothing
EXPORT_SECONDS = 4  # kept back from the budget for each model
EX3_SHARE = 0.2  # of the budget, if other models are trained too


@dataclass(frozen=True)
class Plan:
    models: Sequence[str] | None = None  # None is all that the data allows
    seed: int = 0
    budget: float | None = None  # seconds
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # for each model
    seen: Seen | None = None  # None leaves it to the data

    def __post_init__(self) -> None:
        names = [*MODELS, *ALWAYS, "ex3", "auto"]
        if unknown := [name for name in (*(self.models or ()), *self.settings) if name not in names]:
            raise InputError(f"There is no model {unknown[0]!r}. The models are {', '.join(names)}.")


def build_release(
    folder: Path,
    dataset: Dataset,
    plan: Plan,
    progress: Progress,
    changes: Changes | None = None,
    items_saved: float = 0,
) -> Manifest:
    """Fit the plan's models and write everything but the manifest, which `Home.publish` adds."""
    started, now = time.monotonic(), time.time()
    names = _neural_models(dataset, plan)
    (changes or Changes()).write(folder / CHANGES)
    counts = np.bincount(export.liked_matrix(dataset).indices, minlength=len(dataset.item_ids))
    attributes = write_catalogue(folder, dataset.item_ids, dataset.attributes, counts)
    export.write_history(folder / "history", dataset)

    baseline = bestseller_scores(dataset, plan.seed) if names else {}
    sources = {
        "popular": export.write_popular(folder / "sources/popular", dataset, baseline),
        "trending": export.write_trending(folder / "sources/trending", dataset, now),
    }
    if (folder / "likeness").exists():
        sources["content"] = SourceEntry(kind="content")
    elif "content" in (plan.models or ()):
        raise InputError("content needs items with attributes. Give a catalogue with --items.")
    if plan.models is None or "ex3" in plan.models:
        seconds = plan.budget and plan.budget * (EX3_SHARE if names else 1)
        sources |= write_item_sets(folder, dataset, plan.settings.get("ex3", {}), plan.seed, seconds, progress)
        if plan.models and "ex3" not in sources:
            raise InputError("ex3 needs something that relates items: attributes, links, or users with several items.")
    if names:
        budget = plan.budget and max(1, plan.budget - (time.monotonic() - started) - EXPORT_SECONDS * len(names))
        fitted = fit_models(dataset, names, seed=plan.seed, budget=budget, settings=plan.settings, progress=progress)
        for name in progress.track(fitted, description="exporting"):
            sources[name] = export.write_neural(folder / "sources" / name, dataset, fitted[name])
    return Manifest(
        id=new_release_id(),
        created=now,
        seed=plan.seed,
        order=dataset.order,
        last_event=export.last_event(dataset),
        event_types=list(dataset.event_types),
        liked_from=dataset.liked_from,
        usual_strength=export.usual_strength(dataset),
        seen=plan.seen or ("allow" if people_repeat(dataset) else "hide"),
        attributes=attributes,
        items_saved=min(items_saved, now),
        sources=sources,
        defaults=_defaults(sources, names),
        columns=dataset.columns,
        summary=dataset.summary,
    )


def _neural_models(dataset: Dataset, plan: Plan) -> list[str]:
    possible = models_for(dataset)
    if plan.models is None or "auto" in plan.models:
        return possible
    for name in plan.models:
        if name in MODELS and name not in possible:
            need = "a timestamp or position column, and users with several events" if possible else "liked events"
            raise InputError(f"{name} can't be trained on this data: it needs {need}.")
    return [name for name in possible if name in plan.models]


def _defaults(sources: Mapping[str, SourceEntry], models: Sequence[str]) -> dict[str, list[str]]:
    """The model with the best validation score answers. Without scores, the one that was made for the route does."""

    def chain(route: str) -> list[str]:
        ranked = sorted(models, key=lambda name: (-sources[name].scores.get(route, 0), MODELS[name].route != route))
        return [*(ranked[:1] or sources.keys() & {"content"}), "popular"]

    alike = [name for name in ("ex3", "content") if name in sources]
    return {
        "recommend": chain("recommend"),
        "next_item": chain("next_item"),
        "trending": ["trending"],
        "explain": alike,
        "similar": [*alike, "popular"] if alike else chain("recommend"),
        "bought_together": [name for name in ("together", "popular") if name in sources],
    }
