"""Makes an embedding source of a model's tables, for the neural models and the closed forms alike."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from endcap.arrays import Floats, Ints, spans
from endcap.catalogue.catalogue import Catalogue
from endcap.histories import Histories
from endcap.manifest import EmbeddingServing
from endcap.pipeline.tasks import DEFAULT_TASK
from endcap.retrieval.index import CALIBRATION_QUERIES, EXACT_ITEMS, ItemIndex
from endcap.retrieval.quantised import Vectors
from endcap.sources.embedding import EmbeddingSource, FoldIn, UserVectors
from endcap_training.data.dataset import Dataset
from endcap_training.validation.splits import Part

CALIBRATION_HISTORY = 50  # positives, for a model that has no window


@dataclass(frozen=True)
class FoldInSums:
    """Each user's sum is worked out when it is asked for: validation asks for few users of a large log."""

    user_items: sparse.csr_array
    vectors: Vectors

    def __len__(self) -> int:
        return self.user_items.shape[0]

    def __getitem__(self, users: Ints | slice) -> Floats:
        own = self.user_items[users]
        items, columns = np.unique_inverse(own.indices)
        counts = sparse.csr_array((own.data, columns, own.indptr), (own.shape[0], len(items)))
        sums: Floats = counts @ self.vectors[items]
        return sums


def user_vectors(part: Part, vectors: Floats, rows: Ints | None, fold_in_vectors: Vectors | None) -> UserVectors:
    """`vectors` has a row for each actor or, with `rows`, for those whose entry there isn't -1. Guests are dropped."""
    users = len(part.dataset.user_ids)
    fold_in = None
    if fold_in_vectors is not None:
        fold_in = FoldIn(fold_in_vectors, FoldInSums(part.user_items, fold_in_vectors))
    return UserVectors(
        vectors=np.pad(vectors[:users], ((0, 1), (0, 0))),
        degrees=np.diff(part.user_items.indptr).astype(np.float32),
        rows=None if rows is None else np.append(rows[:users], -1).astype(np.int32),
        fold_in=fold_in,
    )


def fold_in_source(
    part: Part, item_vectors: Floats, fold_in_vectors: Floats, catalogue: Catalogue | None
) -> EmbeddingSource:
    """A source whose query is the sum of the history's `fold_in_vectors`, over the root of their number.

    Without a `catalogue` it gets no approximate index, which would take too long to build for each trial of a search.
    """
    no_vectors = np.zeros((0, fold_in_vectors.shape[1]), np.float32)
    no_rows = np.full(len(part.dataset.user_ids), -1)
    source = EmbeddingSource(
        EmbeddingServing(window=0, component_slices={}),
        ItemIndex(np.ascontiguousarray(item_vectors, np.float32)),
        user_vectors(part, no_vectors, no_rows, np.ascontiguousarray(fold_in_vectors, np.float32)),
    )
    return source if catalogue is None else with_approximate_index(source, part.dataset, catalogue)


def with_approximate_index(
    source: EmbeddingSource, dataset: Dataset, catalogue: Catalogue, indexed_items: Ints | None = None
) -> EmbeddingSource:
    """A small catalogue needs none. The index learns how far to search from the source's own queries."""
    if len(source.index.vectors) <= EXACT_ITEMS:
        return source
    histories = _sample_histories(dataset, catalogue, source.serving.window or CALIBRATION_HISTORY)
    queries = source.score_batch(histories, {}).queries
    return replace(source, index=ItemIndex.build(source.index.vectors, queries, indexed_items))


def _sample_histories(dataset: Dataset, catalogue: Catalogue, max_length: int) -> Histories:
    """Each is the run of one actor's positives up to a random one, as a guest's live events."""
    events = dataset.events
    positives = np.flatnonzero(events.weight > 0)
    last = np.random.default_rng(0).integers(len(positives), size=CALIBRATION_QUERIES)
    queries, indices = spans(np.maximum(last + 1 - max_length, 0), last + 1)
    same_actor = events.actor[positives[indices]] == events.actor[positives[last]][queries]
    records = dataset.records_of(events[positives[indices[same_actor]]])
    records["live"] = True
    guests = np.full(CALIBRATION_QUERIES, -1)
    return Histories(catalogue, DEFAULT_TASK, guests, events.time[positives[last]], queries[same_actor], records)
