import math
from itertools import combinations

import numpy as np
import pytest
import pytrec_eval

from endcap_training.validation import metrics
from endcap_training.validation.metrics import Estimate

WORKED = {"ndcg": 0.1, "recall": 0.14, "hit_rate": 0.5, "personalization": 0.9, "popularity": 500, "top_count": 2000}
WORKED |= {"megabytes": 600, "epoch_seconds": 2}


def random_lists(random, users, k=5, items=30):
    """Some are short, and the low items are the likeliest."""
    lists = np.argsort(random.random((users, items)) * np.arange(1, items + 1), axis=1)[:, :k]
    return np.where(np.arange(k) < random.integers(1, 2 * k, (users, 1)), lists, -1)


def test_the_worked_example_of_hits_at_ranks_one_and_three():
    scores = metrics.accuracy(np.array([[7, 0, 8]]), np.zeros(4, int), np.array([7, 8, 9, 10]))
    expected = {"precision": 0.666667, "recall": 0.5, "ndcg": 0.703918, "map": 0.416667, "map_at_k": 0.555556}
    assert {name: values[0] for name, values in scores.items()} == pytest.approx(
        expected | {"hit_rate": 1, "mrr": 1}, abs=1e-6
    )


def test_an_empty_list_scores_nothing():
    scores = metrics.accuracy(np.full((2, 3), -1), np.array([0, 1]), np.array([0, 0]))
    assert not np.any(list(scores.values()))


def test_every_user_scores_as_in_trec_eval():
    random = np.random.default_rng(0)
    lists = random_lists(random, 300)
    rows = np.repeat(np.arange(300), random.integers(1, 12, 300))
    items = random.integers(0, 35, len(rows))
    wanted = {str(user): {str(item): 1 for item in items[rows == user]} for user in range(300)}
    run = {
        str(user): {str(item): -float(place) for place, item in enumerate(shown) if item >= 0}
        for user, shown in enumerate(lists)
    }
    names = {"ndcg": "ndcg_cut_5", "recall": "recall_5", "precision": "P_5", "map": "map_cut_5"}
    names |= {"hit_rate": "success_5", "mrr": "recip_rank"}
    theirs = pytrec_eval.RelevanceEvaluator(wanted, set(names.values())).evaluate(run)
    ours = metrics.accuracy(lists, rows, items)
    for name, their_name in names.items():
        assert ours[name] == pytest.approx([theirs[str(user)][their_name] for user in range(300)]), name


def test_the_measures_of_variety_equal_their_definitions():
    lists, counts = random_lists(np.random.default_rng(0), 40), np.arange(50) ** 2
    sets = [set(shown) - {-1} for shown in lists.tolist()]
    overlap = np.mean([len(one & other) / 5 for one, other in combinations(sets, 2)])
    assert metrics.personalization(lists).mean == pytest.approx(1 - overlap)
    assert metrics.coverage(lists, 50).mean == len(set().union(*sets)) / 50
    assert metrics.average_popularity(lists, counts).mean == pytest.approx(counts[lists[lists >= 0]].mean())


def test_one_user_gives_no_interval_and_no_personalization():
    assert Estimate.of(np.array([0.5])) == Estimate(0.5, None)
    assert metrics.personalization(np.array([[1, 2]])) == Estimate(0, None)


@pytest.mark.parametrize("estimate", [metrics.personalization, lambda lists: Estimate.of(lists[:, 0] == 0)])
def test_intervals_hold_the_truth_95_times_in_100(estimate):
    random = np.random.default_rng(0)
    truth = estimate(random_lists(random, 100_000)).mean
    samples = [estimate(random_lists(random, 200)) for _ in range(500)]
    assert 0.92 < np.mean([abs(sample.mean - truth) <= sample.margin for sample in samples]) < 0.98


def test_the_worked_example_of_crru():
    assert metrics.crru(**WORKED) == pytest.approx(0.203171, abs=1e-6)


def test_a_factor_of_zero_is_floored():
    assert 0 < metrics.crru(**WORKED | {"ndcg": 0, "popularity": 2000}) < 1e-3


@pytest.mark.parametrize(
    "wrong", [{"ndcg": 1.1}, {"recall": math.nan}, {"popularity": 2001}, {"megabytes": 0}, {"epoch_seconds": math.inf}]
)
def test_crru_refuses_impossible_inputs(wrong):
    with pytest.raises(ValueError, match="must be"):
        metrics.crru(**WORKED | wrong)
