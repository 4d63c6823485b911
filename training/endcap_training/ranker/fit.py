"""Fits a task's ranker on the held-out events, with only the sources that earn their cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from endcap.arrays import Floats, Ints
from endcap.manifest import CONTENT, LIVE, POPULAR, RankerServing, RankerSpec
from endcap.pipeline.tasks import TASKS, TaskName
from endcap.ranker.candidates import CANDIDATES
from endcap.ranker.features import Need, compute_features, usable_features
from endcap.ranker.inputs import FeatureInputs
from endcap.ranker.ranker import baseline_logits, baseline_spec, network_path, scores_from
from endcap.retrieval.topk import top_k_among
from endcap_models.ranker import RankerNetwork, listwise_loss, softmax_loss
from endcap_training.data.memory import release_memory
from endcap_training.neural.ranker import MAX_STEPS, MIN_STEPS, fit_members
from endcap_training.neural.seeding import seeded
from endcap_training.ranker.examples import Examples, build_examples, inputs_of
from endcap_training.ranker.graph import write_graph
from endcap_training.ranker.item_features import compute_item_features
from endcap_training.ranker.source_selection import by_cost, select_retrievers, select_sources
from endcap_training.ranker.stages import Stage, stages_of
from endcap_training.ranker.validation_sources import ValidationSources
from endcap_training.sources.registry import SOURCES
from endcap_training.validation.cuts import NEXT_BASKET_TASK
from endcap_training.validation.metrics import K
from endcap_training.validation.queries import EvalQueries, in_batches
from endcap_training.validation.splits import Split

FOLDS = 4
MIN_TARGETS = 200  # among the candidates; with fewer, a ranker would learn noise
# At most, for choosing the sources: of the first stage, and of each later one.
SELECTION_QUERIES = 1500
LATER_SELECTION_QUERIES = 500
# Where there are no held-out events to measure them on.
USUAL_COVERAGE = 0.5
USUAL_TARGETS = 3


@dataclass(frozen=True)
class Ranked:
    """The held-out queries' candidates with a ranker's logits, batch by batch."""

    inputs: Sequence[FeatureInputs]
    logits: Sequence[Floats]

    def lists(self, k: int, coverage: float = 0) -> tuple[Ints, Floats]:
        """[queries, k] the items, padded with -1, and their scores. With a `coverage`, relevant items come first."""
        tops = [
            top_k_among(inputs.candidates, scores_from(inputs, logits.copy(), coverage), k)
            for inputs, logits in zip(self.inputs, self.logits, strict=True)
        ]
        items, scores = map(np.vstack, zip(*tops, strict=True))
        return np.where(scores > -np.inf, items, -1), scores

    def coverage(self, queries: EvalQueries) -> float:
        """The share of a query's targets that are among its candidates, on average."""
        batches = zip(in_batches(np.arange(len(queries))), self.inputs, strict=True)
        found = np.concatenate([queries.are_targets(numbers, each.candidates).sum(axis=1) for numbers, each in batches])
        return float(np.mean(found / np.bincount(queries.target_rows)))


@dataclass(frozen=True)
class FittedRanker:
    network: RankerNetwork | None  # without one, plain co-occurrence ranks
    spec: RankerSpec
    coverage: float
    ranked: Ranked | None = None  # each query by a network that didn't learn from its actor


def fit_ranker(validation: ValidationSources, queries: EvalQueries) -> FittedRanker | None:
    """None if there is too little to learn from."""
    release_memory()
    with seeded(validation.split.seed):
        stages = stages_of(validation, queries)
        release_memory()
        spec = _select_inputs(validation, stages)
        if spec is None:
            return None
        examples = build_examples(validation, stages, spec)
        if examples is None:
            return None
        # Each member is kept from one fold of the actors, and ranks their queries.
        folds = np.random.default_rng(0).integers(FOLDS, size=validation.split.dataset.actors)
        learns_from = torch.from_numpy(folds[examples.actors] != np.arange(FOLDS)[:, None])
        network = _fit_network(queries.task, examples, learns_from)
        ranked = _ranked_by(network, examples.first_stage, folds[queries.actors])
        return FittedRanker(network, spec, ranked.coverage(queries), ranked)


def baseline_ranker(validation: ValidationSources, queries: EvalQueries | None, fitted: Sequence[str]) -> FittedRanker:
    spec = baseline_spec(fitted, queries.mean_targets if queries else USUAL_TARGETS)
    if queries is None:
        return FittedRanker(None, spec, USUAL_COVERAGE)
    inputs = list(inputs_of(validation, Stage(queries, np.arange(len(queries)), validation.item_features), spec))
    ranked = Ranked(inputs, list(map(baseline_logits, inputs)))
    return FittedRanker(None, spec, ranked.coverage(queries) or USUAL_COVERAGE, ranked)


def _select_inputs(validation: ValidationSources, stages: Sequence[Stage]) -> RankerSpec | None:
    queries = stages[0].queries
    sources = by_cost(name for name in validation.usable(queries) if SOURCES[name].is_personalised)
    if not sources:  # a model without early stopping has learnt the held-out events, and takes no part
        return None
    live_total = max(stage.live_sales.total for stage in stages)
    if live_total:
        sources = [LIVE, *sources]
    # Relevance is judged by likeness too, so a list that starts from items needs the like ones among its candidates.
    is_visit = validation.is_of_visits and queries.task == NEXT_BASKET_TASK
    required = [CONTENT] if TASKS[queries.task].relevant_first or is_visit else []
    needs = _what_the_data_has(validation, queries)
    sample = [stages[0].sample(SELECTION_QUERIES), *(stage.sample(LATER_SELECTION_QUERIES) for stage in stages[1:])]

    def spec_with(sources: list[str], retrievers: list[str]) -> RankerSpec:
        features = usable_features(needs, sources)
        return RankerSpec(
            sources=sources,
            retrievers=retrievers,
            features=features,
            live_total=live_total,
            targets_per_query=queries.mean_targets,
        )

    examples = build_examples(validation, sample, spec_with(sources, sources))
    if examples is None or (examples.targets > 0).sum() < MIN_TARGETS:
        return None
    sources = select_sources(examples, sources, required)
    spec = spec_with(sources, [*sources, POPULAR])
    examples = build_examples(validation, sample[:1], spec)
    if examples is None:
        return None
    every_query = torch.ones(1, len(examples.targets), dtype=torch.bool)
    network = _fit_network(queries.task, examples, every_query, MIN_STEPS)
    ranked, _ = _ranked_by(network, examples.first_stage, np.zeros(len(sample[0].numbers), int)).lists(2 * K)
    # Only live events would show what `live` retrieves, and only new items what is retrieved of those.
    ranked[validation.item_features.are_new(ranked)] = -1
    searched = [name for name in spec.retrievers if name != LIVE]
    retrieved = {name: validation.lists(queries, name, CANDIDATES // 2, sample[0].numbers) for name in searched}
    retrievers = select_retrievers(ranked, retrieved, required)
    return spec_with(sources, [name for name in spec.retrievers if name in (*retrievers, LIVE)])


def _what_the_data_has(validation: ValidationSources, queries: EvalQueries) -> set[Need]:
    split = validation.split
    events = split.full.sequences.events
    has: dict[Need, bool] = {
        "repeats": queries.seen == "allow",
        "clock": split.dataset.ordering == "timestamp",
        "types": int(np.count_nonzero(np.bincount(events.event_type, events.weight))) > 1 and not queries.from_orders,
        "prices": validation.catalogue.types().get("price") == "number",
        "vectors": validation.catalogue.content_vectors is not None,
        "product_types": validation.catalogue.product_types.is_stated,
        "order": split.full.sequences.ordered or validation.catalogue.content_vectors is not None,
        "shopper": queries.from_orders,
    }
    return {need for need, is_there in has.items() if is_there}


def _fit_network(task: TaskName, examples: Examples, learns_from: Tensor, max_steps: int = MAX_STEPS) -> RankerNetwork:
    # Relevance compares an item's chance with its share of the sales, so that chance must be a true share.
    loss = softmax_loss if TASKS[task].relevant_first else listwise_loss
    members = fit_members(examples.features, examples.targets, learns_from, loss, max_steps)
    return RankerNetwork(examples.scaler, members)


def _ranked_by(network: RankerNetwork, batches: Sequence[FeatureInputs], members: Ints) -> Ranked:
    """`members` [queries] says which of the network's ranks each query."""
    logits = []
    for inputs, own_members in zip(batches, in_batches(members), strict=True):
        scores = network(torch.from_numpy(compute_features(inputs.spec.features, inputs))).numpy()
        logits.append(scores[np.arange(len(scores)), :, own_members])
    return Ranked(batches, logits)


def save_rankers(folder: Path, rankers: Mapping[str, FittedRanker], split: Split) -> RankerServing:
    """With the item features of every event."""
    release_memory()
    compute_item_features(split, split.full).save(folder)
    specs = {}
    for task, ranker in rankers.items():
        coverage = ranker.coverage if TASKS[cast(TaskName, task)].relevant_first else 0
        specs[task] = ranker.spec.model_copy(update={"coverage": coverage})
        if ranker.network:
            write_graph(network_path(folder, task), ranker.network)
    return RankerServing(tasks=specs)
