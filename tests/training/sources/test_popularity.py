"""What fades with time: the bestsellers, the trend, the ranker's traits and an item's freshness."""

import time

import numpy as np
import pytest

from endcap_training.neural.tensors import freshness_of
from endcap_training.ranker.item_features import item_features_of
from endcap_training.sources.popularity import write_popular, write_trending
from endcap_training.validation.splits import Split
from logs import dataset_of, dated, tastes

LOG = dataset_of(tastes(), items=81)
DAYS = np.arange(1600) / 16


def faded(folder, last_day):
    """With the last row moved to this day."""
    dataset = dated(LOG, np.append(DAYS[:-1], last_day))
    split = Split(dataset, 0)
    write_popular(folder / "popular", dataset)
    write_trending(folder / "trending", dataset, time.time())
    return {name: np.load(folder / name / "scores.npy") for name in ("popular", "trending")} | {
        "traits": item_features_of(split, split.sequences).table,
        "freshness": freshness_of(split.sequences, dataset),
        "last_event": dataset.last_event,
    }


def test_a_row_dated_in_the_future_counts_as_one_of_the_last_moment(tmp_path):
    np.testing.assert_equal(faded(tmp_path / "typo", 100 * 365), faded(tmp_path / "right", DAYS[-2]))


def test_the_first_live_event_after_an_old_export_sets_the_trend_and_fades_nothing_else(tmp_path):
    late, prompt = faded(tmp_path / "late", 10 * 365), faded(tmp_path / "prompt", DAYS[-2])
    for name in ("popular", "traits", "freshness"):
        np.testing.assert_equal(late[name], prompt[name])
    assert np.flatnonzero(late["trending"] > 1e-6).tolist() == [LOG.events.item[-1]]


@pytest.mark.parametrize(("later", "end"), [(40, 0), (60, 365)])
def test_a_log_goes_on_after_a_silence_once_enough_has_happened(later, end):
    assert dated(LOG, 365 * (np.arange(1600) >= 1600 - later)).end == dated(LOG, np.full(1600, end)).last_event


def test_with_dates_alone_the_slowest_trait_remembers_more_than_the_last_day():
    split = Split(dated(dataset_of([[80, *history[:7]] for history in tastes()]), np.arange(1600) % 8), 0)
    quickest, *_, slowest = item_features_of(split, split.sequences).table[80, :4]
    assert quickest < -3 < 0 < slowest
