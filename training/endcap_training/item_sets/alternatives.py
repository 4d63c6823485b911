"""Each item's likeliest substitutes, and the examples from which Expect learns what sets them apart."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, Ints, offsets_of
from endcap_training.item_sets.pair_features import Links, PairFeatures
from endcap_training.item_sets.pairs import (
    Pairs,
    blocks,
    build_in_blocks,
    empty,
    entries,
    keep_top,
    matrix,
    ranks_within_class,
    reweight,
    values_at,
)
from endcap_training.item_sets.signals import MIN_TYPE_OVERLAP, Signals, SubstitutePairs
from endcap_training.item_sets.trainer import EX3Trainer

MAX_ALTERNATIVES = 100  # for each item
# Relevance is learnt on this share of the linked items, whose links are hidden a fold at a time.
HELD_OUT_SHARE = 0.25
FOLDS = 3
MIN_HELD_OUT_PIVOTS = 100
MAX_HELD_OUT_PIVOTS = 4000
# A crowd of flavours must leave room for other makers. So of the candidates that agree with each other in every
# attribute, the heuristic score discounts all but a few.
MAX_DUPLICATES = 8
DUPLICATE_DISCOUNT = 0.5
MAX_POSITIVE_EXAMPLES = 50_000


class Alternatives(NamedTuple):
    relevance: Pairs  # from 0 to 1; where there are observed substitutes, they alone are above 0.5
    vectors: Floats  # Extract's
    is_learnt: bool  # whether a network gave the relevance, and not the heuristic score


def find_alternatives(signals: Signals, substitutes: SubstitutePairs, trainer: EX3Trainer) -> Alternatives:
    """Relevance is learnt on pivots whose links are hidden, so that it serves the many items that have none."""
    observed = substitutes.pairs.sign() if substitutes.observed else empty(signals.size)
    links = Links(observed, signals.links("also_bought") + signals.links("bought_together"))
    held_out = _hold_out_pivots(observed, trainer.random)
    vectors = trainer.fit_extract(_extract_inputs(signals), _hide_links(substitutes.pairs, held_out))
    pair_features = PairFeatures(signals, vectors)
    predict = _fit_relevance(pair_features, links, held_out, trainer) if len(held_out) else None
    symmetric_links = links.symmetric() if predict else None
    duplicate_classes = np.unique_inverse(signals.table.values["key"].sum(axis=1)).inverse_indices

    def build_rows(pivots: Ints) -> Pairs:
        candidates = pair_features.candidates(pivots, symmetric_links)
        relevance = predict(candidates.features) if predict else candidates.heuristic_score
        scores = matrix(candidates.rows, candidates.items, relevance, (len(pivots), signals.size))
        if signals.table.type_columns and not predict:
            scores.data[ranks_within_class(scores, duplicate_classes) >= MAX_DUPLICATES] *= DUPLICATE_DISCOUNT
        if observed.nnz:
            scores = (scores + observed[pivots]) / 2
        return keep_top(scores, MAX_ALTERNATIVES)

    return Alternatives(build_in_blocks(signals.size, build_rows), vectors, is_learnt=predict is not None)


def sample_examples(signals: Signals, substitutes: Pairs, relevance: Pairs) -> tuple[Ints, Bools]:
    """Pairs [n, 2] and their labels: substitutes, and for each a hard negative and two random items of its type.

    Hard negatives alone would teach little, since they were picked for agreeing with the pivot on what matters.
    """
    random = signals.random
    table = signals.table
    pivots, positives, _ = entries(substitutes)
    sample = random.permutation(len(pivots))[:MAX_POSITIVE_EXAMPLES]
    pivots = pivots[sample]
    positives = positives[sample]

    product_types = table.product_types() if table.type_columns else np.zeros(signals.size, np.int64)
    items_by_type = np.argsort(product_types, kind="stable")
    offsets = offsets_of(np.bincount(product_types))
    pivot_types = product_types[pivots]
    same_type = items_by_type[random.integers(offsets[pivot_types], offsets[pivot_types + 1], (2, len(pivots)))]
    hard = relevance.indices[random.integers(relevance.indptr[pivots], relevance.indptr[pivots + 1])]
    if table.type_columns:
        hard = np.where(table.type_overlap(pivots, hard) >= MIN_TYPE_OVERLAP, hard, pivots)

    pairs = np.column_stack((np.tile(pivots, 4), np.concatenate((positives, hard, *same_type))))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return pairs, values_at(substitutes, *pairs.T) > 0


def _hold_out_pivots(observed: Pairs, random: np.random.Generator) -> Ints:
    """None, if there are too few to learn from."""
    linked = random.permutation(np.flatnonzero(observed.sum(axis=1)))
    count = min(int(HELD_OUT_SHARE * len(linked)), MAX_HELD_OUT_PIVOTS)
    return linked[:count] if count >= MIN_HELD_OUT_PIVOTS else linked[:0]


def _extract_inputs(signals: Signals) -> Floats:
    """With neither attributes nor users, a random vector stands for an item's id."""
    inputs = np.hstack((signals.content_vectors, signals.svd_factors), dtype=np.float32)
    return inputs * 4 if inputs.size else signals.random.standard_normal((signals.size, 128), np.float32)


def _hide_links(links: Pairs, items: Ints) -> Pairs:
    return reweight(links, lambda rows, columns, values: values * ~(np.isin(rows, items) | np.isin(columns, items)))


def _fit_relevance(
    pair_features: PairFeatures, links: Links, held_out: Ints, trainer: EX3Trainer
) -> Callable[[Floats], Floats]:
    features = []
    labels = []
    has_links = np.diff(links.symmetric().substitutes.indptr) > 0
    for fold in np.array_split(held_out, FOLDS):
        visible_links = Links(*(_hide_links(relation, fold) for relation in links)).symmetric()
        for pivots in blocks(fold):
            candidates = pair_features.candidates(pivots, visible_links)
            is_labelled = has_links[candidates.items]  # that an item has no link at all says nothing against it
            is_substitute = values_at(links.substitutes, pivots[candidates.rows], candidates.items) > 0
            features.append(candidates.features[is_labelled])
            labels.append(is_substitute[is_labelled])
    return trainer.fit_relevance(np.concatenate(features), np.concatenate(labels))
