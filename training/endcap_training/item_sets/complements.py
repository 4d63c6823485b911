"""What is bought with each item more often than chance has it, by its own orders and by those of its product type."""

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap_training.item_sets.cooccurrence import Cooccurrence
from endcap_training.item_sets.pairs import (
    Pairs,
    build_in_blocks,
    keep_top,
    matrix,
    ranks_within_class,
    reweight,
    top_items_by_type,
    values_at,
    without,
)
from endcap_training.item_sets.signals import Signals

MAX_COMPLEMENTS = 50  # for each item
PRIOR_COUNT = 5  # with fewer orders in common than about this, a pair's lift is mostly that of its product types
# Beside the items of its own orders, an item's candidates are the bestsellers of the types that suit it best.
SUITED_TYPES = 12
BESTSELLERS_PER_TYPE = 5
POPULARITY_EXPONENT = 0.25  # a lift counts for more in an item that sells; at 1, milk would complete every cart
REPEAT_DISCOUNT = 0.6  # for each further item of a product type, so that a list isn't ten creamers
SAME_CATEGORY_DISCOUNT = 0.3  # instant coffee does go with ground coffee, but it is nearly a substitute


def find_complements(signals: Signals, substitutes: Pairs) -> Pairs:
    """Scores from 0 to 1. Links of the related file come first."""
    lift = Lift(signals)

    def build_rows(block: Ints) -> Pairs:
        return lift.diversify(without(lift.scores(block), substitutes[block]))

    # A type's counts take as long as all its items' together, so a block has as few types as it can.
    scores = build_in_blocks(signals.size, build_rows, np.argsort(signals.table.product_types(), kind="stable"))
    also_bought = reweight(
        without(signals.links("also_bought"), substitutes),
        lambda pivots, items, values: values * lift.may_complement(pivots, items),
    )
    linked = also_bought + 2 * signals.links("bought_together")
    return (scores + linked) / 4 if linked.nnz else scores


class Lift:
    """A pair's lift is the number of orders that hold both items, over the number that chance would give."""

    def __init__(self, signals: Signals) -> None:
        self._signals = signals
        self._orders = signals.orders.cooccurrence
        self._types = signals.table.product_types()
        item_types = matrix(np.arange(signals.size), self._types, 1, (signals.size, self._types.max() + 1))
        self._type_orders = Cooccurrence(self._orders.group_items @ item_types)
        self._bestsellers = top_items_by_type(self._types, self._orders.counts, BESTSELLERS_PER_TYPE)
        self._is_alone_in_type = np.bincount(self._types)[self._types] == 1

    def may_complement(self, pivots: Ints, items: Ints) -> Bools:
        """Whether each pair is of two product types or, being usually bought together, might as well be."""
        other_type: Bools = self._types[pivots] != self._types[items]
        return other_type | (values_at(self._signals.frequent_pairs, pivots, items) > 0)

    def scores(self, block: Ints) -> Pairs:
        """[block, items] the log of the lift, for the candidates that have a lift above 1."""
        orders = self._orders
        types = self._types
        block_types, type_rows = np.unique_inverse(types[block])
        counts = orders.pair_counts(block)
        type_counts = self._type_orders.pair_counts(block_types)

        def type_lift(rows: Ints, other_types: Ints, observed: Floats) -> Floats:
            expected = self._type_orders.expected(block_types[rows], other_types)
            return np.divide(observed + PRIOR_COUNT, expected + PRIOR_COUNT)

        def score(rows: Ints, items: Ints, _: Floats) -> Floats:
            pivots = block[rows]
            prior = type_lift(type_rows[rows], types[items], values_at(type_counts, type_rows[rows], types[items]))
            # Where the types are the items themselves, or one type, they have nothing to add.
            both_alone = self._is_alone_in_type[pivots] & self._is_alone_in_type[items]
            prior[both_alone | (types[pivots] == types[items])] = 1
            observed = values_at(counts, rows, items)
            lift = (observed + PRIOR_COUNT) / (orders.expected(pivots, items) + PRIOR_COUNT / prior)
            scores: Floats = np.log(lift) * (orders.counts[items] / orders.counts.max()) ** POPULARITY_EXPONENT
            scores[self._signals.table.type_overlap(pivots, items, level=1) == 1] *= SAME_CATEGORY_DISCOUNT
            return scores * self.may_complement(pivots, items)

        suited_types = keep_top(reweight(type_counts, lambda *entry: np.log(type_lift(*entry))), SUITED_TYPES)
        return reweight(counts + (suited_types @ self._bestsellers)[type_rows], score)

    def diversify(self, scores: Pairs) -> Pairs:
        """Each row's best after the discount for repeated types, with the scores squeezed to below 1."""
        scores = keep_top(scores, 4 * MAX_COMPLEMENTS)
        discounted = scores.data * REPEAT_DISCOUNT ** ranks_within_class(scores, self._types)
        return keep_top(reweight(scores, lambda *_: discounted / (1 + discounted)), MAX_COMPLEMENTS)
