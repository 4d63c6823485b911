"""`neighbours` and `repeat`."""

import numpy as np
import pytest
import torch

import shop
from endcap.pipeline.rank import rank
from endcap.pipeline.request import LiveHistory, Options, Query
from endcap.release.release import Release
from endcap.release.repository import LocalRepository
from endcap.sources import sparse_scores
from endcap_training.data.sequences import sequences_of
from endcap_training.reading import read_dataset
from endcap_training.sources import ease
from harness import write_csv


@pytest.fixture(scope="module")
def sequences(tmp_path_factory):
    return sequences_of(read_dataset([write_csv(tmp_path_factory.mktemp("log") / "events.csv", shop.events())]), seed=0)


def entries(data_dir, query):
    return rank(
        Release(LocalRepository(data_dir).folder(LocalRepository(data_dir).current())), [query], [LiveHistory()]
    )[0].items


def test_weights_are_the_ridge_regression_of_each_item_on_the_others(sequences, monkeypatch):
    monkeypatch.setattr(ease, "KEPT", 205)
    problem = ease.positive_together(sequences, 205)
    (weights,) = ease.solve(problem, [2.0])
    positive = problem.inputs.toarray().astype(float)
    others = positive[:, 1:]
    penalty = np.diag(2 * (np.linalg.norm(others, axis=0) + 1e-3))
    wanted = np.linalg.solve(others.T @ others + penalty, others.T @ positive[:, 0])
    assert weights.toarray()[:, 0] == pytest.approx([0, *wanted], abs=1e-5)


@pytest.mark.parametrize("make", [ease.positive_together, lambda *given: ease.what_follows(*given, 0.75)])
def test_solving_in_blocks_comes_close_to_solving_at_once(sequences, monkeypatch, make):
    (whole,) = ease.solve(make(sequences, 205), [5.0])
    for name, value in {"WHOLE": 10, "BLOCK": 25, "SUPPORT": 80}.items():
        monkeypatch.setattr(ease, name, value)
    (blocks,) = ease.solve(make(sequences, 205), [5.0])
    assert np.corrcoef(whole.toarray().ravel(), blocks.toarray().ravel())[0, 1] > 0.9


def test_a_short_budget_is_kept_with_small_blocks_and_the_usual_penalty(tmp_path, monkeypatch):
    def widths(budget):
        solved = []
        monkeypatch.setattr(torch.linalg, "cholesky", lambda gram: solved.append(len(gram)) or cholesky(gram))
        shop.trained(tmp_path, shop.events(), models=["neighbours"], budget=budget)
        return solved

    cholesky = torch.linalg.cholesky
    assert widths(2) == [205] * 4
    for name, value in {"SMALL_BLOCK": 25, "SMALL_SUPPORT": 80}.items():
        monkeypatch.setattr(ease, name, value)
    assert max(widths(2)) == 80
    assert widths(3) == [205] * 6


def test_next_item_knows_the_direction_that_recommend_does_not(shop_release):
    def best(task):
        return [
            e["item_id"] for e in entries(shop_release, Query(Options(task, "neighbours"), 6, item_ids=["music-20"]))
        ]

    assert best("next_item")[0] == "music-21"
    assert "music-19" not in best("next_item")
    assert {"music-19", "music-21"} <= set(best("recommend"))


@pytest.mark.parametrize("model", ["neighbours", "repeat", "auto"])
def test_a_large_catalogue_is_scored_as_a_small_one_is(shop_release, monkeypatch, model):
    query = Query(Options(model=model, filters=("price > 2",)), 20, "coffee3", exclude=["coffee-22"])
    monkeypatch.setattr(sparse_scores, "DENSE_FROM", 10**6)
    dense = entries(shop_release, query)
    monkeypatch.setattr(sparse_scores, "DENSE_FROM", 0)
    assert entries(shop_release, query) == [pytest.approx(entry, abs=1e-4) for entry in dense]


def test_repeat_goes_by_count_and_recency(tmp_path):
    days = {"often": [10, 20, 30], "lately": [1], "long ago": [300], "often long ago": [400, 410, 420]}
    rows = [
        {"user_id": "u", "item_id": item, "timestamp": shop.START - day * 86400} for item in days for day in days[item]
    ]
    shown = entries(shop.trained(tmp_path, rows, models=["repeat"]), Query(Options(model="repeat"), user_id="u"))
    assert [entry["item_id"] for entry in shown] == ["often", "lately", "often long ago", "long ago"]
