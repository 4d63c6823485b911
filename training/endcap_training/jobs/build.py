"""From a dataset to a release's folder: split the log, fit each source, fit the rankers, and write the report."""

import math
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import Progress

from endcap.catalogue.catalogue import Catalogue
from endcap.catalogue.files import write_catalogue
from endcap.events.changes import VECTOR, Changes
from endcap.manifest import AUTO, Manifest, Origin
from endcap.release.interactions import HISTORY
from endcap.release.repository import new_release_id
from endcap.release.saved_changes import KEPT, write_changes
from endcap.text.encoder import TextEncoder
from endcap_training.budget import Budget
from endcap_training.config import TrainConfig
from endcap_training.data.dataset import Dataset
from endcap_training.data.matrices import positive_matrix
from endcap_training.data.memory import release_memory
from endcap_training.data.warm_start import WarmStart
from endcap_training.jobs.carry_over import carried_defaults, recipe_of
from endcap_training.jobs.fit_sources import SourceFitter
from endcap_training.neural.device import choose_device
from endcap_training.ranker.defaults import choose_defaults
from endcap_training.ranker.validation_sources import ValidationSources
from endcap_training.report.page import write_report
from endcap_training.sources.base import FitContext
from endcap_training.sources.registry import missing_data
from endcap_training.sources.stored_queries import write_stored_queries
from endcap_training.text.fit import TextFitter
from endcap_training.validation.splits import Split

TEXT_SHARE = 0.3  # of a budget that was given, at most


def build_release(
    folder: Path,
    dataset: Dataset,
    config: TrainConfig,
    progress: Progress | None = None,
    changes: Changes | None = None,
    items_saved_at: float = 0,
    previous_encoder: TextEncoder | None = None,
    warm_start: WarmStart | None = None,
) -> Manifest:
    """Write everything but the manifest, which the repository adds when it publishes the folder.

    The `warm_start` is used only if that release was made by the same recipe.
    """
    now = time.time()
    progress = progress or Progress(disable=True)
    choose_device(config.device)  # so that a device that can't be used is refused before any work
    kinds = config.item_sets_config.kinds
    config, encoder = _write_text_vectors(TextFitter.of(folder, dataset, kinds, previous_encoder, progress), config)
    fields = dataset.attributes
    without_vectors = {name: values for name, values in fields.items() if name != VECTOR}
    dataset = replace(dataset, attributes=without_vectors, has_own_vectors=VECTOR in fields)
    budget = Budget(config, len(dataset.events), len(dataset.item_ids))
    split = Split(dataset, config.seed, config.seen, budget.max_queries)
    eligible_models = config.personalised_models(missing_data(replace(dataset, events=split.full.sequences.events)))

    release_memory()
    write_changes(folder / KEPT, changes or ())
    counts = np.bincount(positive_matrix(dataset).indices, minlength=len(dataset.item_ids))
    attributes = write_catalogue(folder, dataset.item_ids, fields, counts, dataset.listed_ids, kinds, encoder)
    dataset.stored_history().write(folder / HISTORY)
    context = FitContext(split, Catalogue(folder, attributes), now, config.device, search=AUTO in eligible_models)
    text_model = encoder.card.name if encoder else None
    recipe = recipe_of(config, context, text_model, eligible_models)
    if warm_start and warm_start.origin.recipe != recipe:
        warm_start = None
    if warm_start:
        split.queries.clear()  # the last release has learnt these events, so they can judge nothing
    sources = SourceFitter(folder, context, config, budget, progress, warm_start)
    sources.fit_all(eligible_models)

    bar = progress.add_task("ranking", total=1)
    if warm_start:
        defaults = carried_defaults(folder, split, warm_start, sources.entries)
        gains = warm_start.manifest.gains
    else:
        validation = ValidationSources(split, context.catalogue, sources.validation)
        defaults = choose_defaults(folder, validation, eligible_models, sources.entries)
        gains = {task: each.gains() for task, each in defaults.selections.items()}
    progress.advance(bar)

    listed = {} if dataset.listed_ids is None else {"listed_items": len(dataset.listed_ids)}
    release_id = new_release_id()
    origin = Origin(release=release_id, created=now, seconds=time.time() - now, recipe=recipe)
    manifest = Manifest(
        id=release_id,
        created=now,
        seed=config.seed,
        ordering=dataset.ordering,
        last_event=dataset.last_event,
        event_types=list(dataset.event_types),
        event_weights=dataset.event_weights,
        liked_from=dataset.liked_from,
        median_weight=dataset.median_weight,
        seen=split.seen,
        attributes=attributes,
        items_saved_at=min(items_saved_at, now),
        sources=defaults.entries,
        fallback_chains=defaults.fallback_chains,
        gains=gains | sources.gains,
        task_rules=defaults.rules,
        columns=dataset.columns,
        summary=dataset.summary | listed | {"text_model": text_model},
        origin=warm_start.origin if warm_start else origin,
    )
    write_stored_queries(folder, manifest, context.catalogue)
    write_report(folder, manifest, dataset, counts, defaults.selections, sources.curves)
    return manifest


def _write_text_vectors(fitter: TextFitter, config: TrainConfig) -> tuple[TrainConfig, TextEncoder | None]:
    """Encoding counts against the budget. Fetching the model doesn't, so the returned config's began later."""
    began = time.monotonic()
    model = fitter.install(config.text_model)
    config = replace(config, started=(config.started or began) + time.monotonic() - began)
    return config, fitter.write(model, TEXT_SHARE * (config.budget or math.inf))
