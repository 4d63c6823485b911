"""What the ranker knows of a query and a candidate. Training and serving both get it from here.

A source's scores come in only as compared with the query's other candidates, so that the ranker still fits once the
source has been trained on more events.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from endcap.arrays import Floats, Ints
from endcap.history import Histories
from endcap.selection import Top
from endcap.sources.base import Scores

PROPOSALS = 50  # from each source, for any list up to this long, so that the shorter starts the longer
TIE = 1e-4  # standard scores this close are equal: rounding, which differs by batch, mustn't order them
COUNTS = ("popular", "trending")  # these say the same to everyone, and are features of every ranker


def proposals(sources: Iterable[str], k: int) -> list[tuple[str, int]]:
    """Whom to ask for candidates, and for how many."""
    depth = max(k, PROPOSALS)
    return [*((name, depth) for name in sources), ("popular", depth // 5)]


def candidates_of(tops: Iterable[Top]) -> Ints:
    """[queries, n] each query's proposals once, in descending order, padded with -1."""
    items = np.sort(np.hstack([np.where(scores > -np.inf, items, -1) for items, scores in tops]), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    items.sort(axis=1)
    return items[:, ::-1][:, : max(1, np.count_nonzero(items >= 0, axis=1).max())]


def source_features(scores: Floats, candidates: Ints) -> Floats:
    """From [sources, queries, candidates] to [sources, 3, queries, candidates].

    They are the standard score among the candidates, the rank among them, and whether the source has a view at all.
    """
    known = (scores > -np.inf) & (candidates >= 0)
    count = np.maximum(known.sum(axis=2, keepdims=True, dtype=np.float32), 1)
    mean = np.where(known, scores, 0).sum(axis=2, keepdims=True) / count
    centred = np.where(known, scores - mean, 0)
    standard = centred / (np.sqrt((centred * centred).sum(axis=2, keepdims=True) / count) + 0.01 * np.abs(mean) + 1e-30)
    ranks = ranks_of(np.where(known, standard, -np.inf).reshape(-1, scores.shape[2])).reshape(scores.shape)
    return np.stack([standard, np.where(known, -np.log1p(ranks), -5), known], axis=1)


def ranks_of(scores: Floats) -> Floats:
    """How many in its row are higher than each score."""
    order = np.argsort(-scores, axis=1)
    rows = np.arange(len(scores))[:, None]
    ordered = scores[rows, order]
    places = np.zeros(scores.shape, np.float32)
    places[:, 1:] = np.where(ordered[:, 1:] < ordered[:, :-1] - TIE, np.arange(1, scores.shape[1], dtype=np.float32), 0)
    ranks = np.empty_like(places)
    ranks[rows, order] = np.maximum.accumulate(places, axis=1)
    return ranks


def own_features(histories: Histories, candidates: Ints, timed: bool) -> list[Floats]:
    """What the user did with the candidate before: how often, how keenly, how long ago, and whether it is due."""
    places = histories.liked_places
    features = np.zeros((7 if timed else 5, *candidates.shape), np.float32)
    if not len(places):
        return list(features)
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
        np.log1p(histories.steps_back[newest]),
        counts / (1 + histories.steps_back[oldest]),
    ]
    if timed:
        days = histories.days_ago[places]
        cycle = (days[oldest] - days[newest]) / np.maximum(counts - 1, 1)
        facts += [np.log1p(days[newest]), np.where(counts > 1, np.log((1 + days[newest]) / (1 + cycle)), 0)]
    wanted = np.arange(len(candidates))[:, None] << 32 | candidates
    found = np.searchsorted(pairs[oldest], wanted).clip(max=len(first) - 1)
    own = pairs[oldest][found] == wanted
    features[:, own] = np.array(facts)[:, found[own]]
    return list(features)


def query_features(histories: Histories, repeats: bool) -> list[Floats]:
    """[queries, 1] each. They let the ranker trust each source more for some people than for others."""
    rows, items, _ = histories.liked
    sizes = np.bincount(rows, minlength=len(histories))
    features = [np.log1p(sizes), histories.users >= 0]
    if repeats:
        features.append(
            np.bincount(rows, np.diff(np.sort(rows << 32 | items), prepend=-1) > 0, len(sizes)) / np.maximum(sizes, 1)
        )
    return [feature[:, None] for feature in features]


def features_of(
    histories: Histories, scores: Mapping[str, Scores], candidates: Ints, traits: Floats, repeats: bool, timed: bool
) -> dict[str, list[Floats]]:
    """Groups of features that broadcast to [queries, candidates]: one for each personal source, then the rest.

    `traits` [items, n] are facts about each item from training, such as its mean rating.
    """
    names = [name for name in scores if name not in COUNTS]
    views = source_features(np.array([scores[name].of(candidates) for name in names]), candidates)
    groups = dict(zip(names, map(list, views), strict=True))
    released = histories.catalogue.as_released(candidates)
    rest = [np.log(scores[name].of(released) * (released >= 0) + 1e-4) for name in COUNTS]
    rest += list(traits[released].transpose(2, 0, 1))
    rest += query_features(histories, repeats)
    return groups | {"": rest + (own_features(histories, candidates, timed) if repeats else [])}


def stacked(groups: Mapping[str, list[Floats]], shape: tuple[int, ...]) -> Floats:
    """[features, queries, candidates]"""
    features = [feature for group in groups.values() for feature in group]
    table = np.empty((len(features), *shape), np.float32)
    for plane, feature in zip(table, features, strict=True):
        plane[:] = feature
    return table
