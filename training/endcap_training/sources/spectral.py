"""A filter on the spectrum of who liked what, in the manner of GF-CF (Shen et al., CIKM 2021), with a soft edge.

A history is projected on the main directions of the user-item matrix, and each direction is let through by how strong
it is. Where the edge lies is chosen on the held-out events. It has the form of LightGCN's export, and is as cheap.
"""

import time
from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse

from endcap_models.export import Export
from endcap_training.data.sequences import Sequences
from endcap_training.neural.early_stopping import validation_tensors
from endcap_training.sources.neural import STOPPING_DEPTH, Fitted
from endcap_training.validation.splits import Split

EDGES = (16, 8, 12, 24, 32, 48, 64, 96)  # the direction that is let through by half; the usual one first
REACH = 5  # directions are kept up to so many times the edge
WIDEST, MAX_CELLS = 256, 16_000_000  # directions in all, and in the table of the users or the items
TEMPER = 0.25  # heavy users and popular items are scaled down by their counts to this power


def fit_spectral(split: Split) -> Fitted:
    start, edge, validated = time.monotonic(), EDGES[0], None
    if split.questions:
        quiz, filtered = (
            validation_tensors(split.questions["recommend"], torch.device("cpu")),
            _spectrum(split, split.train),
        )
        edge = max(EDGES, key=lambda each: quiz.ndcg(filtered(each), STOPPING_DEPTH))
        validated = filtered(edge)
    export = _spectrum(split, split.sequences)(edge)
    return Fitted(export, {"edge": edge}, [], time.monotonic() - start, validated)


def _spectrum(split: Split, sequences: Sequences) -> Callable[[int], Export]:
    """From an edge to the filter."""
    events, shape = sequences.events[sequences.positive], (split.dataset.actors, len(split.dataset.item_ids))
    matrix = (sparse.csr_array((np.ones(len(events), bool), (events.actor, events.item)), shape)).astype(np.float32)
    users, items = (matrix.sum(axis=axis).clip(1) ** -TEMPER for axis in (1, 0))
    matrix = (sparse.diags_array(users) @ matrix @ sparse.diags_array(items)).astype(np.float32)
    energies, directions = _directions(matrix, min(WIDEST, MAX_CELLS // max(shape), *shape), split.seed)
    scale = torch.from_numpy(items).float()[:, None]

    def filtered(edge: int) -> Export:
        kept, half = directions[:, : REACH * edge], energies[min(edge, len(energies) - 1)].clamp(min=1e-6)
        gains = 1 / (1 + (half / energies[: REACH * edge].clamp(min=1e-9)) ** 2)
        # As in EASE, an item's score is freed of what the item would have told about itself.
        own = (kept.square() @ gains).clamp(max=0.9)[:, None]
        return Export(kept / scale / (1 - own), torch.zeros(shape[0], len(gains)), kept * gains * scale)

    return filtered


def _directions(matrix: sparse.csr_array, count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The largest eigenvalues of `matrix.T @ matrix` and their vectors [items, count], by subspace iteration."""

    def squared(basis: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(matrix.T @ (matrix @ basis.contiguous().numpy()))

    basis = torch.randn(matrix.shape[1], count, generator=torch.Generator().manual_seed(seed))
    for _ in range(5):
        basis = torch.linalg.qr(squared(basis)).Q
    energies, turn = torch.linalg.eigh(basis.T @ squared(basis))
    return energies.flip(0), basis @ turn.flip(1)
