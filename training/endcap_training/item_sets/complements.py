"""What is bought with each item more often than chance has it, by its own orders and by those of its kind."""

import numpy as np

from endcap.arrays import Floats, Ints
from endcap_training.item_sets.pairs import (
    Company,
    Pairs,
    at,
    by_blocks,
    entries,
    matrix,
    places,
    reweighted,
    strongest,
    without,
)
from endcap_training.item_sets.signals import Signals

KEPT = 50  # complements an item
PRIOR = 5  # meetings; with fewer than about this many, a pair's lift is mostly that of its kinds
KINDS, LEADERS = 12, 5  # an item is offered this many kinds' bestsellers, this many of each
REPEAT = 0.6  # each further item of a kind counts this much less, so that a list isn't ten creamers
SAME_FAMILY = 0.3  # instant coffee does go with ground coffee, but it is nearly a substitute


def complements(signals: Signals, substitutes: Pairs) -> Pairs:
    """Scores from 0 to 1. Links of the related file come first."""
    (baskets, _), size = signals.baskets, signals.size
    kinds = signals.table.kind_numbers()
    belongs = matrix(np.arange(size), kinds, 1, (size, kinds.max() + 1))
    by_kind = Company(baskets.members @ belongs)
    leaders = strongest(matrix(kinds, np.arange(size), baskets.counts, belongs.shape[::-1]), LEADERS)
    is_shared = np.bincount(kinds) > 1

    def rows_of(block: Ints) -> Pairs:
        met, kinds_met = baskets.meetings(block), by_kind.meetings(kinds[block])

        def kind_lift(rows: Ints, others: Ints, meetings: Floats) -> Floats:
            lift: Floats = (meetings + PRIOR) / (by_kind.expected(kinds[block[rows]], others) + PRIOR)
            return lift

        def worth(rows: Ints, items: Ints, _: Floats) -> Floats:
            """A lift counts for more in an item that sells, but far less than in proportion, or milk always wins."""
            pivots = block[rows]
            prior = kind_lift(rows, kinds[items], at(kinds_met, rows, kinds[items]))
            prior = np.where(
                (kinds[pivots] != kinds[items]) & (is_shared[kinds[pivots]] | is_shared[kinds[items]]), prior, 1
            )
            lift = (at(met, rows, items) + PRIOR) / (baskets.expected(pivots, items) + PRIOR / prior)
            scores = np.log(lift) * (baskets.counts[items] / baskets.counts.max()) ** 0.25
            scores[signals.table.kinship(pivots, items, level=1) == 1] *= SAME_FAMILY
            return scores * ((kinds[pivots] != kinds[items]) | (at(signals.inseparable, pivots, items) > 0))

        suggested = strongest(reweighted(kinds_met, lambda *pair: np.log(kind_lift(*pair))), KINDS) @ leaders
        scores = strongest(without(reweighted(met + suggested, worth), substitutes[block]), 4 * KEPT)
        rows, items, values = entries(scores)
        values = values * REPEAT ** places(np.unique_inverse(rows * size + kinds[items]).inverse_indices, values)
        return strongest(matrix(rows, items, values / (1 + values), scores.shape), KEPT)

    scores = by_blocks(size, rows_of)
    also = reweighted(
        without(signals.links("also_bought"), substitutes), lambda a, b, ones: ones * (kinds[a] != kinds[b])
    )
    linked = also + 2 * signals.links("bought_together")
    return (scores + linked) / 4 if linked.nnz else scores
