"""What the data says about pairs of items, and which pairs are taken to be substitutes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap.events.weights import PURCHASE
from endcap_training.data.dataset import Dataset
from endcap_training.data.matrices import randomised_svd
from endcap_training.data.sequences import run_starts
from endcap_training.item_sets.attributes import AttributeTable
from endcap_training.item_sets.cooccurrence import Cooccurrence
from endcap_training.item_sets.nearest import nearest
from endcap_training.item_sets.pairs import Pairs, empty, entries, keep_top, matrix, reweight, without

# Neighbours that are kept for each item.
MAX_CONTENT_NEIGHBOURS = 50
MAX_VIEW_NEIGHBOURS = 50
MAX_USER_NEIGHBOURS = 200
MAX_SUBSTITUTES = 10  # unless they come from the related file

SVD_RANK = 48
SVD_ITERATIONS = 8
# A visit ends after so many idle seconds, or so many events.
MAX_VISIT_GAP = 1800
MAX_VISIT_EVENTS = 20
VIEW_TYPES = ("view", "click")
BUY_TYPES = (PURCHASE, "cart")
# A guessed substitute must share this much of the product type or, where there is none, of the content.
MIN_TYPE_OVERLAP = 0.5
MIN_CONTENT_SIMILARITY = 0.3
MIN_COVERAGE = 0.05  # the share of the items, or of the order lines, that a signal from the log must cover


class SubstitutePairs(NamedTuple):
    pairs: Pairs
    signal: str  # where they come from
    observed: bool  # shoppers were seen to weigh one against the other; otherwise the pairs are a guess


class Orders(NamedTuple):
    """The closest thing to orders that the data has."""

    cooccurrence: Cooccurrence
    signal: str


class Signals:
    def __init__(
        self, dataset: Dataset, table: AttributeTable, content_vectors: Floats, random: np.random.Generator
    ) -> None:
        """`content_vectors` [items, width] are unit vectors of the attributes. The width is 0 without any."""
        self.dataset = dataset
        self.table = table
        self.content_vectors = content_vectors
        self.random = random
        self.size = len(dataset.item_ids)
        self.positive = dataset.events[dataset.events.weight > 0]
        self.histories = Cooccurrence.count(self.positive.actor, self.positive.item, self.size, random)
        self.user_neighbours = self.histories.excess_cosine(MAX_USER_NEIGHBOURS)  # items with users in common
        self.content_neighbours = reweight(
            nearest(content_vectors, MAX_CONTENT_NEIGHBOURS),
            lambda pivots, items, _: self.content_similarity(pivots, items),
        )
        self.svd_factors = self._factorise_histories()

    def content_similarity(self, pivots: Ints, items: Ints) -> Floats:
        return pair_products(self.content_vectors, pivots, items)

    def links(self, relation: str) -> Pairs:
        """From the related file."""
        links = self.dataset.related.get(relation, np.zeros((0, 2), np.int64))
        links = links[links[:, 0] != links[:, 1]]
        return matrix(links[:, 0], links[:, 1], 1, (self.size, self.size)).sign()

    @cached_property
    def orders(self) -> Orders:
        lines = self.positive[~self._has_type(VIEW_TYPES)]
        # Without an order id, what one actor took at one time is an order; what they rated at one time is not.
        goes_by_time = self.dataset.ordering != "none" and np.isnan(lines.rating).all()
        fallback = lines.time if goes_by_time else np.arange(len(lines))
        order_keys = np.where(lines.order >= 0, lines.order, -1 - fallback)
        rows = np.lexsort((order_keys, lines.actor))
        starts = run_starts(lines.actor[rows], order_keys[rows])
        if np.count_nonzero(~starts) > MIN_COVERAGE * len(starts):
            return Orders(Cooccurrence.count(np.cumsum(starts), lines.item[rows], self.size, self.random), "orders")
        pivots, items, _ = entries(self.links("bought_together") + self.links("also_bought"))
        if len(pivots):  # each link is an order of two items
            links = np.tile(np.arange(len(pivots)), 2)
            return Orders(Cooccurrence.count(links, np.append(pivots, items), self.size, self.random), "related file")
        return Orders(self.histories, "histories")

    @cached_property
    def frequent_pairs(self) -> Pairs:
        """Pairs that are usually bought together, so that neither replaces the other."""
        linked = self.links("bought_together")
        if self.orders.signal != "orders":
            return linked
        return Pairs(linked + self.orders.cooccurrence.frequent_pairs())

    def find_substitutes(self) -> SubstitutePairs:
        """From the best signal that there is."""
        linked = self._observed(self.links("also_viewed"), self.links("bought_after_viewing"))
        if linked.nnz:
            return SubstitutePairs(linked, "related file", observed=True)
        viewed = self._observed(*self._visit_pairs())
        if self._covers_enough(viewed):
            return SubstitutePairs(keep_top(viewed, MAX_SUBSTITUTES), "views", observed=True)
        by_users = self._guessed(self.user_neighbours)
        if self._covers_enough(by_users):
            return SubstitutePairs(by_users, "shared buyers", observed=False)
        return SubstitutePairs(self._guessed(self.content_neighbours), "catalogue", observed=False)

    def _observed(self, viewed: Pairs, bought_after: Pairs) -> Pairs:
        """Viewed together and then bought instead or, for an item with no such pair, either. Not bought together."""
        both = viewed * bought_after.sign()
        has_none = np.diff(both.indptr) == 0
        either = reweight(viewed + bought_after, lambda rows, _, values: values * has_none[rows])
        return without(both + either, self.frequent_pairs)

    def _visit_pairs(self) -> tuple[Pairs, Pairs]:
        """The items viewed in the same visits as an item, and those of them that were bought when it wasn't."""
        events = self.positive
        is_view = self._has_type(VIEW_TYPES)
        is_buy = self._has_type(BUY_TYPES)
        if not is_view.any():
            return empty(self.size), empty(self.size)
        starts = run_starts(events.actor)
        if self.dataset.ordering == "timestamp":
            starts[1:] |= np.diff(events.time) > MAX_VISIT_GAP
        rows = np.arange(len(starts))
        events_since_start = rows - np.maximum.accumulate(rows * starts)
        visits = np.cumsum(events_since_start % MAX_VISIT_EVENTS == 0)

        seen = Cooccurrence.count(visits[is_view | is_buy], events.item[is_view | is_buy], self.size, self.random)
        bought = matrix(visits[is_buy], events.item[is_buy], 1, seen.group_items.shape).sign()
        viewed = seen.excess_cosine(MAX_VIEW_NEIGHBOURS, min_count=2)
        bought_instead = without(seen.group_items, bought).T.tocsr() @ bought
        return viewed, viewed.sign() * bought_instead

    def _guessed(self, pairs: Pairs) -> Pairs:
        """The strongest of the pairs that could replace each other. Coffee's buyers also share milk."""

        def keep_plausible(pivots: Ints, items: Ints, values: Floats) -> Floats:
            if self.table.type_columns:
                return values * (self.table.type_overlap(pivots, items) >= MIN_TYPE_OVERLAP)
            if self.content_vectors.size:
                return values * (self.content_similarity(pivots, items) >= MIN_CONTENT_SIMILARITY)
            return values

        return keep_top(without(reweight(pairs, keep_plausible), self.frequent_pairs), MAX_SUBSTITUTES)

    def _covers_enough(self, pairs: Pairs) -> bool:
        return bool(np.count_nonzero(np.diff(pairs.indptr)) > MIN_COVERAGE * self.size)

    def _has_type(self, event_types: tuple[str, ...]) -> Bools:
        return np.isin(self.positive.event_type, np.flatnonzero(np.isin(self.dataset.event_types, event_types)))

    def _factorise_histories(self) -> Floats:
        """[items, rank] unit vectors, which are close for items that the same sort of users take."""
        if not self.user_neighbours.nnz:
            return np.zeros((self.size, 0), np.float32)
        counts = self.histories.counts
        lengths = self.histories.group_items.sum(axis=1)
        scaled = reweight(self.histories.item_groups, lambda items, users, _: (counts[items] * lengths[users]) ** -0.5)
        _, factors = randomised_svd(scaled.T, SVD_RANK, self.random, SVD_ITERATIONS)
        unit: Floats = factors / np.linalg.norm(factors, axis=1, keepdims=True).clip(1e-9) * (counts > 0)[:, None]
        return unit


def pair_products(vectors: Floats, pivots: Ints, items: Ints) -> Floats:
    """The inner product of each pair, in blocks that stay in the cache."""
    products = np.zeros(len(pivots), np.float32)
    for start in range(0, len(pivots), 1024):
        block = slice(start, start + 1024)
        products[block] = np.vecdot(vectors.take(pivots[block], axis=0), vectors.take(items[block], axis=0))
    return products
