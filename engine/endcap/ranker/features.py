"""What the ranker knows of a query and a candidate. Training and serving both get it from here.

A source's scores come in only as compared with the query's other candidates, so that the ranker still fits once the
source has been trained on more events.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap.histories import Histories
from endcap.retrieval.topk import TopK
from endcap.sources.base import Scores

CANDIDATES, BESTSELLERS = 100, 10  # proposed by a ranker's sources between them, and besides
PROPOSALS = 25  # from a source at the least, so that a list up to this long starts any longer one up to it


class RankerSpec(NamedTuple):
    """What one ranker is made of."""

    sources: list[str]  # each scores the candidates
    proposers: list[str]  # those of them that find the candidates
    repeats: bool  # whether people come back for the same items
    timed: bool


def proposals(sources: Sequence[str], k: int) -> list[tuple[str, int]]:
    """Whom to ask for candidates, and for how many."""
    depth = max(k, PROPOSALS, CANDIDATES // max(2, len(sources)))
    return [*((name, depth) for name in sources), ("popular", BESTSELLERS)]


def candidates_of(tops: Iterable[TopK]) -> Ints:
    """[queries, n] each query's proposals once, in descending order, padded with -1."""
    items = np.sort(np.hstack([np.where(scores > -np.inf, items, -1) for items, scores in tops]), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    items.sort(axis=1)
    return items[:, ::-1][:, : max(1, np.count_nonzero(items >= 0, axis=1).max())]


def source_features(scores: Floats, candidates: Ints) -> tuple[Floats, Bools]:
    """Of scores [sources, queries, candidates]: the standard score among the candidates, and whether there is one."""
    known = (scores > -np.inf) & (candidates >= 0)
    shares = known / np.maximum(known.sum(axis=2, keepdims=True, dtype=np.float32), 1)
    scores = np.where(known, scores, np.float32(0))
    mean = np.vecdot(scores, shares)[..., None]
    centred = (scores - mean) * known
    return centred / (np.sqrt(np.vecdot(centred * centred, shares))[..., None] + 0.01 * np.abs(mean) + 1e-30), known


def own_features(histories: Histories, candidates: Ints, timed: bool) -> Floats:
    """What the user did with the candidate before: how often, how keenly, how long ago, and whether it is due."""
    places = histories.positive_places
    features = np.zeros((7 if timed else 5, *candidates.shape), np.float32)
    if not len(places):
        return features
    events, rows = histories.events[places], histories.rows[places]
    pairs = rows << 32 | events["item"]
    order = np.argsort(pairs, kind="stable")
    first = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    counts = np.diff(first, append=len(order))
    oldest, newest = order[first], order[first + counts - 1]
    facts = [
        np.ones(len(first)),
        np.log(counts),
        np.log(np.maximum.reduceat(events["weight"][order], first)),
        np.log1p(histories.baskets_back[newest]),
        counts / (1 + histories.baskets_back[oldest]),
    ]
    if timed:
        days = histories.days_ago[places]
        cycle = (days[oldest] - days[newest]) / np.maximum(counts - 1, 1)
        facts += [np.log1p(days[newest]), np.where(counts > 1, np.log((1 + days[newest]) / (1 + cycle)), 0)]
    wanted = np.arange(len(candidates))[:, None] << 32 | candidates
    found = np.searchsorted(pairs[oldest], wanted).clip(max=len(first) - 1)
    own = pairs[oldest][found] == wanted
    features[:, own] = np.array(facts)[:, found[own]]
    return features


def query_features(histories: Histories, repeats: bool) -> Floats:
    """[features, queries]. They let the ranker trust each source more for some people than for others."""
    rows, items, _ = histories.positive
    sizes = np.bincount(rows, minlength=len(histories))
    features = [np.log1p(sizes), histories.users >= 0]
    if repeats:
        features.append(
            np.bincount(rows, np.diff(np.sort(rows << 32 | items), prepend=-1) > 0, len(sizes)) / np.maximum(sizes, 1)
        )
    return np.array(features, np.float32)


def features_of(
    histories: Histories, blend: RankerSpec, scores_of: Callable[[str], Scores], candidates: Ints, item_features: Floats
) -> Floats:
    """[features, queries, candidates]: each source's standard score, then whether each has a view, then the rest.

    `item_features` [items, n] are facts about each item from training, such as how well it has sold lately.
    """
    standard, known = source_features(
        np.array([scores_of(name).score_items(candidates) for name in blend.sources]), candidates
    )
    of_items = item_features.take(histories.catalogue.as_released(candidates), axis=0).transpose(2, 0, 1)
    of_queries = query_features(histories, blend.repeats)[:, :, None].repeat(candidates.shape[1], axis=2)
    own = [own_features(histories, candidates, blend.timed)] if blend.repeats else []
    return np.concatenate([standard, known, of_items, of_queries, *own], dtype=np.float32)
