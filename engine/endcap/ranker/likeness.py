"""How like the items of a history each candidate is."""

import numpy as np

from endcap.arrays import Bools, Floats, Ints, row_slices
from endcap.histories import Histories

BASKET_DECAYS = (0.97, 0.6)  # a lasting taste, and a passing one
FLOOR = 1e-3  # added to a mean before its log is taken


def likeness(
    histories: Histories, candidates: Ints, wanted: Bools, window: int, prices: Floats | None = None
) -> Floats:
    """[2, 3, queries, candidates] by attributes and by text, over each history's last `window` positives.

    The first of the three is the highest cosine. The others, one for each decay, are means of the cubed cosines, so
    that one close match outweighs many loose ones. A candidate that is not `wanted` gets 0.
    With the items' `prices`, a match at four times the price or a quarter of it counts half in the means.
    """
    catalogue = histories.catalogue
    values = np.zeros((2, 1 + len(BASKET_DECAYS), *candidates.shape), np.float32)
    if not wanted.any():
        return values
    rows, events, _ = histories.latest(window)
    own_items = events["item"]
    # Each query's wanted candidates come first, and the columns that no query wants are left out.
    columns = np.argsort(~wanted, axis=1, kind="stable")[:, : wanted.sum(axis=1).max()]
    queries = np.arange(len(candidates))[:, None]
    items = candidates[queries, columns]
    is_other = own_items[:, None] != items[rows]
    closeness = None if prices is None else _closeness(prices[own_items], prices[items], rows)
    weights = _weights(rows, events)
    slices = row_slices(rows, len(histories))
    kinds = [catalogue.vectors, catalogue.semantic_vectors] if catalogue.text_vectors else [catalogue.vectors]
    for kind, vectors in enumerate(kinds):
        cosines = np.empty(is_other.shape, np.float32)
        for row, own in slices:
            np.dot(vectors(own_items[own]), vectors(items[row]).T, cosines[own])
        cosines *= is_other & (cosines > 0)
        cubes = cosines * cosines
        cubes *= cosines
        if closeness is not None:
            cubes *= closeness
        found = np.zeros((len(items), values.shape[1], items.shape[1]), np.float32)
        for row, own in slices:
            np.maximum.reduce(cosines[own], out=found[row, 0])
            np.dot(weights[:, own], cubes[own], found[row, 1:])
        values[kind][:, queries, columns] = found.transpose(1, 0, 2)
    values *= wanted
    return values


def on_log_scale(means: Floats) -> Floats:
    """From 0."""
    logs: Floats = np.log1p(means / FLOOR)
    return logs


def _closeness(prices: Floats, others: Floats, rows: Ints) -> Floats:
    """[prices, n] the root of the lower price over the higher, or 1 where either is missing.

    Each price is compared with its row of `others`, which are [queries, n].
    """
    roots, other_roots = (np.sqrt(np.where(each > 0, each, np.nan), dtype=np.float32) for each in (prices, others))
    ratios = roots[:, None] / other_roots[rows]
    closeness: Floats = np.fmin(np.minimum(ratios, 1 / ratios), 1)
    return closeness


def _weights(rows: Ints, events: np.ndarray) -> Floats:
    """[decays, events]. A query's add up to 1."""
    baskets = np.cumsum(np.diff(events["time"], prepend=0) != 0)
    baskets_back = baskets[rows.searchsorted(rows, "right") - 1] - baskets
    weights = events["weight"] * np.array(BASKET_DECAYS)[:, None] ** baskets_back
    return np.array([each / np.bincount(rows, each)[rows] for each in weights], np.float32)
