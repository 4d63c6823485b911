"""The sources that turn a history into a query vector and search an item index with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from endcap.arrays import Bools, Floats, Ints, mapped, sum_rows
from endcap.catalogue.catalogue import Catalogue
from endcap.histories import Histories, Positives
from endcap.onnx_runtime import load_onnx, products
from endcap.retrieval.index import EXACT_ITEMS, ItemIndex
from endcap.retrieval.masks import BatchMask
from endcap.retrieval.topk import TopK
from endcap.sources.base import Scores

POSITIONS = 2048  # of histories in one run of a network; with more, its states no longer fit a core's cache


@dataclass
class VectorScores(Scores):
    index: ItemIndex
    catalogue: Catalogue
    queries: Floats
    known: Bools  # whether the source knows anything of each query
    _every: Floats | None = None  # [queries, items] once they were all scored: looking one up costs a fifth as much

    def top_k(self, k: int, eligible: BatchMask) -> TopK:
        known, vectors = self.known, self.index.vectors
        if known.any() and len(vectors) <= EXACT_ITEMS and not self.index.is_narrow(eligible.selection):
            if self._every is None:
                self._every = products(self.queries, vectors)
            top = eligible.top_k_dense(self._every, k)
            top.scores[~known] = -np.inf
            return top
        top = TopK.empty(len(known), k)
        if known.any():  # new visitors are many, and a search for one would cost as much as any other
            top.items[known], top.scores[known] = self.index.top_k(self.queries[known], k, eligible.only(known))
        return top

    def score_items(self, items: Ints) -> Floats:
        released = self.catalogue.as_released(items)
        if self._every is None:
            scores = self.index.scores(self.queries, released)
        else:
            scores = self._every.take(np.arange(0, self._every.size, self._every.shape[1])[:, None] + released)
        return np.where(self.known[:, None] & (released >= 0), scores, -np.inf)


def strongest(positive: Positives) -> Positives:
    """Each of a query's items once, at its highest weight, as an edge of the training graph is."""
    if len(positive.rows) < 2:
        return positive
    pairs = positive.rows << 32 | positive.items
    order = np.lexsort((positive.weights, pairs))
    last = order[np.append(np.diff(pairs[order]) != 0, True)]
    return Positives(positive.rows[last], positive.items[last], positive.weights[last])


class EmbeddingSource:
    """LightGCN, EDGRec, SASRec and ACF, in the form that `endcap_models.export.Export` describes.

    The tables for users end with a row of zeros, which is what the row -1 of an unknown user finds. Where a table
    has only some of the users, `NAME-rows` says which row is whose.
    """

    def __init__(self, folder: Path, window: int, component_slices: dict[str, tuple[int, int]]) -> None:
        self.index, self._window, self._shares = ItemIndex(folder), window, component_slices
        self._tables = {path.stem: mapped(path) for path in folder.glob("*.npy")}
        self.network: Any = load_onnx(folder / "encoder.onnx") if (folder / "encoder.onnx").exists() else None

    def score_batch(self, histories: Histories, shares: Mapping[str, float]) -> VectorScores:
        inputs: dict[str, Floats | Ints] = {}
        known = np.zeros(len(histories), bool)
        if self._window:
            inputs["history"] = histories.recent(self._window, weighed="users" in self._tables)
            known |= inputs["history"][:, -1] > 0
        if "users" in self._tables:
            inputs["user"] = users = self._of_users("users", histories)
            degrees = self._tables["degrees"][histories.users]
            if "fold" in self._tables:
                users += self._folded(histories, degrees)
            known |= degrees > 0
        queries = self._encoded(inputs, len(histories)) if self.network else users
        for name, share in shares.items():
            queries[:, slice(*self._shares[name])] *= share
        return VectorScores(self.index, histories.catalogue, queries, known)

    def _of_users(self, name: str, histories: Histories) -> Floats:
        rows = self._tables.get(f"{name}-rows")
        return self._tables[name][histories.users if rows is None else rows[histories.users]]

    def _encoded(self, inputs: Mapping[str, Floats | Ints], count: int) -> Floats:
        step = max(1, POSITIONS // inputs["history"].shape[1]) if self._window else count
        parts = ({name: rows[start : start + step] for name, rows in inputs.items()} for start in range(0, count, step))
        return np.concatenate([self.network.run(None, part)[0] for part in parts])

    def _folded(self, histories: Histories, degrees: Floats) -> Floats:
        """What propagation would add to each user, live events included. It adds them to `degrees` too."""
        sums = self._of_users("sums", histories)
        rows, items, weights = strongest(histories.positive_live)
        if histories.ablated_item is not None:
            sums -= self._tables["fold"][histories.ablated_item] * (histories.ablated_item >= 0)[:, None]
            degrees -= histories.ablated_item >= 0
        if len(rows):
            sums += sum_rows(self._tables["fold"][items] * weights[:, None], rows, len(histories))
            degrees += np.bincount(rows, weights, len(histories))
        return sums / np.sqrt(np.maximum(degrees, 1))[:, None]
