"""The task `similar`: observed substitutes are held out, and lists are scored on them beside attribute similarity."""

from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Ints
from endcap_training.item_sets.nearest import search
from endcap_training.item_sets.pairs import Pairs, entries, hide_items, sample_pivots
from endcap_training.item_sets.signals import RELATED_FILE, Signals, SubstitutePairs
from endcap_training.validation.metrics import K, ndcg

PIVOT_SHARE = 0.1  # of the items that the related file links
ACTOR_SHARE = 0.2  # of a log with views
MIN_PIVOTS = 30
MAX_PIVOTS = 1000


class HeldOutSubstitutes(NamedTuple):
    """What may be learnt from, and the queries that it is scored on."""

    signals: Signals
    substitutes: SubstitutePairs
    hidden_items: Ints  # none of whose links may be used
    pivots: Ints
    targets: Pairs  # [pivots, items]

    def ndcg(self, lists: Ints) -> Floats:
        """For each pivot, from its best items, which are padded with -1."""
        rows, items, _ = entries(self.targets)
        return ndcg(lists[:, :K], rows, items)

    def baseline_lists(self) -> Ints | None:
        """The items whose attributes are most like each pivot's. None without any attributes."""
        vectors = self.signals.content.attribute_vectors
        if not vectors.size:
            return None
        _, found = search(vectors, vectors[self.pivots], K + 1)
        others_first = np.argsort(found == self.pivots[:, None], axis=1, kind="stable")
        return np.take_along_axis(found, others_first[:, :K], axis=1)


def hold_out_substitutes(signals: Signals, substitutes: SubstitutePairs) -> HeldOutSubstitutes | None:
    """All links of some items or, of a log with views, all events of some actors. None if there are too few."""
    if not substitutes.observed:
        return None
    random = signals.random
    if substitutes.signal == RELATED_FILE:
        linked = sample_pivots(substitutes.pairs, random)
        pivots = linked[: min(int(PIVOT_SHARE * len(linked)), MAX_PIVOTS)]
        visible = substitutes._replace(pairs=hide_items(substitutes.pairs, pivots))
        held_out = HeldOutSubstitutes(signals, visible, pivots, pivots, substitutes.pairs[pivots])
    else:
        dataset = signals.dataset
        is_held_out = (random.random(dataset.actors) < ACTOR_SHARE)[dataset.events.actor]
        targets = signals.of_events(is_held_out).viewed_substitutes()
        pivots = sample_pivots(targets, random)[:MAX_PIVOTS]
        train = signals.of_events(~is_held_out)
        visible = substitutes._replace(pairs=train.viewed_substitutes())
        held_out = HeldOutSubstitutes(train, visible, pivots[:0], pivots, targets[pivots])
    return held_out if len(pivots) >= MIN_PIVOTS else None
