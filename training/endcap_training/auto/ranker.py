"""Fits a route's ranker on the held-out events, with only the sources that earn their cost."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from endcap.arrays import Floats, Ints
from endcap.features import COUNTS, PROPOSALS, candidates_of, features_of, proposals, stacked
from endcap.query import Route
from endcap_models.ranker import RankerNetwork, linear_loss
from endcap_training.auto.rehearsal import K, Rehearsal
from endcap_training.dataset import Dataset
from endcap_training.export import liked_matrix
from endcap_training.graphs import write_graph

# Dearest to serve first, so that of two that say the same the cheaper stays.
BY_COST = ("content", "acf", "edgrec", "sasrec", "neighbours", "lightgcn", "repeat")
WORTH = 0.004  # what a source must take off the loss, in nats
FOLDS = 3
FEWEST_ANSWERS = 200  # found among the candidates; with fewer, a ranker would learn noise
SAMPLE = 2000  # questions, for choosing the sources


@dataclass(frozen=True)
class Examples:
    features: Tensor  # [features, questions, candidates]
    groups: list[str]  # the source of each feature; "" for the rest
    candidates: Ints  # [questions, candidates], padded with -1
    targets: Tensor  # [questions, candidates] 1 where wanted, 0 where not, and -1 for padding


@dataclass(frozen=True)
class FittedRanker:
    network: RankerNetwork
    serving: dict[str, Any]
    lists: Ints  # [questions, K], each from a network that didn't learn from that question's owner


def traits_of(dataset: Dataset) -> Floats:
    """[items + 1, n] how often an item's buyers come back to it, its mean rating and its price, where known."""
    items, events = len(dataset.item_ids), dataset.events
    liked = liked_matrix(dataset)
    traits = [_shrunk(liked.indices, liked.data > 1, items)]
    if (rated := ~np.isnan(events.rating)).any():
        traits.append(_shrunk(events.item[rated], events.rating[rated], items))
    prices = np.array([each if isinstance(each, float) else np.nan for each in dataset.attributes.get("price", ())])
    if (priced := prices > 0).any():
        traits.append(np.where(priced, np.log(prices, where=priced, out=prices), prices[priced].mean()))
    table = np.column_stack(traits)
    return np.vstack([table, table.mean(axis=0)]).astype(np.float32)


def _shrunk(items: Ints, values: np.ndarray, count: int) -> Floats:
    """Each item's mean, pulled towards everyone's as if by five more events."""
    means: Floats = (np.bincount(items, values, count) + 5 * values.mean()) / (np.bincount(items, minlength=count) + 5)
    return means


def examples_of(
    rehearsal: Rehearsal, route: Route, sources: list[str], traits: Floats, repeats: bool, timed: bool
) -> Examples:
    """The candidates are the sources' own proposals: no right answer is slipped in among them."""
    questions, parts = rehearsal.questions[route], []
    for batch, asked in rehearsal.batches(route):
        scores = {name: asked[name].ask(batch.histories, {}) for name in (*sources, *COUNTS)}
        found = candidates_of(scores[name].top(depth, batch.eligible) for name, depth in proposals(sources, PROPOSALS))
        groups = features_of(batch.histories, scores, found, traits, repeats, timed)
        parts.append((batch.numbers, found, stacked(groups, found.shape)))
    candidates = np.full((len(questions), max(found.shape[1] for _, found, _ in parts)), -1)
    features = np.zeros((len(parts[0][2]), *candidates.shape), np.float32)
    for numbers, found, table in parts:
        candidates[numbers, : found.shape[1]], features[:, numbers, : found.shape[1]] = found, table
    targets = np.where(candidates < 0, -1, questions.answered_by(candidates)).astype(np.float32)
    names = [name for name, group in groups.items() for _ in group]
    return Examples(torch.from_numpy(features), names, candidates, torch.from_numpy(targets))


def _useful(examples: Examples, sources: list[str]) -> list[str]:
    """Drop, one at a time, each source without which a linear ranker does as well."""
    answered = (examples.targets > 0).any(dim=1).nonzero()[:, 0]
    answered = answered[:: 1 + len(answered) // SAMPLE]
    features, targets = examples.features[:, answered], examples.targets[answered]

    def loss(kept: list[str]) -> float:
        return linear_loss(features[[name in (*kept, "") for name in examples.groups]], targets)

    lowest = loss(sources)
    # `repeat` stays: other features tell the same, but only it is sure to propose the user's own items.
    for name in [name for name in sources if name != "repeat"]:
        rest = [other for other in sources if other != name]
        if set(rest) - {"repeat"} and (without := loss(rest)) < lowest + WORTH:
            sources, lowest = rest, without
    return sources


def fit_ranker(rehearsal: Rehearsal, route: Route, seed: int) -> FittedRanker | None:
    """None if there is too little to learn from."""
    dataset, questions = rehearsal.dataset, rehearsal.questions[route]
    flags = {"repeats": not rehearsal.hide_seen, "timed": dataset.order == "timestamp"}
    sources = [name for name in BY_COST if name in rehearsal.sources and (name != "repeat" or flags["repeats"])]
    traits = traits_of(dataset)
    examples = examples_of(rehearsal, route, sources, traits, **flags)
    if (examples.targets > 0).sum() < FEWEST_ANSWERS:
        return None
    if (useful := _useful(examples, sources)) != sources:
        examples = examples_of(rehearsal, route, useful, traits, **flags)
    torch.manual_seed(seed)
    folds = torch.from_numpy(np.unique(questions.owners, return_inverse=True)[1] % FOLDS)
    merit = torch.empty_like(examples.targets)
    for fold in range(FOLDS):
        network = RankerNetwork.fitted(examples.features[:, folds != fold], examples.targets[folds != fold])
        merit[folds == fold] = network(examples.features[:, folds == fold])
    order = merit.masked_fill(examples.targets < 0, -torch.inf).argsort(dim=1, descending=True, stable=True)[:, :K]
    lists = np.take_along_axis(examples.candidates, order.numpy(), 1)
    lists = np.pad(lists, ((0, 0), (0, K - lists.shape[1])), constant_values=-1)
    return FittedRanker(RankerNetwork.fitted(examples.features, examples.targets), {"sources": useful, **flags}, lists)


def write_ranker(folder: Path, route: Route, ranker: FittedRanker, dataset: Dataset) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "traits.npy", traits_of(dataset))
    random, width = torch.Generator().manual_seed(0), len(ranker.network.mean)
    trials = [{"features": torch.randn(width, *shape, generator=random)} for shape in [(3, 7), (1, 1)]]
    write_graph(folder / f"{route}.onnx", ranker.network, trials, {"features": [None, "queries", "candidates"]})
