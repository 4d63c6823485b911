"""Fits a route's ranker on the held-out events, with only the sources that earn their cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from endcap.arrays import Floats, Ints
from endcap.features import PROPOSALS, candidates_of, features_of, proposals
from endcap.query import Route
from endcap_models.ranker import RankerNetwork, linear_loss
from endcap_training.auto.rehearsal import K, Rehearsal
from endcap_training.auto.traits import traits_of
from endcap_training.graphs import write_graph
from endcap_training.split import Split

# What a source must take off the loss, in nats, to be worth its cost in serving. The dearest are dropped first.
WORTH = {
    "content": 0.004,
    "acf": 0.004,
    "neighbours": 0.003,
    "edgrec": 0.002,
    "autoencoder": 0.0015,
    "spectral": 0.001,
    "lightgcn": 0.0005,
}
USUAL_WORTH = 0.003
FOLDS = 3
FEWEST_ANSWERS = 200  # found among the candidates; with fewer, a ranker would learn noise
SAMPLE = 3000  # questions, for choosing the sources


@dataclass(frozen=True)
class Examples:
    features: Tensor  # [features, questions, candidates]
    candidates: Ints  # [questions, candidates], padded with -1
    targets: Tensor  # [questions, candidates] 1 where wanted, 0 where not, and -1 for padding


@dataclass(frozen=True)
class FittedRanker:
    network: RankerNetwork
    serving: dict[str, Any]
    lists: Ints  # [questions, K], each from a network that didn't learn from that question's owner


def examples_of(rehearsal: Rehearsal, route: Route, sources: list[str], traits: Floats, numbers: Ints) -> Examples:
    """The candidates are the sources' own proposals: no right answer is slipped in among them."""
    questions, asked, parts = rehearsal.questions[route], proposals(sources, PROPOSALS), []
    width = sum(depth for _, depth in asked)
    for batch in questions.batches(rehearsal.catalogue, numbers):
        scores = {name: rehearsal.sources[name].ask(batch.histories, {}) for name, _ in asked}
        found = candidates_of(scores[name].top(depth, batch.eligible) for name, depth in asked)
        found = np.pad(found, ((0, 0), (0, width - found.shape[1])), constant_values=-1)
        views = [scores[name] for name in sources]
        parts.append((found, features_of(batch.histories, views, found, traits, **_flags(rehearsal.split))))
    candidates, features = (np.concatenate(each, axis=-2) for each in zip(*parts, strict=True))
    used = slice(max(K, np.count_nonzero(candidates >= 0, axis=1).max()))
    targets = np.where(candidates < 0, -1, questions.answered_by(numbers, candidates)).astype(np.float32)
    return Examples(torch.from_numpy(features[..., used]), candidates[:, used], torch.from_numpy(targets[:, used]))


def _flags(split: Split) -> dict[str, bool]:
    return {"repeats": split.seen == "allow", "timed": split.dataset.order == "timestamp"}


def _useful(examples: Examples, sources: list[str]) -> list[str]:
    """Drop, one at a time, each source without which a linear ranker does as well."""
    answered = (examples.targets > 0).any(dim=1)
    features, targets = examples.features[:, answered], examples.targets[answered]

    def loss(kept: list[str]) -> float:
        used = [name in kept for name in sources] * 2
        return linear_loss(features[used + [True] * (len(features) - len(used))], targets)

    kept, lowest = sources, loss(sources)
    chance = 2 / int((targets > 0).sum())  # twice what two features that say nothing would gain
    # `repeat` stays: other features tell the same, but only it is sure to propose the user's own items.
    for name in [name for name in sources if name != "repeat"]:
        rest = [other for other in kept if other != name]
        if set(rest) - {"repeat"} and (without := loss(rest)) < lowest + chance + WORTH.get(name, USUAL_WORTH):
            kept, lowest = rest, without
    return kept


def fit_ranker(rehearsal: Rehearsal, route: Route) -> FittedRanker | None:
    """None if there is too little to learn from."""
    split, questions = rehearsal.split, rehearsal.questions[route]
    unfit = {"popular"} if split.seen == "allow" else {"popular", "repeat"}
    sources = sorted(rehearsal.sources.keys() - unfit, key=lambda name: (-WORTH.get(name, USUAL_WORTH), name))
    traits, numbers = traits_of(split, split.older).table, np.arange(len(questions))
    sample = examples_of(rehearsal, route, sources, traits, numbers[:: 1 + len(numbers) // SAMPLE])
    if (sample.targets > 0).sum() < FEWEST_ANSWERS:
        return None
    useful = _useful(sample, sources)
    examples = examples_of(rehearsal, route, useful, traits, numbers)
    torch.manual_seed(split.seed)
    folds = torch.from_numpy(np.unique(questions.owners, return_inverse=True)[1] % FOLDS)
    merit = torch.empty_like(examples.targets)
    for fold in range(FOLDS):
        network = RankerNetwork.fitted(examples.features[:, folds != fold], examples.targets[folds != fold])
        merit[folds == fold] = network(examples.features[:, folds == fold])
    order = merit.masked_fill(examples.targets < 0, -torch.inf).argsort(dim=1, descending=True, stable=True)[:, :K]
    lists = np.take_along_axis(examples.candidates, order.numpy(), 1)
    network = RankerNetwork.fitted(examples.features, examples.targets)
    return FittedRanker(network, {"sources": useful, **_flags(split)}, lists)


def write_rankers(folder: Path, rankers: Mapping[Route, FittedRanker], split: Split) -> None:
    folder.mkdir(parents=True)
    traits = traits_of(split, split.timeline)
    np.save(folder / "traits.npy", traits.table)
    np.save(folder / "rising.npy", traits.rising)
    for route, ranker in rankers.items():
        random, width = torch.Generator().manual_seed(0), len(ranker.network.mean)
        trials = [{"features": torch.randn(width, *shape, generator=random)} for shape in [(3, 7), (1, 1)]]
        write_graph(folder / f"{route}.onnx", ranker.network, trials, {"features": [None, "queries", "candidates"]})
