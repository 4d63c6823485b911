"""A pivot's pool of candidates, and all that is known of each pair but the pivot's own links."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from endcap.arrays import Floats, Ints
from endcap_training.item_sets.pairs import (
    Pairs,
    at,
    entries,
    itself,
    leaders,
    matrix,
    nearest,
    reweighted,
    shares,
    strongest,
    without,
)
from endcap_training.item_sets.signals import Signals, dots

EXTRACTED, SHARED, VOTED = 30, 30, 80  # candidates from Extract, from shared buyers and from like items' links
LEADERS = 15  # and its kind's bestsellers, or an item with a hundred flavours would have no other candidate
VOTERS, MAX_LINKS = 20, 100


class Pool(NamedTuple):
    rows: Ints  # each pair's place among the pivots, ascending
    items: Ints
    resemblance: Floats  # from 0 to 1
    features: Floats  # [pairs, features]; none without links


class Evidence:
    def __init__(self, signals: Signals, vectors: Floats) -> None:
        """`vectors` are Extract's."""
        self._signals, self._vectors, self._squares = signals, vectors, np.square(vectors).sum(axis=1)
        self._shared = strongest(signals.shared, SHARED)
        self._near = nearest(vectors, EXTRACTED) + signals.alike + self._shared
        kinds = signals.table.kind_numbers()
        self._near += without(leaders(kinds, signals.buyers.counts, LEADERS)[kinds], itself(signals.size))
        self._closest = signals.shared.max(axis=1).toarray().clip(1e-6)
        keys = signals.table.readings["key"].T
        self._commonness = np.zeros(keys.shape[::-1], np.float32)  # [items, attributes] of each one's value
        for column, values in enumerate(keys):
            _, _, value, counts = np.unique_all(values)
            self._commonness[:, column] = np.log(counts[value])

    def pool(self, pivots: Ints, links: Sequence[Pairs] = ()) -> Pool:
        """`links` are none, or the substitutes and the co-purchases as `voting` prepares them."""
        rows, items, _ = entries(self._near[pivots])
        resemblance, _ = self._resemblance(pivots[rows], items)
        if not links:
            return Pool(rows, items, resemblance, np.zeros((len(rows), 0), np.float32))

        def votes_of(voters: Pairs, relation: Pairs) -> Pairs:
            """What the voters link to. A vote for the pivot itself would bring its own links in at the next step."""
            return reweighted(shares(voters) @ relation, lambda rows, items, values: values * (items != pivots[rows]))

        near = matrix(rows, items, resemblance, (len(pivots), self._signals.size))
        # The powers give the closest items most of the say.
        voters = strongest(near, VOTERS).power(4), self._signals.alike[pivots].power(4), self._shared[pivots].power(2)
        by_near, by_looks, by_buyers = ([votes_of(some, relation) for relation in links] for some in voters)
        agreed = by_near[0] * (near + by_buyers[0])
        second_hand = [votes_of(strongest(some, VOTERS).power(2), links[0]) for some in (by_near[0], agreed)]
        votes = [*by_near, *by_looks, *by_buyers, *second_hand]

        rows, items, _ = entries(near + strongest(by_near[0] + (by_near[1] + second_hand[0]) / 2, VOTED))
        resemblance, columns = self._resemblance(pivots[rows], items)
        columns += [resemblance, *(np.sqrt(at(some, rows, items)) for some in votes)]
        columns += [values / _highest(rows, values) for values in columns]
        counts = [self._signals.buyers.counts, *(np.diff(relation.indptr) for relation in links)]
        columns += [np.log1p(count[items]) for count in counts] + [np.log1p(counts[0][pivots[rows]])]
        contrast = self._signals.table.contrast(pivots[rows], items)
        by_attribute = [contrast.differs, contrast.overlap, np.abs(contrast.gap), self._commonness[pivots[rows]]]
        return Pool(rows, items, resemblance, np.column_stack([*columns, *by_attribute]).astype(np.float32))

    def _resemblance(self, pivots: Ints, items: Ints) -> tuple[Floats, list[Floats]]:
        """A fixed blend, for want of observed substitutes to learn one from, and its parts."""
        signals = self._signals
        distance = self._squares[pivots] + self._squares[items] - 2 * dots(self._vectors, pivots, items)
        shared = at(signals.shared, pivots, items)
        parts = [
            (0.4, signals.similarity(pivots, items).clip(0)),
            (0.2, np.sign(signals.table.kinship(pivots, items))),  # likeness already says how far two lists agree
            (0.05, np.sign(signals.table.kinship(pivots, items, level=1))),
            (0.15, shared / self._closest[pivots]),
            (0.15, dots(signals.tastes, pivots, items).clip(0)),
            (0.05, 1 / (1 + distance.clip(0))),
        ]
        blend = np.array([weight * part for weight, part in parts], np.float32).sum(axis=0)
        return blend, [shared, *(part for _, part in parts)]


def voting(links: Pairs) -> Pairs:
    """Both ways, and no more than a few an item."""
    return strongest((links.sign() + links.sign().T.tocsr()) / 2, MAX_LINKS)


def _highest(rows: Ints, values: Floats) -> Floats:
    highest = np.full(rows.max(initial=0) + 1, 1e-6, values.dtype)
    np.maximum.at(highest, rows, values)
    return highest[rows]
