"""Item vectors, and the search for those with the highest inner product."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from endcap.arrays import Floats, Ints
from endcap.retrieval.masks import BatchMask, ItemMask
from endcap.retrieval.quantised import (
    LARGE_TABLE_ROWS,
    Vectors,
    all_products,
    compact,
    item_products,
    load_vectors,
    save_vectors,
)
from endcap.retrieval.topk import TopK, top_k

if TYPE_CHECKING:
    from endcap.retrieval.approximate import ApproximateIndex

VECTORS_FILE = "items.npy"
INDEX_FILE = "items.faiss"

# Up to here one matrix product beats any index, the flat one by two to six times.
EXACT_ITEMS = 50_000
# Codes can't tell apart vectors whose lengths differ a thousandfold. An index with too low a recall is dropped, as long
# as the catalogue is small enough to search without it.
MIN_RECALL = 0.98
MAX_ITEMS_WITHOUT_INDEX = LARGE_TABLE_ROWS - 1  # a quantised table is slow to score whole
# The index retrieves twice as many items as are wanted, which are scored again exactly. Lists up to this long share one
# shortlist, so that the shorter starts the longer.
USUAL_K = 50
# An index pays only where it picks a small part of the catalogue from a large part: the line is at one item in so many.
INDEX_RATIO = 16
CALIBRATION_QUERIES = 1024


class ItemIndex:
    def __init__(self, vectors: Vectors, approximate: "ApproximateIndex | None" = None) -> None:
        self.vectors = vectors
        self.approximate = approximate

    @classmethod
    def build(
        cls, vectors: Vectors, calibration_queries: Floats | None = None, indexed_items: Ints | None = None
    ) -> Self:
        """`calibration_queries` are like those to come. Without them, sums of a few items are used.

        If only the `indexed_items` can head a list, the rest are left out of the index, which workers can't share.
        """
        if len(vectors) <= EXACT_ITEMS:
            return cls(vectors)
        from endcap.retrieval.approximate import ApproximateIndex

        if calibration_queries is None:
            triples = vectors[np.random.default_rng(0).integers(len(vectors), size=(CALIBRATION_QUERIES, 3))]
            calibration_queries = np.array([1, 0.7, 0.5], np.float32) @ triples
        rows = slice(None) if indexed_items is None or len(indexed_items) <= EXACT_ITEMS else indexed_items
        index, recall = ApproximateIndex.build(
            vectors[rows], np.arange(len(vectors))[rows], calibration_queries, 2 * USUAL_K
        )
        is_kept = recall >= MIN_RECALL or len(vectors) > MAX_ITEMS_WITHOUT_INDEX
        return cls(compact(vectors), index if is_kept else None)

    @classmethod
    def load(cls, folder: Path) -> Self:
        vectors = load_vectors(folder / VECTORS_FILE)
        if len(vectors) <= EXACT_ITEMS or not (folder / INDEX_FILE).exists():
            return cls(vectors)
        from endcap.retrieval.approximate import ApproximateIndex

        return cls(vectors, ApproximateIndex.load(folder / INDEX_FILE))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_vectors(folder / VECTORS_FILE, self.vectors)
        if self.approximate:
            self.approximate.save(folder / INDEX_FILE)

    def scores(self, queries: Floats, items: Ints) -> Floats:
        """[queries, n] for `items`, which are [n] or [queries, n]."""
        return item_products(queries, self.vectors, items)

    def is_narrow(self, selection: ItemMask) -> bool:
        """Then only its items are scored: an index would find too few of them."""
        return selection.count * INDEX_RATIO < len(self.vectors)

    def top_k(self, queries: Floats, k: int, eligible: BatchMask) -> TopK:
        selection = eligible.selection
        if self.is_narrow(selection):
            return eligible.top_k_subset(selection.items, self.scores(queries, selection.items), k)
        if self.approximate:
            depth = 2 * max(k, USUAL_K) + eligible.max_hidden()
            if depth * INDEX_RATIO <= len(self.vectors):
                items = self._shortlist(self.approximate, queries, k, depth, selection)
                return eligible.top_k_per_query(items, self.scores(queries, items), k)
        return eligible.top_k_dense(all_products(queries, self.vectors), k)

    def _shortlist(self, index: "ApproximateIndex", queries: Floats, k: int, depth: int, selection: ItemMask) -> Ints:
        """[queries, depth] selected items among which are nearly all of the best k, in ascending order."""
        probes = index.usual_probes * max(k / USUAL_K, 1)
        selected_share = selection.count / len(self.vectors)
        # A filter thins the lists out, so more are probed.
        items = index.search(queries, depth, selection, probes / selected_share)
        # Where it passes little of what is near a query, the best items may be in any list.
        nearby = index.search(queries, depth, selection, probes) if selected_share < 1 / 3 else items
        is_far = nearby[:, -1] < 0
        if is_far.any():
            items[is_far] = index.search(queries[is_far], depth, selection, index.lists)
        is_short = items[:, -1] < 0  # what the filter passes was left out of the index
        if is_short.any():
            items[is_short] = top_k(all_products(queries[is_short], self.vectors) + selection.penalty, depth).items
        items.sort()
        return items
