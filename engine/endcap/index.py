"""Item vectors, and the search for those with the highest inner product."""

from pathlib import Path

import faiss
import numpy as np

from endcap.arrays import Floats, Ints, mapped
from endcap.selection import Eligible, Top

# Up to here one matrix product and FAISS's heap beat any index, the flat one by two to six times.
EXACT_ITEMS = 50_000
# The index proposes twice as many as are wanted, which are scored again exactly. Lists up to this long share one
# shortlist, so that the shorter starts the longer.
USUAL_K = 50


def products(queries: Floats, vectors: Floats) -> Floats:
    """[queries, n] for vectors that are [n, width] or [queries, n, width]."""
    return queries @ vectors.T if vectors.ndim == 2 else (vectors @ queries[:, :, None])[:, :, 0]


class ItemIndex:
    def __init__(self, folder: Path) -> None:
        self.vectors: Floats = mapped(folder / "items.npy")
        self._index = faiss.read_index(str(folder / "items.faiss"), faiss.IO_FLAG_MMAP_IFC)

    def scores(self, queries: Floats, items: Ints) -> Floats:
        """[queries, n] for `items`, which are [n] or [queries, n]."""
        return products(queries, self.vectors.take(items, axis=0))

    def top(self, queries: Floats, k: int, eligible: Eligible) -> Top:
        selection, size = eligible.selection, len(self.vectors)
        if selection.count * 16 < size:  # an index finds too few of so narrow a selection
            return eligible.top_of_some(selection.items, self.scores(queries, selection.items), k)
        depth = 2 * max(k, USUAL_K) + eligible.most_hidden() if size > EXACT_ITEMS else size
        if depth * 16 > size:
            return eligible.top_of_all(queries @ self.vectors.T, k)
        parameters = faiss.SearchParameters()
        if selection.count < size:
            parameters.sel = _selector = faiss.IDSelectorBitmap(len(selection.bitmap), faiss.swig_ptr(selection.bitmap))
        _, items = self._index.search(queries, depth, params=parameters)
        items.sort()
        return eligible.top_of_own(items, self.scores(queries, items), k)

    @staticmethod
    def write(folder: Path, vectors: Floats) -> None:
        vectors = np.ascontiguousarray(vectors, np.float32)
        size, width = vectors.shape
        even = -(-width // 8) * 8
        # The rotation spreads the variance evenly over the 4-bit codes. Two dimensions a code found 92% of the top 10.
        recipe = "Flat" if size <= EXACT_ITEMS else f"RR{even},PQ{even}x4fs"
        index = faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT)
        index.train(vectors[:: 1 + size // 20_000])
        index.add(vectors)
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "items.npy", vectors)
        faiss.write_index(index, str(folder / "items.faiss"))
