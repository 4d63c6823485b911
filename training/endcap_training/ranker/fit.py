"""Fits a route's ranker on the held-out events, with only the sources that earn their cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from endcap.arrays import Ints
from endcap.pipeline.request import Route
from endcap.ranker.features import CANDIDATES, Blend
from endcap_models.ranker import RankerNetwork
from endcap_training.neural.onnx_export import write_graph
from endcap_training.ranker.examples import examples_of
from endcap_training.ranker.item_features import traits_of
from endcap_training.ranker.source_selection import dearest_first, needed_proposers, useful
from endcap_training.validation.sources import K, Rehearsal
from endcap_training.validation.splits import Split

FOLDS = 3
FEWEST_ANSWERS = 200  # found among the candidates; with fewer, a ranker would learn noise
SAMPLE = 3000  # questions, for choosing the sources


@dataclass(frozen=True)
class FittedRanker:
    network: RankerNetwork
    blend: Blend
    lists: Ints  # [questions, K], each from a network that didn't learn from that question's owner


def fit_ranker(rehearsal: Rehearsal, route: Route) -> FittedRanker | None:
    """None if there is too little to learn from."""
    split, questions = rehearsal.split, rehearsal.split.questions[route]
    repeats, numbers = split.seen == "allow", np.arange(len(questions))
    sources = dearest_first(rehearsal.sources.keys() - ({"popular"} if repeats else {"popular", "repeat"}))
    if not sources:  # a model without early stopping has learnt the held-out events, and takes no part
        return None
    blend = Blend(sources, sources, repeats, split.dataset.order == "timestamp")
    some = numbers[:: 1 + len(numbers) // SAMPLE]
    sample = examples_of(rehearsal, route, blend, some)
    if (sample.targets > 0).sum() < FEWEST_ANSWERS:
        return None
    torch.manual_seed(split.seed)
    sources = useful(sample, sources)
    blend = blend._replace(sources=sources, proposers=sources)
    sample = examples_of(rehearsal, route, blend, some)
    lists = sample.lists(RankerNetwork.fitted(sample.features, sample.targets)(sample.features), 2 * K)
    tops = {name: rehearsal.lists(route, name, CANDIDATES // 2, some) for name in (*sources, "popular")}
    blend = blend._replace(proposers=needed_proposers(lists, tops))

    examples = examples_of(rehearsal, route, blend, numbers)
    folds = torch.from_numpy(np.unique(questions.owners, return_inverse=True)[1] % FOLDS)
    merit = torch.empty_like(examples.targets)
    for fold in range(FOLDS):
        network = RankerNetwork.fitted(examples.features[:, folds != fold], examples.targets[folds != fold])
        merit[folds == fold] = network(examples.features[:, folds == fold])
    return FittedRanker(RankerNetwork.fitted(examples.features, examples.targets), blend, examples.lists(merit, K))


def write_rankers(folder: Path, rankers: Mapping[Route, FittedRanker], split: Split) -> None:
    folder.mkdir(parents=True)
    traits = traits_of(split, split.timeline)
    np.save(folder / "traits.npy", traits.table)
    np.save(folder / "rising.npy", traits.rising)
    for route, ranker in rankers.items():
        random, width = torch.Generator().manual_seed(0), len(ranker.network.mean)
        trials = [{"features": torch.randn(width, *shape, generator=random)} for shape in [(3, 7), (1, 1)]]
        write_graph(folder / f"{route}.onnx", ranker.network, trials, {"features": [None, "queries", "candidates"]})
