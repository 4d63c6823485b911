"""The sources that turn a history into a query vector, and search the item vectors with it.

These are the neural models and `spectral`, in the form that `endcap_models.export.Export` describes.
"""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

from endcap.arrays import Bools, Floats, Ints, mapped, pair_key, sum_rows
from endcap.catalogue.catalogue import Catalogue
from endcap.events.weights import IMPRESSION
from endcap.histories import Histories, Positives
from endcap.manifest import EmbeddingServing
from endcap.onnx_runtime import load_onnx
from endcap.retrieval.index import EXACT_ITEMS, ItemIndex
from endcap.retrieval.masks import BatchMask
from endcap.retrieval.quantised import Rows, Vectors, all_products, load_vectors, save_vectors
from endcap.retrieval.topk import TopK
from endcap.sources.base import Scores

MAX_POSITIONS = 2048  # of histories in one run of a network; with more, its states no longer fit a core's cache
ENCODER_FILE = "encoder.onnx"
USER_FILES = ("users.npy", "degrees.npy", "users-rows.npy")  # one for each field of `UserVectors` but the last
QUERY_FILES = ("queries.npy", "queries-rows.npy")  # one for each field of `StoredQueries`
FOLD_IN_FILES = ("fold.npy", "sums.npy")


@dataclass
class VectorScores(Scores):
    index: ItemIndex
    catalogue: Catalogue
    queries: Floats
    known: Bools  # whether the source knows anything of each query
    _dense: Floats | None = None  # [queries, items] once all were scored: looking one up costs a fifth as much

    def top_k(self, k: int, eligible: BatchMask) -> TopK:
        known = self.known
        vectors = self.index.vectors
        if known.any() and len(vectors) <= EXACT_ITEMS and not self.index.is_narrow(eligible.selection):
            if self._dense is None:
                self._dense = all_products(self.queries, vectors)
            top = eligible.top_k_dense(self._dense, k)
            top.scores[~known] = -np.inf
            return top
        top = TopK.empty(len(known), k)
        if known.any():  # new visitors are many, and a search for one would cost as much as any other
            top.items[known], top.scores[known] = self.index.top_k(self.queries[known], k, eligible.only(known))
        return top

    def score_items(self, items: Ints) -> Floats:
        released = self.catalogue.as_released(items)
        if self._dense is None:
            scores = self.index.scores(self.queries, released)
        else:
            row_starts = np.arange(0, self._dense.size, self._dense.shape[1])
            scores = self._dense.take(row_starts[:, None] + released)
        return np.where(self.known[:, None] & (released >= 0), scores, -np.inf)


class FoldIn(NamedTuple):
    """Makes a vector of a user's positives, so that new users and live events need no training."""

    vectors: Vectors  # [items, width]
    sums: Rows  # [users + 1, width] of the vectors of each user's distinct positives in training


class UserVectors(NamedTuple):
    """Each table of users ends with a row of zeros, which is what the index -1 of an unknown user finds."""

    vectors: Vectors  # [users + 1, width]
    degrees: Floats  # [users + 1] how many distinct positives each had in training
    rows: Ints | None = None  # [users + 1] each one's row in `vectors`, where only some have one
    fold_in: FoldIn | None = None

    def save(self, folder: Path) -> None:
        vectors, degrees, rows = (folder / name for name in USER_FILES)
        save_vectors(vectors, self.vectors)
        np.save(degrees, self.degrees)
        if self.rows is not None:
            np.save(rows, self.rows)
        for name, table in zip(FOLD_IN_FILES, self.fold_in or (), strict=False):
            save_vectors(folder / name, table)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        vectors, degrees, rows = (folder / name for name in USER_FILES)
        fold_in_vectors, sums = (folder / name for name in FOLD_IN_FILES)
        if not vectors.exists():
            return None
        fold_in = FoldIn(load_vectors(fold_in_vectors), load_vectors(sums)) if sums.exists() else None
        return cls(load_vectors(vectors), mapped(degrees), mapped(rows) if rows.exists() else None, fold_in)

    def look_up(self, histories: Histories) -> tuple[Floats, Bools]:
        """Each query's user vector with its history folded in, and whether anything is known of it."""
        users = histories.users
        vectors = self.vectors[users if self.rows is None else self.rows[users]]
        degrees = self.degrees[users]
        if self.fold_in is None:
            return vectors, degrees > 0
        sums = self.fold_in.sums[users]
        if histories.ablated_item is not None:
            is_ablated = histories.ablated_item >= 0
            sums -= self.fold_in.vectors[histories.ablated_item] * is_ablated[:, None]
            degrees -= is_ablated
        rows, items, weights = distinct_positives(histories.positive_live)
        if len(rows):
            sums += sum_rows(self.fold_in.vectors[items], weights, rows, len(histories))
            degrees += np.bincount(rows, weights, len(histories))
        vectors += sums / np.sqrt(np.maximum(degrees, 1))[:, None]
        return vectors, degrees > 0


def distinct_positives(positives: Positives) -> Positives:
    """Each of a query's items once, at its highest weight, as an edge of the training graph is."""
    if len(positives.rows) < 2:
        return positives
    pairs = pair_key(positives.rows, positives.items)
    order = np.lexsort((positives.weights, pairs))
    highest = order[np.append(np.diff(pairs[order]) != 0, True)]
    return Positives(positives.rows[highest], positives.items[highest], positives.weights[highest])


class StoredQueries(NamedTuple):
    """What the encoder gives for users who have done nothing since the training."""

    vectors: Vectors  # [stored users, width]
    rows: Ints  # [users + 1] each one's row in `vectors`, or -1

    def save(self, folder: Path) -> None:
        vectors, rows = (folder / name for name in QUERY_FILES)
        save_vectors(vectors, self.vectors)
        np.save(rows, self.rows)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        vectors, rows = (folder / name for name in QUERY_FILES)
        return cls(load_vectors(vectors), mapped(rows)) if vectors.exists() else None

    def rows_for(self, histories: Histories) -> Ints:
        """[queries] -1 where there is none, or where a live event other than an impression may have changed it."""
        rows = self.rows[histories.users]
        live = histories.live_indices
        live = live[histories.events["kind"][live] != histories.event_types.get(IMPRESSION, -1)]
        rows[histories.rows[live]] = -1
        return rows


class Encoder(Protocol):
    """A network from the inputs `user` and `history`, or one of them, to query vectors."""

    def encode(self, inputs: Mapping[str, Floats | Ints]) -> Floats: ...

    def save(self, path: Path) -> None:
        """As an ONNX model."""


class OnnxEncoder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._session = load_onnx(path)

    def encode(self, inputs: Mapping[str, Floats | Ints]) -> Floats:
        queries: Floats = self._session.run(None, inputs)[0]
        return queries

    def save(self, path: Path) -> None:
        for file in self._path.parent.glob(f"{self._path.name}*"):  # the weights are in a file beside it
            shutil.copy(file, path.parent)


@dataclass(frozen=True)
class EmbeddingSource:
    serving: EmbeddingServing
    index: ItemIndex
    users: UserVectors | None = None
    encoder: Encoder | None = None  # without one, the user vector is the query
    stored: StoredQueries | None = None

    def save(self, folder: Path) -> None:
        self.index.save(folder)
        if self.users:
            self.users.save(folder)
        if self.encoder:
            self.encoder.save(folder / ENCODER_FILE)

    @classmethod
    def load(cls, folder: Path, serving: EmbeddingServing) -> Self:
        encoder = OnnxEncoder(folder / ENCODER_FILE) if (folder / ENCODER_FILE).exists() else None
        return cls(serving, ItemIndex.load(folder), UserVectors.load(folder), encoder, StoredQueries.load(folder))

    def score_batch(self, histories: Histories, component_weights: Mapping[str, float]) -> VectorScores:
        queries, known = self._queries(histories)
        for name, weight in component_weights.items():
            queries[:, slice(*self.serving.component_slices[name])] *= weight
        return VectorScores(self.index, histories.catalogue, queries, known)

    def _queries(self, histories: Histories) -> tuple[Floats, Bools]:
        """Each query's vector, and whether anything is known of it."""
        if self.stored is None or histories.ablated_item is not None:
            return self.encode(histories)
        rows = self.stored.rows_for(histories)
        is_missing = rows < 0
        if is_missing.all():
            return self.encode(histories)
        queries = self.stored.vectors[rows]
        known = ~is_missing
        if is_missing.any():
            queries[is_missing], known[is_missing] = self.encode(histories.take(is_missing.nonzero()[0]))
        return queries, known

    def encode(self, histories: Histories) -> tuple[Floats, Bools]:
        inputs: dict[str, np.ndarray] = {}
        known = np.zeros(len(histories), bool)
        if self.users:
            inputs["user"], known = self.users.look_up(histories)
        if self.serving.window:
            inputs["history"] = histories.recent(self.serving.window, weighted=self.users is not None)
            known |= inputs["history"][:, -1] > 0
        queries = _encode_in_pieces(self.encoder, inputs, len(histories)) if self.encoder else inputs["user"]
        return queries, known


def _encode_in_pieces(encoder: Encoder, inputs: Mapping[str, np.ndarray], count: int) -> Floats:
    size = max(1, MAX_POSITIONS // inputs["history"].shape[1]) if "history" in inputs else count
    pieces = ({name: rows[start : start + size] for name, rows in inputs.items()} for start in range(0, count, size))
    return np.concatenate([encoder.encode(piece) for piece in pieces])
