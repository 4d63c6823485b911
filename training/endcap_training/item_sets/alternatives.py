"""Each item's likeliest substitutes, and the examples from which Expect learns what sets them apart."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, Ints, offsets_of
from endcap_training.item_sets.pair_features import Evidence, voting
from endcap_training.item_sets.pairs import (
    Pairs,
    at,
    blocks,
    by_blocks,
    entries,
    matrix,
    nothing,
    places_among,
    reweighted,
    strongest,
)
from endcap_training.item_sets.signals import SAME_KIND, Signals, Substitutes
from endcap_training.item_sets.trainer import Learner

KEPT = 100  # candidates an item
HELD_OUT, FOLDS = 0.25, 3  # the share of the linked items that relevance is learned on, a fold of them at a time
MIN_PIVOTS, MAX_PIVOTS = 100, 4000
TWINS, SURPLUS = 8, 0.5  # of candidates that agree in every value, the blend scales down all but so many
MAX_EXAMPLES = 50_000


class Alternatives(NamedTuple):
    relevance: Pairs  # from 0 to 1
    vectors: Floats  # Extract's
    learned: bool  # whether relevance is, or is the fixed blend


def alternatives(signals: Signals, substitutes: Substitutes, learner: Learner) -> Alternatives:
    """Relevance is learned on pivots whose links are hidden, so that it serves the many items that have none."""
    known = substitutes.pairs.sign() if substitutes.observed else nothing(signals.size)
    linked = learner.random.permutation(np.flatnonzero(known.sum(axis=1)))
    held = linked[: min(int(HELD_OUT * len(linked)), MAX_PIVOTS)]
    held = held if len(held) >= MIN_PIVOTS else held[:0]
    vectors = learner.extract(_inputs(signals), _hiding(substitutes.pairs, held))
    evidence = Evidence(signals, vectors)
    relations = [known, signals.links("also_bought") + signals.links("bought_together")]
    judge = _learned(evidence, relations, held, learner) if len(held) else None
    links = [voting(relation) for relation in relations] if judge else []
    twins = np.unique_inverse(signals.table.readings["key"].sum(axis=1)).inverse_indices

    def rows_of(pivots: Ints) -> Pairs:
        pool = evidence.pool(pivots, links)
        relevance = judge(pool.features) if judge else pool.resemblance
        scores = matrix(pool.rows, pool.items, relevance, (len(pivots), signals.size))
        if signals.table.kinds and not judge:
            scores.data[places_among(scores, twins) >= TWINS] *= SURPLUS
        return strongest((scores + known[pivots]) / 2 if known.nnz else scores, KEPT)

    return Alternatives(by_blocks(signals.size, rows_of), vectors, judge is not None)


def examples(signals: Signals, substitutes: Pairs, relevance: Pairs) -> tuple[Ints, Bools]:
    """Pairs [n, 2] and their labels: substitutes, and for each a near miss and two random items of the pivot's kind.

    Near misses alone would teach little, since they were picked for agreeing with the pivot on what matters.
    """
    random, table = signals.random, signals.table
    pivots, items, _ = entries(substitutes)
    sample = random.permutation(len(pivots))[:MAX_EXAMPLES]
    pivots, items = pivots[sample], items[sample]
    kinds = table.kind_numbers() if table.kinds else np.zeros(signals.size, np.int64)
    members, offsets = np.argsort(kinds, kind="stable"), offsets_of(np.bincount(kinds))
    kin = members[random.integers(offsets[kinds[pivots]], offsets[kinds[pivots] + 1], (2, len(pivots)))]
    near = relevance.indices[random.integers(relevance.indptr[pivots], relevance.indptr[pivots + 1])]
    if table.kinds:
        near = np.where(table.kinship(pivots, near) >= SAME_KIND, near, pivots)
    pairs = np.column_stack((np.tile(pivots, 4), np.concatenate((items, near, *kin))))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return pairs, at(substitutes, *pairs.T) > 0


def _inputs(signals: Signals) -> Floats:
    """With neither attributes nor buyers, a random vector stands for an item's id."""
    inputs = np.hstack((signals.looks, signals.tastes), dtype=np.float32)
    return inputs * 4 if inputs.size else signals.random.standard_normal((signals.size, 128), np.float32)


def _hiding(links: Pairs, items: Ints) -> Pairs:
    return reweighted(links, lambda rows, columns, values: values * ~(np.isin(rows, items) | np.isin(columns, items)))


def _learned(
    evidence: Evidence, relations: Sequence[Pairs], held: Ints, learner: Learner
) -> Callable[[Floats], Floats]:
    features, labels = [], []
    is_linked = np.diff(voting(relations[0]).indptr) > 0
    for fold in np.array_split(held, FOLDS):
        links = [voting(_hiding(relation, fold)) for relation in relations]
        for pivots in blocks(fold):
            pool = evidence.pool(pivots, links)
            judged = is_linked[pool.items]  # that an item has no link at all says nothing against it
            features.append(pool.features[judged])
            labels.append(at(relations[0], pivots[pool.rows], pool.items)[judged] > 0)
    return learner.relevance(np.concatenate(features), np.concatenate(labels))
