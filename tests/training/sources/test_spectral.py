"""The spectral filter."""

import numpy as np
import pytest

from endcap_training.sources import spectral
from logs import context_of, dataset_of, fitted_source, tastes


def item_weights(fitted):
    """[items, items] what each item of a history adds to each item's score."""
    return fitted.final.users.fold_in.vectors @ fitted.final.index.vectors.T


def test_it_is_the_filter_that_a_full_decomposition_gives():
    dataset = dataset_of(tastes(), "none")
    positive = np.zeros((200, 80))
    positive[dataset.events.actor, dataset.events.item] = 1
    scale = positive.sum(axis=0) ** -0.25
    _, values, vectors = np.linalg.svd(positive * scale * 8**-0.25, full_matrices=False)
    weights = vectors.T * (values**4 / (values**4 + values[16] ** 4)) @ vectors
    expected = scale[:, None] * weights / scale / (1 - weights.diagonal().clip(max=0.9))
    fitted = fitted_source("spectral", context_of(dataset), cutoff_rank=16)
    assert item_weights(fitted) == pytest.approx(expected, abs=1e-3)


def test_the_cutoff_follows_the_number_of_tastes(monkeypatch):
    monkeypatch.setattr(spectral, "CUTOFF_RANKS", [2, 50])
    fitted = fitted_source("spectral", context_of(dataset_of(tastes(users=1500, groups=50), "none")))
    assert fitted.settings["cutoff_rank"] == 50
    best = np.argsort(-item_weights(fitted)[::20])[:, :5]
    assert (best // 20 == np.arange(50)[:, None]).all()


@pytest.mark.parametrize("histories", [[[0]], [[0, 1]] * 3, [[0], [5]]])
def test_a_tiny_log_gives_finite_vectors(histories):
    assert np.isfinite(item_weights(fitted_source("spectral", context_of(dataset_of(histories))))).all()
