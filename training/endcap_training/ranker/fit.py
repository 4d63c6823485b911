"""Fits a task's ranker on the held-out events, with only the sources that earn their cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from endcap.arrays import Ints
from endcap.manifest import POPULAR, RankerServing, RankerSpec
from endcap.ranker.candidates import CANDIDATES
from endcap.ranker.features import usable_features
from endcap.ranker.ranker import network_path
from endcap_models.ranker import RankerNetwork
from endcap_training.neural.onnx_export import export_onnx
from endcap_training.neural.ranker import fit_ranker_network
from endcap_training.neural.seeding import seeded
from endcap_training.ranker.examples import Examples, build_examples
from endcap_training.ranker.item_features import compute_item_features
from endcap_training.ranker.source_selection import by_cost, select_retrievers, select_sources
from endcap_training.ranker.validation_sources import K, ValidationSources
from endcap_training.sources.registry import SOURCES
from endcap_training.validation.queries import EvalQueries
from endcap_training.validation.splits import Split

FOLDS = 3
MIN_TARGETS = 200  # among the candidates; with fewer, a ranker would learn noise
SELECTION_QUERIES = 3000  # at most, for choosing the sources


@dataclass(frozen=True)
class FittedRanker:
    network: RankerNetwork
    spec: RankerSpec
    lists: Ints  # [queries, K], each from a network that didn't learn from that query's actor


def fit_ranker(validation: ValidationSources, queries: EvalQueries) -> FittedRanker | None:
    """None if there is too little to learn from."""
    with seeded(validation.split.seed):
        spec = _select_inputs(validation, queries)
        if spec is None:
            return None
        examples = build_examples(validation, queries, spec, np.arange(len(queries)))
        lists = examples.lists(_cross_validated_scores(examples, queries.actors), K)
        return FittedRanker(fit_ranker_network(examples.features, examples.targets), spec, lists)


def _select_inputs(validation: ValidationSources, queries: EvalQueries) -> RankerSpec | None:
    split = validation.split
    sources = by_cost(name for name in validation.usable if SOURCES[name].is_personalised)
    if not sources:  # a model without early stopping has learnt the held-out events, and takes no part
        return None
    features = usable_features(has_repeats=split.seen == "allow", has_clock=split.dataset.ordering == "timestamp")
    sample = np.arange(0, len(queries), 1 + len(queries) // SELECTION_QUERIES)

    def sample_examples(sources: list[str]) -> Examples:
        spec = RankerSpec(sources=sources, retrievers=sources, features=features)
        return build_examples(validation, queries, spec, sample)

    examples = sample_examples(sources)
    if (examples.targets > 0).sum() < MIN_TARGETS:
        return None
    sources = select_sources(examples, sources)
    examples = sample_examples(sources)
    network = fit_ranker_network(examples.features, examples.targets)
    ranked = examples.lists(network(examples.features), 2 * K)
    retrieved = {name: validation.lists(queries, name, CANDIDATES // 2, sample) for name in (*sources, POPULAR)}
    return RankerSpec(sources=sources, retrievers=select_retrievers(ranked, retrieved), features=features)


def _cross_validated_scores(examples: Examples, actors: Ints) -> Tensor:
    """An actor's queries share their events, so they share a fold."""
    folds = torch.from_numpy(np.unique_inverse(actors).inverse_indices % FOLDS)
    scores = torch.empty_like(examples.targets)
    for fold in range(FOLDS):
        network = fit_ranker_network(examples.features[:, folds != fold], examples.targets[folds != fold])
        scores[folds == fold] = network(examples.features[:, folds == fold])
    return scores


def save_rankers(folder: Path, rankers: Mapping[str, FittedRanker], split: Split) -> RankerServing:
    """With the item features of every event."""
    compute_item_features(split, split.full).save(folder)
    for task, ranker in rankers.items():
        random = torch.Generator().manual_seed(0)
        columns = len(ranker.network.mean)
        examples = [{"features": torch.randn(columns, *shape, generator=random)} for shape in [(3, 7), (1, 1)]]
        export_onnx(network_path(folder, task), ranker.network, examples, {"features": [None, "queries", "candidates"]})
    return RankerServing(tasks={task: ranker.spec for task, ranker in rankers.items()})
