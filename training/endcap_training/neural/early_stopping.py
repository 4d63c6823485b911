"""Scores an `Export` on held-out queries, quickly enough to do so after every epoch.

It does in torch, on the training's device, what the engine's `EmbeddingSource` does. A test holds the two together.
"""

from functools import cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from endcap.arrays import Ints, pair_key, split_pair
from endcap.catalogue.catalogue import Catalogue
from endcap.sources.embedding import distinct_positives
from endcap_models.common.head_items import Head
from endcap_models.export import Export
from endcap_models.interactions import Ragged
from endcap_training.neural.tensors import to_tensor
from endcap_training.validation import metrics
from endcap_training.validation.queries import EvalQueries
from endcap_training.validation.scoring import SEARCH_DEPTH, SEARCH_QUERIES

MAX_SCORES = 2**23  # in memory at once


class ValidationTensors:
    """A sample of the real queries. With a `head`, items outside it are left out, as they are of its training."""

    def __init__(
        self, queries: EvalQueries, catalogue: Catalogue, device: torch.device, head: Head | None = None
    ) -> None:
        self._tensor = partial(to_tensor, device=device)
        self._count = min(SEARCH_QUERIES, int(np.count_nonzero(~queries.is_simulated_session)))
        item_rows = head.item_rows.cpu().numpy() if head else np.arange(catalogue.release_size)
        histories = queries.histories(catalogue, np.arange(self._count), item_rows)
        self._recent_items = cache(histories.recent)
        # Histories of like length are scored together, so that little is padded.
        self._by_length = self._tensor(np.bincount(histories.positive.rows, minlength=self._count)).argsort(stable=True)

        users = self._tensor(histories.users)
        self._users = torch.where(users >= 0, head.user_rows[users], -1) if head else users
        is_hidden = queries.hides(histories.rows, histories.events)
        self._hidden = self._ragged(histories.rows[is_hidden], histories.events["item"][is_hidden])

        # Serving folds in each trained item once with a weight of 1, and the live ones with their own weights.
        is_trained = (histories.events["weight"] > 0) & (histories.events["live"] == 0)
        pairs = pair_key(histories.rows, histories.events["item"])
        trained_rows, trained_items = split_pair(np.unique(pairs[is_trained]))
        live = distinct_positives(histories.positive_live)
        rows = np.append(trained_rows, live.rows)
        order = rows.argsort(kind="stable")
        weights = np.append(np.ones(len(trained_rows)), live.weights)
        self._folded = self._ragged(rows, np.append(trained_items, live.items)[order])
        self._fold_in_weights = self._tensor(weights[order])
        self._degrees = self._tensor(np.bincount(rows, weights, self._count))

        is_target = (queries.target_rows < self._count) & (item_rows[queries.target_items] >= 0)
        self._target_rows = queries.target_rows[is_target]
        self._target_items = item_rows[queries.target_items[is_target]]

    def query_vectors(self, export: Export, rows: Tensor) -> Tensor:
        inputs = []
        if export.users is not None:
            inputs.append(self._user_vectors(export.users, export.fold_in_vectors, rows))
        if export.window:
            recent = self._recent_items(export.window, weighted=export.users is not None)
            history = self._tensor(recent[rows.cpu().numpy()])
            length = max(1, int((history > 0).sum(1).max()))
            inputs.append(history[:, -length:])
        return inputs[0] if export.network is None else export.network(*inputs)

    @torch.no_grad()
    def ndcg(self, export: Export, k: int = SEARCH_DEPTH) -> float:
        """The mean NDCG@k, ranking the whole catalogue."""
        items = len(export.items)
        lists = self._by_length.new_empty(self._count, min(k, items))
        batch_size = min(max(MAX_SCORES // items, 16), 256)
        for rows in self._by_length.split(batch_size):
            scores = self.query_vectors(export, rows) @ export.items.T
            scores[self._hidden.take(rows)] = -torch.inf
            lists[rows] = scores.topk(lists.shape[1]).indices
        return float(metrics.ndcg(lists.cpu().numpy(), self._target_rows, self._target_items).mean())

    def _user_vectors(self, users: Tensor, fold_in_vectors: Tensor | None, rows: Tensor) -> Tensor:
        """A guest, or a user who is new since the cut, has no vector of their own."""
        vectors = users[self._users[rows]] * (self._users[rows, None] >= 0)
        if fold_in_vectors is None:
            return vectors
        _, entries = self._folded.entries(rows)
        lengths = self._folded.lengths[rows]
        sums = F.embedding_bag(
            self._folded.values[entries],
            fold_in_vectors,
            offsets=lengths.cumsum(0) - lengths,
            mode="sum",
            per_sample_weights=self._fold_in_weights[entries],
        )
        return vectors + sums / self._degrees[rows, None].clamp(min=1).sqrt()

    def _ragged(self, rows: Ints, items: Ints) -> Ragged:
        """`items` are in the order of their rows."""
        return Ragged(self._tensor(items), self._tensor(np.bincount(rows, minlength=self._count)))
