"""What the data says about pairs of items, and which pairs are taken to be substitutes."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, Ints, unit_vectors
from endcap.events.weights import CART, PURCHASE
from endcap.sources.relevance import ALTERNATIVE
from endcap_training.data.dataset import Dataset, Events
from endcap_training.data.matrices import randomised_svd
from endcap_training.data.memory import release_memory
from endcap_training.data.sequences import run_starts
from endcap_training.item_sets.attributes import AttributeTable
from endcap_training.item_sets.content import Content
from endcap_training.item_sets.cooccurrence import Cooccurrence
from endcap_training.item_sets.pairs import Pairs, empty, entries, keep_top, matrix, reweight, without

# Neighbours that are kept for each item.
MAX_VIEW_NEIGHBOURS = 50
MAX_USER_NEIGHBOURS = 200
MAX_SUBSTITUTES = 10  # unless they come from the related file

SVD_RANK = 48
SVD_ITERATIONS = 8
# A visit ends after so many idle seconds, or so many events.
MAX_VISIT_GAP = 1800
MAX_VISIT_EVENTS = 20
VIEW_TYPES = ("view", "click")
BUY_TYPES = (PURCHASE, CART)
RELATED_FILE = "related file"
CATALOGUE = "catalogue"
MIN_TYPE_OVERLAP = 0.5  # a guessed substitute must share this much of a stated product type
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
    def __init__(self, dataset: Dataset, table: AttributeTable, content: Content, random: np.random.Generator) -> None:
        self.dataset = dataset
        self.table = table
        self.content = content
        self.random = random
        self.size = len(dataset.item_ids)
        self.positive = dataset.events[dataset.events.weight > 0]

    def of_events(self, rows: Bools) -> "Signals":
        """From these of the dataset's events alone."""
        events = self.dataset.events[rows].spilled()
        release_memory()
        return Signals(replace(self.dataset, events=events), self.table, self.content, self.random)

    @cached_property
    def histories(self) -> Cooccurrence:
        return Cooccurrence.count(self.positive.actor, self.positive.item, self.size, self.random)

    @cached_property
    def user_neighbours(self) -> Pairs:
        """Items with users in common."""
        return self.histories.excess_cosine(MAX_USER_NEIGHBOURS)

    def links(self, relation: str) -> Pairs:
        """From the related file."""
        links = self.dataset.related.get(relation, np.zeros((0, 2), np.int64))
        links = links[links[:, 0] != links[:, 1]]
        return matrix(links[:, 0], links[:, 1], 1, (self.size, self.size)).sign()

    @cached_property
    def orders(self) -> Orders:
        lines = self.positive[~has_type(self.dataset, self.positive, VIEW_TYPES)]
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
            return Orders(Cooccurrence.count(links, np.append(pivots, items), self.size, self.random), RELATED_FILE)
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
            return SubstitutePairs(linked, RELATED_FILE, observed=True)
        viewed = self.viewed_substitutes()
        if self._covers_enough(viewed):
            return SubstitutePairs(viewed, "views", observed=True)
        by_users = self._guessed(self.user_neighbours)
        if self._covers_enough(by_users):
            return SubstitutePairs(by_users, "shared buyers", observed=False)
        return SubstitutePairs(self._guessed(self.content.neighbours), CATALOGUE, observed=False)

    def viewed_substitutes(self) -> Pairs:
        return keep_top(self._observed(*self._visit_pairs()), MAX_SUBSTITUTES)

    def _observed(self, viewed: Pairs, bought_after: Pairs) -> Pairs:
        """Viewed together and then bought instead or, for an item with no such pair, either. Not bought together."""
        if not (viewed.nnz or bought_after.nnz):  # finding the frequent pairs takes seconds
            return viewed
        both = viewed * bought_after.sign()
        has_none = np.diff(both.indptr) == 0
        either = reweight(viewed + bought_after, lambda rows, _, values: values * has_none[rows])
        return without(both + either, self.frequent_pairs)

    def _visit_pairs(self) -> tuple[Pairs, Pairs]:
        """The items viewed in the same visits as an item, and those of them that were bought when it wasn't."""
        events = self.positive
        is_view = has_type(self.dataset, self.positive, VIEW_TYPES)
        is_buy = has_type(self.dataset, self.positive, BUY_TYPES)
        if not is_view.any():
            return empty(self.size), empty(self.size)
        visits = self._visits()
        seen = Cooccurrence.count(visits[is_view | is_buy], events.item[is_view | is_buy], self.size, self.random)
        bought = matrix(visits[is_buy], events.item[is_buy], 1, seen.group_items.shape).sign()
        viewed = seen.excess_cosine(MAX_VIEW_NEIGHBOURS, min_count=2)
        bought_instead = without(seen.group_items, bought).T.tocsr() @ bought
        return viewed, viewed.sign() * bought_instead

    def _visits(self) -> Ints:
        """Each positive's, numbered from 1."""
        starts = run_starts(self.positive.actor)
        if self.dataset.ordering == "timestamp":
            starts[1:] |= np.diff(self.positive.time) > MAX_VISIT_GAP
        rows = np.arange(len(starts))
        events_since_start = rows - np.maximum.accumulate(rows * starts)
        return np.cumsum(events_since_start % MAX_VISIT_EVENTS == 0, dtype=np.int32)

    def _guessed(self, pairs: Pairs) -> Pairs:
        """The strongest of the pairs that could replace each other. Coffee's buyers also share milk."""

        def keep_plausible(pivots: Ints, items: Ints, values: Floats) -> Floats:
            if self.table.type_columns:
                return values * (self.table.type_overlap(pivots, items) >= MIN_TYPE_OVERLAP)
            if self.content.vectors.size:
                relevance = self.content.relevance(pivots, items, self.content.similarity(pivots, items))
                return values * (relevance >= ALTERNATIVE)
            return values

        return keep_top(without(reweight(pairs, keep_plausible), self.frequent_pairs), MAX_SUBSTITUTES)

    def _covers_enough(self, pairs: Pairs) -> bool:
        return bool(np.count_nonzero(np.diff(pairs.indptr)) > MIN_COVERAGE * self.size)

    @cached_property
    def svd_factors(self) -> Floats:
        """[items, rank] unit vectors, which are close for items that the same sort of users take."""
        if not self.user_neighbours.nnz:
            return np.zeros((self.size, 0), np.float32)
        counts = self.histories.counts
        lengths = self.histories.group_items.sum(axis=1)
        scaled = reweight(self.histories.item_groups, lambda items, users, _: (counts[items] * lengths[users]) ** -0.5)
        _, factors = randomised_svd(scaled.T, SVD_RANK, self.random, SVD_ITERATIONS)
        return unit_vectors(factors * (counts > 0)[:, None])


def has_type(dataset: Dataset, events: Events, event_types: tuple[str, ...]) -> Bools:
    """For each of some of the dataset's events."""
    return np.isin(events.event_type, np.flatnonzero(np.isin(dataset.event_types, event_types)))
