"""The values of the ranker's features. Stored rankers read them by name, so none may ever change."""

from math import log
from types import SimpleNamespace

import numpy as np
import pytest

from endcap.errors import ReleaseError
from endcap.histories import DAY, RECORD, Histories
from endcap.manifest import RankerSpec
from endcap.ranker.features import FEATURES, column_sources, compute_features, usable_features
from endcap.ranker.inputs import FeatureInputs
from endcap.ranker.ranker import Ranker
from logs import catalogue_of, dataset_of

NOW = 1000 * DAY
CANDIDATES = np.array([[3, 2, 1, -1], [3, 2, 1, 0]])
ITEM_FEATURES = np.arange(10, dtype=np.float32).reshape(5, 2)
# Days ago, item and weight. The known user has item 1 three times, item 2 once, and only an impression of item 3.
HISTORY = [(30, 1, 1), (20, 1, 4), (20, 2, 1), (10, 3, 0), (6, 1, 1)]
SOURCE_SCORES = [[[1, 2, 3, 9], [-np.inf] * 4], [[5, -np.inf, 5, 5], [-1, -1, 1, 1]]]
Z = 1 / ((2 / 3) ** 0.5 + 0.02)

# For the known user's candidates, and for those of a stranger with no history.
EXPECTED = {
    "z_score": [[[-Z, 0, Z, 0], [0] * 4], [[0] * 4, [-1, -1, 1, 1]]],
    "has_score": [[[1, 1, 1, 0], [0] * 4], [[1, 0, 1, 0], [1] * 4]],
    "item_features": [[[6, 4, 2, 8], [6, 4, 2, 0]], [[7, 5, 3, 9], [7, 5, 3, 1]]],
    "history_length": [[[log(1 + 4)] * 4, [0] * 4]],
    "is_known_user": [[[1] * 4, [0] * 4]],
    "distinct_share": [[[2 / 4] * 4, [0] * 4]],
    "had_before": [[[0, 1, 1, 0], [0] * 4]],
    "times_had": [[[0, 0, log(3), 0], [0] * 4]],
    "highest_weight": [[[0, 0, log(4), 0], [0] * 4]],
    "baskets_since": [[[0, log(1 + 1), 0, 0], [0] * 4]],
    "repeat_rate": [[[0, 1 / 2, 3 / 3, 0], [0] * 4]],
    "days_since": [[[0, log(1 + 20), log(1 + 6), 0], [0] * 4]],
    "overdue": [[[0, 0, log((1 + 6) / (1 + 12)), 0], [0] * 4]],
}


@pytest.fixture(scope="module")
def catalogue():
    return catalogue_of(dataset_of([[0, 1, 2, 3]]))


def inputs_of(catalogue, history, live=0, lag=0):
    events = np.zeros(len(history), RECORD)
    days, events["item"], events["weight"] = np.reshape(history, (-1, 3)).T
    events["time"] = NOW - days * DAY
    events["live"] = live
    rows = np.zeros(len(history), np.int64)
    histories = Histories(catalogue, "recommend", np.array([7, -1]), np.full(2, NOW), rows, events, lag)
    scores = [SimpleNamespace(score_items=lambda _, each=each: np.array(each, np.float32)) for each in SOURCE_SCORES]
    return FeatureInputs(histories, CANDIDATES, scores, ITEM_FEATURES)


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_has_its_values(catalogue, name):
    np.testing.assert_allclose(compute_features([name], inputs_of(catalogue, HISTORY)), EXPECTED[name], atol=1e-6)


def test_a_ranker_gets_only_the_features_that_it_names_and_in_its_order(catalogue):
    spec = RankerSpec(sources=["a", "b"], retrievers=["a"], features=["overdue", "has_score", "item_features"])
    inputs = inputs_of(catalogue, HISTORY)
    expected = np.concatenate([EXPECTED[name] for name in spec.features])
    np.testing.assert_allclose(compute_features(spec.features, inputs), expected, atol=1e-6)
    assert column_sources(spec, inputs) == [None, "a", "b", None, None]


def test_features_are_finite_for_any_order_of_times(catalogue):
    """Times go backwards after a back-dated purchase, above all where trained events are moved up to the present."""
    random = np.random.default_rng(0)
    for length in [0, *random.integers(1, 12, 200)]:
        history = np.column_stack(
            [random.integers(-50, 900, length), random.integers(0, 4, length), random.choice([0, 0.2, 5], length)]
        )
        inputs = inputs_of(catalogue, history, live=random.integers(0, 2, length), lag=random.choice([0, 400 * DAY]))
        assert np.isfinite(compute_features(list(FEATURES), inputs)).all()


def test_a_back_dated_purchase_counts_at_its_own_time(catalogue):
    back_dated = inputs_of(catalogue, [*HISTORY[1:], HISTORY[0]])
    expected = EXPECTED["days_since"] + EXPECTED["overdue"]
    np.testing.assert_allclose(compute_features(["days_since", "overdue"], back_dated), expected, atol=1e-6)


def test_a_new_ranker_takes_the_features_that_suit_the_log():
    assert usable_features(has_repeats=True, has_clock=True) == list(FEATURES)
    assert set(FEATURES) - set(usable_features(has_repeats=True, has_clock=False)) >= {"days_since", "overdue"}
    assert "had_before" not in usable_features(has_repeats=False, has_clock=True)


def test_a_ranker_that_reads_an_unknown_feature_is_refused(tmp_path):
    with pytest.raises(ReleaseError, match="feature from_the_future; upgrade"):
        Ranker(tmp_path, "recommend", RankerSpec(sources=[], retrievers=[], features=["from_the_future"]))
