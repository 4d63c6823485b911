from itertools import product

import numpy as np
import pytest

from endcap.item_sets.grouping import Scheme, grouped
from endcap.item_sets.matching import b_matching
from endcap.item_sets.values import READING, Attribute, contrast, read
from endcap.pipeline.request import Layout

BRAND, COLOUR, PRICE = Attribute("brand", "brand"), Attribute("colour", "colour"), Attribute("price", "price", 1)


def groups_of(scheme, pivot, candidates, attention=None, relevance=1, **layout):
    """Headlines, in order, with their members."""
    spreads = np.array([attribute.spread for attribute in scheme.attributes])
    packed = [read(*pair)[0] for item in (pivot, *candidates) for pair in zip(item, spreads > 0, strict=True)]
    readings = np.frombuffer(b"".join(packed), READING).reshape(-1, len(spreads))
    ones, attention = np.ones(len(candidates)), np.array(attention or np.ones(readings[1:].shape))
    differences = contrast(readings[0], readings[1:], spreads)
    found = grouped(scheme, Layout(**layout), ones * relevance, differences, ones, attention)
    return [(group.headline, group.members) for group in found]


def test_the_matching_beats_greedy():
    utility = np.array([[0.9, 0.8], [0.7, 0.1]])
    assert utility[b_matching(utility, 1, 1)].sum() == 1.5


@pytest.mark.parametrize(("size", "overlap"), list(product([1, 2, 3], repeat=2)))
def test_the_matching_agrees_with_exhaustive_search(size, overlap):
    random = np.random.default_rng(0)
    every = np.array(list(product([False, True], repeat=12))).reshape(-1, 4, 3)
    allowed = every[(every.sum(axis=1) <= size).all(axis=1) & (every.sum(axis=2) <= overlap).all(axis=1)]
    for _ in range(20):
        utility = random.random((4, 3)).round(1) * (random.random((4, 3)) < 0.8)
        chosen = b_matching(utility, size, overlap)
        assert chosen.sum(axis=0).max() <= size
        assert chosen.sum(axis=1).max() <= overlap
        assert utility[chosen].all()
        assert utility[chosen].sum() == pytest.approx((allowed * utility).sum(axis=(1, 2)).max())


def test_groups_are_ordered_by_their_best_pair_and_not_their_mean():
    candidates = [("b", "red"), ("c", "red"), ("a", "blue"), ("a", "green")]
    attention = [[0.9, 0.1], [0.1, 0.7], [0.2, 0.7], [0.2, 0.7]]
    found = groups_of(Scheme([BRAND, COLOUR]), ("a", "red"), candidates, attention)
    assert found == [("Compare by brand", [0, 1]), ("Compare by colour", [2, 3])]


def test_other_candidates_can_give_another_order():
    scheme, candidates, attention = Scheme([BRAND, COLOUR]), [("b", "red"), ("a", "blue")], [[0.6, 0.4], [0.5, 0.5]]
    assert groups_of(scheme, ("a", "red"), candidates, attention)[0][0] == "Compare by brand"
    more = groups_of(scheme, ("a", "red"), [*candidates, ("a", "green")], [*attention, [0.1, 0.9]])
    assert more[0][0] == "Compare by colour"


def test_those_that_differ_in_nothing_known_come_last():
    candidates = [("a", "red"), ("b", "red"), (None, None)]
    assert groups_of(Scheme([BRAND, COLOUR]), ("a", "red"), candidates) == [
        ("Compare by brand", [1]),
        ("Very similar", [0, 2]),
    ]
    assert groups_of(Scheme([BRAND, COLOUR]), ("a", "red"), candidates, groups=1) == [("Compare by brand", [1])]


def test_a_price_group_is_lower_unless_nothing_is():
    assert groups_of(Scheme([PRICE]), (5,), [(9,), (8,), (4,)]) == [("Lower price", [2])]
    assert groups_of(Scheme([PRICE]), (4,), [(9,), (8,)]) == [("Higher price", [0, 1])]
    found = groups_of(Scheme([PRICE, BRAND]), (4, "a"), [(9, "a"), (4, "b")], [[0.9, 0.1]] * 2)
    assert found == [("Compare by brand", [1]), ("Higher price", [0])]


@pytest.mark.parametrize(("name", "headline"), [("size", "Larger"), ("year", "Later"), ("wattage", "Higher")])
def test_other_amounts_go_the_way_of_most_candidates(name, headline):
    assert groups_of(Scheme([Attribute(name, name, 1)]), (5,), [(9,), (4,), (8,)]) == [(f"{headline} {name}", [0, 2])]


def test_a_group_prefers_real_and_varied_differences():
    assert groups_of(Scheme([PRICE]), (15,), [(14.9,), (10,), (10,), (9,)], size=2) == [("Lower price", [1, 3])]


def test_without_kinds_a_far_weaker_candidate_is_left_out():
    scheme, candidates = Scheme([PRICE], weakest=0.3), [(4,), (3,), (2,), (5,)]
    assert groups_of(scheme, (5,), candidates, relevance=[0.5, 0.2, 0.1, 0.1]) == [("Lower price", [0, 1])]


def test_another_kind_is_compared_by_its_kind_alone_and_another_family_not_at_all():
    scheme = Scheme([Attribute("type", "type"), Attribute("category", "category"), PRICE], kind=0, family=1)
    candidates = [("mustard", "sauces", 1), ("ketchup", "sauces", 2), ("soap", "cleaning", 1)]
    assert groups_of(scheme, ("ketchup", "sauces", 3), candidates) == [("Lower price", [1]), ("Compare by type", [0])]
