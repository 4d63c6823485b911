"""What decays with time: the bestsellers, the trend, the ranker's item features and an item's freshness."""

import time

import numpy as np
import pytest

from endcap_training.neural.tensors import item_freshness
from endcap_training.ranker.item_features import compute_item_features
from endcap_training.validation.splits import Split
from logs import context_of, dataset_of, dated, fitted_source, tastes

LOG = dataset_of(tastes(), items=81)
DAYS = np.arange(1600) / 16


def decayed(last_day):
    """With the last row moved to this day."""
    dataset = dated(LOG, np.append(DAYS[:-1], last_day))
    context = context_of(dataset, now=time.time())
    return {
        "popular": fitted_source("popular", context).final.scores,
        "trending": fitted_source("trending", context).final.counts,
        "item_features": compute_item_features(context.split, context.split.full).table,
        "freshness": item_freshness(context.split.full.sequences, dataset),
        "last_event": dataset.last_event,
    }


@pytest.mark.parametrize(("name", "counts"), [("popular", "scores"), ("trending", "counts")])
def test_the_half_life_is_a_setting(name, counts):
    context = context_of(dated(dataset_of([[0], [1]]), np.array([0, 10])), now=time.time())
    older, newer = getattr(fitted_source(name, context, half_life_days=5).final, counts)
    assert older / newer == pytest.approx(np.log2(1 + 1 / 4))


def test_a_row_dated_in_the_future_counts_as_one_of_the_last_moment():
    np.testing.assert_equal(decayed(100 * 365), decayed(DAYS[-2]))


def test_the_first_live_event_after_an_old_export_sets_the_trend_and_decays_nothing_else():
    late, prompt = decayed(10 * 365), decayed(DAYS[-2])
    for name in ("popular", "item_features", "freshness"):
        np.testing.assert_equal(late[name], prompt[name])
    assert np.flatnonzero(late["trending"] > 1e-6).tolist() == [LOG.events.item[-1]]


@pytest.mark.parametrize(("later", "end"), [(40, 0), (60, 365)])
def test_a_log_goes_on_after_a_silence_once_enough_has_happened(later, end):
    assert dated(LOG, 365 * (np.arange(1600) >= 1600 - later)).end == dated(LOG, np.full(1600, end)).last_event


def test_with_dates_alone_the_slowest_decay_remembers_more_than_the_last_day():
    split = Split(dated(dataset_of([[80, *history[:7]] for history in tastes()]), np.arange(1600) % 8), 0)
    quickest, *_, slowest = compute_item_features(split, split.full).table[80, :4]
    assert quickest < -3 < 0 < slowest
