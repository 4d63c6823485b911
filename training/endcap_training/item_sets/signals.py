"""What the data says about pairs of items, and which pairs are taken to be substitutes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap.events.weights import PURCHASE
from endcap_training.data.dataset import Dataset
from endcap_training.data.sequences import run_starts
from endcap_training.item_sets.attributes import Table
from endcap_training.item_sets.pairs import (
    Company,
    Pairs,
    entries,
    matrix,
    nearest,
    nothing,
    reweighted,
    strongest,
    without,
)

ALIKE, SHARED, TASTES = 50, 200, 48  # neighbours kept by attributes and by buyers; dimensions of taste
GUESSED = 10  # substitutes an item, where they are inferred
VISIT_GAP, VISIT_VIEWS = 1800, 20  # a visit ends after so many idle seconds, or so many events
LOOKS, BUYS = ("view", "click"), (PURCHASE, "cart")
SAME_KIND, RESEMBLES = 0.5, 0.3  # the least kinship of substitutes or, where there are no kinds, the least likeness
ENOUGH = 0.05  # the share of the items, or of the order lines, that a signal from the log must cover


class Substitutes(NamedTuple):
    pairs: Pairs
    signal: str
    observed: bool  # shoppers were seen to weigh one against the other; otherwise the pairs are a guess


class Signals:
    def __init__(self, dataset: Dataset, table: Table, looks: Floats, random: np.random.Generator) -> None:
        """`looks` [items, width] are unit vectors of the attributes. The width is 0 without any."""
        self.dataset, self.table, self.looks, self.random = dataset, table, looks, random
        self.size = len(dataset.item_ids)
        self.positive = dataset.events[dataset.events.weight > 0]
        self.buyers = Company.of(self.positive.actor, self.positive.item, self.size, random)
        self.shared = self.buyers.beyond_chance(SHARED)
        self.alike = reweighted(nearest(looks, ALIKE), lambda rows, columns, _: self.similarity(rows, columns))
        self.tastes = self._tastes()

    def similarity(self, pivots: Ints, items: Ints) -> Floats:
        return dots(self.looks, pivots, items)

    def links(self, relation: str) -> Pairs:
        """From the related file."""
        links = self.dataset.related.get(relation, np.zeros((0, 2), np.int64))
        links = links[links[:, 0] != links[:, 1]]
        return matrix(links[:, 0], links[:, 1], 1, (self.size, self.size)).sign()

    @cached_property
    def baskets(self) -> tuple[Company, str]:
        """The closest thing to orders that the data has, and what that is."""
        lines = self.positive[~self._are(LOOKS)]
        # Without an order id, what one person took at one time is an order; what they rated at one time is not.
        timed = self.dataset.ordering != "none" and np.isnan(lines.rating).all()
        names = np.where(lines.order >= 0, lines.order, -1 - (lines.time if timed else np.arange(len(lines))))
        rows = np.lexsort((names, lines.actor))
        starts = run_starts(lines.actor[rows], names[rows])
        if np.count_nonzero(~starts) > ENOUGH * len(starts):
            return Company.of(np.cumsum(starts), lines.item[rows], self.size, self.random), "orders"
        pivots, items, _ = entries(self.links("bought_together") + self.links("also_bought"))
        if len(pivots):
            links = np.tile(np.arange(len(pivots)), 2)
            return Company.of(links, np.append(pivots, items), self.size, self.random), "related file"
        return self.buyers, "histories"

    @cached_property
    def inseparable(self) -> Pairs:
        """Pairs that are usually bought together, so that neither replaces the other."""
        baskets, source = self.baskets
        usual = baskets.inseparable() if source == "orders" else nothing(self.size)
        return Pairs(self.links("bought_together") + usual)

    def substitutes(self) -> Substitutes:
        """From the best signal that there is."""
        linked = self._weighed(self.links("also_viewed"), self.links("bought_after_viewing"))
        if linked.nnz:
            return Substitutes(linked, "related file", True)
        if self._covers(viewed := self._weighed(*self._views())):
            return Substitutes(strongest(viewed, GUESSED), "views", True)
        if self._covers(shared := self._plausible(self.shared)):
            return Substitutes(shared, "shared buyers", False)
        return Substitutes(self._plausible(self.alike), "catalogue", False)

    def _weighed(self, viewed: Pairs, bought_after: Pairs) -> Pairs:
        """Viewed together and then bought instead, where an item has such pairs, but not bought together."""
        both = viewed * bought_after.sign()
        lacking = np.diff(both.indptr) == 0
        either = reweighted(viewed + bought_after, lambda rows, _, values: values * lacking[rows])
        return without(both + either, self.inseparable)

    def _views(self) -> tuple[Pairs, Pairs]:
        """The items viewed in the same visits, and those of them that were bought when the item was left."""
        events = self.positive
        starts = run_starts(events.actor)
        if self.dataset.ordering == "timestamp":
            starts[1:] |= np.diff(events.time) > VISIT_GAP
        rows = np.arange(len(starts))
        visits = np.cumsum((rows - np.maximum.accumulate(rows * starts)) % VISIT_VIEWS == 0)
        looks, buys = self._are(LOOKS), self._are(BUYS)
        if not looks.any():
            return nothing(self.size), nothing(self.size)
        company = Company.of(visits[looks | buys], events.item[looks | buys], self.size, self.random)
        bought = matrix(visits[buys], events.item[buys], 1, company.members.shape).sign()
        viewed = company.beyond_chance(ALIKE, fewest=2)
        return viewed, viewed.sign() * (without(company.members, bought).T.tocsr() @ bought)

    def _plausible(self, pairs: Pairs) -> Pairs:
        """The strongest of the pairs that could replace each other. Coffee's buyers also share milk."""

        def weigh(pivots: Ints, items: Ints, values: Floats) -> Floats:
            if self.table.kinds:
                return values * (self.table.kinship(pivots, items) >= SAME_KIND)
            return values * (self.similarity(pivots, items) >= RESEMBLES) if self.looks.size else values

        return strongest(without(reweighted(pairs, weigh), self.inseparable), GUESSED)

    def _covers(self, pairs: Pairs) -> bool:
        return bool(np.count_nonzero(np.diff(pairs.indptr)) > ENOUGH * self.size)

    def _are(self, event_types: tuple[str, ...]) -> Bools:
        return np.isin(self.positive.event_type, np.flatnonzero(np.isin(self.dataset.event_types, event_types)))

    def _tastes(self) -> Floats:
        """[items, width] unit vectors, alike for items that the same sort of people take: a randomised SVD."""
        if not self.shared.nnz:
            return np.zeros((self.size, 0), np.float32)
        counts, sizes = self.buyers.counts, self.buyers.members.sum(axis=1)
        scaled = reweighted(self.buyers.groups, lambda items, people, _: (counts[items] * sizes[people]) ** -0.5)
        basis = self.random.standard_normal((self.size, TASTES), np.float32)
        for _ in range(8):
            basis = np.linalg.qr(scaled @ (scaled.T @ basis)).Q
        tastes: Floats = basis / np.linalg.norm(basis, axis=1, keepdims=True).clip(1e-9) * (counts > 0)[:, None]
        return tastes


def dots(vectors: Floats, pivots: Ints, items: Ints) -> Floats:
    """Pair by pair, in pieces that stay in the cache."""
    products = np.zeros(len(pivots), np.float32)
    for start in range(0, len(pivots), 1024):
        piece = slice(start, start + 1024)
        products[piece] = np.vecdot(vectors.take(pivots[piece], axis=0), vectors.take(items[piece], axis=0))
    return products
