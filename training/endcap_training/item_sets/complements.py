"""What is bought with each item more often than chance has it, by its own orders and by those of its kind."""

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap_training.item_sets.pairs import (
    Company,
    Pairs,
    at,
    by_blocks,
    leaders,
    matrix,
    places_among,
    reweighted,
    strongest,
    without,
)
from endcap_training.item_sets.signals import Signals

KEPT = 50  # complements an item
PRIOR = 5  # meetings; with fewer than about this many, a pair's lift is mostly that of its kinds
KINDS, LEADERS = 12, 5  # an item is offered this many kinds' bestsellers, this many of each
SALES = 0.25  # a lift counts for more in an item that sells, by this power; at 1, milk would complete every cart
REPEAT = 0.6  # each further item of a kind counts this much less, so that a list isn't ten creamers
SAME_FAMILY = 0.3  # instant coffee does go with ground coffee, but it is nearly a substitute


def complements(signals: Signals, substitutes: Pairs) -> Pairs:
    """Scores from 0 to 1. Links of the related file come first."""
    lift = Lift(signals)

    def rows_of(block: Ints) -> Pairs:
        return lift.varied(without(lift.scores(block), substitutes[block]))

    # A kind's meetings take as long as all its items' together, so a block has as few kinds as it can.
    scores = by_blocks(signals.size, rows_of, np.argsort(signals.table.kind_numbers(), kind="stable"))
    also = without(signals.links("also_bought"), substitutes)
    linked = reweighted(also, lambda *link: link[2] * lift.unlike(*link[:2])) + 2 * signals.links("bought_together")
    return (scores + linked) / 4 if linked.nnz else scores


class Lift:
    def __init__(self, signals: Signals) -> None:
        self._signals, self._baskets, self._kinds = signals, signals.baskets[0], signals.table.kind_numbers()
        belongs = matrix(np.arange(signals.size), self._kinds, 1, (signals.size, self._kinds.max() + 1))
        self._by_kind = Company(self._baskets.members @ belongs)
        self._leaders = leaders(self._kinds, self._baskets.counts, LEADERS)
        self._is_alone = np.bincount(self._kinds)[self._kinds] == 1

    def unlike(self, pivots: Ints, items: Ints) -> Bools:
        """Whether each pair is of two kinds or, being usually bought together, might as well be."""
        apart: Bools = self._kinds[pivots] != self._kinds[items]
        return apart | (at(self._signals.inseparable, pivots, items) > 0)

    def scores(self, block: Ints) -> Pairs:
        """[block, items] for those met in the item's own orders, and for the bestsellers of the kinds that suit it."""
        baskets, kinds = self._baskets, self._kinds
        own, which = np.unique_inverse(kinds[block])
        met, kinds_met = baskets.meetings(block), self._by_kind.meetings(own)

        def kind_lift(rows: Ints, others: Ints, meetings: Floats) -> Floats:
            return np.divide(meetings + PRIOR, self._by_kind.expected(own[rows], others) + PRIOR)

        def score(rows: Ints, items: Ints, _: Floats) -> Floats:
            pivots = block[rows]
            prior = kind_lift(which[rows], kinds[items], at(kinds_met, which[rows], kinds[items]))
            # Where the kinds are the items themselves, or one kind, they have nothing to add.
            prior[(self._is_alone[pivots] & self._is_alone[items]) | (kinds[pivots] == kinds[items])] = 1
            lift = (at(met, rows, items) + PRIOR) / (baskets.expected(pivots, items) + PRIOR / prior)
            scores: Floats = np.log(lift) * (baskets.counts[items] / baskets.counts.max()) ** SALES
            scores[self._signals.table.kinship(pivots, items, level=1) == 1] *= SAME_FAMILY
            return scores * self.unlike(pivots, items)

        suited = strongest(reweighted(kinds_met, lambda *pair: np.log(kind_lift(*pair))), KINDS)
        return reweighted(met + (suited @ self._leaders)[which], score)

    def varied(self, scores: Pairs) -> Pairs:
        scores = strongest(scores, 4 * KEPT)
        values = scores.data * REPEAT ** places_among(scores, self._kinds)
        return strongest(reweighted(scores, lambda *_: values / (1 + values)), KEPT)
