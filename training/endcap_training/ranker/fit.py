"""Fits a route's ranker on the held-out events, with only the sources that earn their cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from endcap.arrays import Ints
from endcap.manifest import RankerSpec
from endcap.pipeline.request import TaskName
from endcap.ranker.candidates import CANDIDATES
from endcap.ranker.features import usable_features
from endcap_models.ranker import RankerNetwork
from endcap_training.neural.onnx_export import export_onnx
from endcap_training.ranker.examples import examples_of
from endcap_training.ranker.item_features import item_features_of
from endcap_training.ranker.source_selection import by_cost, needed_proposers, select_sources
from endcap_training.validation.sources import K, ValidationSources
from endcap_training.validation.splits import Split

FOLDS = 3
MIN_ANSWERS = 200  # found among the candidates; with fewer, a ranker would learn noise
SAMPLE = 3000  # questions, for choosing the sources


@dataclass(frozen=True)
class FittedRanker:
    network: RankerNetwork
    blend: RankerSpec
    lists: Ints  # [questions, K], each from a network that didn't learn from that question's actor


def fit_ranker(validation: ValidationSources, task: TaskName) -> FittedRanker | None:
    """None if there is too little to learn from."""
    split, questions = validation.split, validation.split.questions[task]
    repeats, numbers = split.seen == "allow", np.arange(len(questions))
    sources = by_cost(validation.sources.keys() - ({"popular"} if repeats else {"popular", "repeat"}))
    if not sources:  # a model without early stopping has learnt the held-out events, and takes no part
        return None
    blend = RankerSpec(
        sources=sources, retrievers=sources, features=usable_features(repeats, split.dataset.ordering == "timestamp")
    )
    some = numbers[:: 1 + len(numbers) // SAMPLE]
    sample = examples_of(validation, task, blend, some)
    if (sample.targets > 0).sum() < MIN_ANSWERS:
        return None
    torch.manual_seed(split.seed)
    sources = select_sources(sample, sources)
    blend = blend.model_copy(update={"sources": sources, "retrievers": sources})
    sample = examples_of(validation, task, blend, some)
    lists = sample.lists(RankerNetwork.fitted(sample.features, sample.targets)(sample.features), 2 * K)
    tops = {name: validation.lists(task, name, CANDIDATES // 2, some) for name in (*sources, "popular")}
    blend = blend.model_copy(update={"retrievers": needed_proposers(lists, tops)})

    examples = examples_of(validation, task, blend, numbers)
    folds = torch.from_numpy(np.unique(questions.actors, return_inverse=True)[1] % FOLDS)
    merit = torch.empty_like(examples.targets)
    for fold in range(FOLDS):
        network = RankerNetwork.fitted(examples.features[:, folds != fold], examples.targets[folds != fold])
        merit[folds == fold] = network(examples.features[:, folds == fold])
    return FittedRanker(RankerNetwork.fitted(examples.features, examples.targets), blend, examples.lists(merit, K))


def write_rankers(folder: Path, rankers: Mapping[TaskName, FittedRanker], split: Split) -> None:
    folder.mkdir(parents=True)
    item_features = item_features_of(split, split.sequences)
    np.save(folder / "traits.npy", item_features.table)
    np.save(folder / "rising.npy", item_features.rising)
    for task, ranker in rankers.items():
        random, width = torch.Generator().manual_seed(0), len(ranker.network.mean)
        trials = [{"features": torch.randn(width, *shape, generator=random)} for shape in [(3, 7), (1, 1)]]
        export_onnx(folder / f"{task}.onnx", ranker.network, trials, {"features": [None, "queries", "candidates"]})
