"""The spectral filter."""

import numpy as np
import pytest
import torch

from endcap_training.sources import spectral
from endcap_training.validation.splits import Split
from logs import dataset_of, tastes


def test_it_is_the_filter_that_a_full_decomposition_gives(monkeypatch):
    monkeypatch.setattr(spectral, "EDGES", [16])
    dataset = dataset_of(tastes(), "none")
    export = spectral.fit_spectral(Split(dataset, 0)).export
    positive = np.zeros((200, 80))
    positive[dataset.events.actor, dataset.events.item] = 1
    scale = positive.sum(axis=0) ** -0.25
    _, strengths, directions = np.linalg.svd(positive * scale * 8**-0.25, full_matrices=False)
    weights = directions.T * (strengths**4 / (strengths**4 + strengths[16] ** 4)) @ directions
    wanted = scale[:, None] * weights / scale / (1 - weights.diagonal().clip(max=0.9))
    assert (export.fold @ export.items.T).numpy() == pytest.approx(wanted, abs=1e-3)


def test_the_edge_follows_the_number_of_tastes(monkeypatch):
    monkeypatch.setattr(spectral, "EDGES", [2, 50])
    fitted = spectral.fit_spectral(Split(dataset_of(tastes(users=1500, groups=50), "none"), 0))
    assert fitted.settings["edge"] == 50
    best = (fitted.export.fold[::20] @ fitted.export.items.T).topk(5).indices
    assert torch.equal(best // 20, torch.arange(50)[:, None].expand(50, 5))


@pytest.mark.parametrize("histories", [[[0]], [[0, 1]] * 3, [[0], [5]]])
def test_a_tiny_log_gives_finite_vectors(histories):
    export = spectral.fit_spectral(Split(dataset_of(histories), 0)).export
    assert (export.fold @ export.items.T).isfinite().all()
