"""Item vectors, and the search for those with the highest inner product."""

import math
from pathlib import Path

import faiss
import numpy as np

from endcap.arrays import Floats, Ints, mapped
from endcap.onnx_runtime import products
from endcap.retrieval.masks import BatchMask, ItemMask
from endcap.retrieval.topk import TopK, top_k

# Up to here one matrix product beats any index, the flat one by two to six times.
EXACT_ITEMS = 50_000
# Codes can't tell apart vectors whose lengths differ a thousandfold. Where it is bearable, those get no index.
LEAST_RECALL, MAX_EXACT_ITEMS = 0.98, 250_000
# The index proposes twice as many as are wanted, which are scored again exactly. Lists up to this long share one
# shortlist, so that the shorter starts the longer.
USUAL_K = 50
TRIALS, TRIAL_K, REACHED = 1024, 20, 0.997  # so many cells are searched that they hold this share of the trials' best
SAMPLE = 50  # vectors a cell, to place the cells


class ItemIndex:
    def __init__(self, folder: Path) -> None:
        self.vectors: Floats = mapped(folder / "items.npy")
        self._is_indexed = len(self.vectors) > EXACT_ITEMS and (folder / "items.faiss").exists()
        if self._is_indexed:
            self._index = faiss.read_index(str(folder / "items.faiss"))  # FAISS can't map these codes
            self._cells = faiss.extract_index_ivf(self._index)

    def scores(self, queries: Floats, items: Ints) -> Floats:
        """[queries, n] for `items`, which are [n] or [queries, n]."""
        return products(queries, self.vectors.take(items, axis=0))

    def is_narrow(self, selection: ItemMask) -> bool:
        """Then only its items are scored: an index would find too few of them."""
        return selection.count * 16 < len(self.vectors)

    def top_k(self, queries: Floats, k: int, eligible: BatchMask) -> TopK:
        selection, size = eligible.selection, len(self.vectors)
        if self.is_narrow(selection):
            return eligible.top_k_subset(selection.items, self.scores(queries, selection.items), k)
        depth = 2 * max(k, USUAL_K) + eligible.most_hidden() if self._is_indexed else size
        if depth * 16 > size:
            return eligible.top_k_dense(products(queries, self.vectors), k)
        usual = self._cells.nprobe * max(k / USUAL_K, 1)
        # A filter thins the cells out, so more are searched. Where it passes little of what is near a query, the
        # answers may be anywhere.
        items = self._shortlist(queries, depth, selection, usual * size / selection.count)
        near = self._shortlist(queries, depth, selection, usual) if selection.count * 3 < size else items
        if (far := near[:, -1] < 0).any():
            items[far] = self._shortlist(queries[far], depth, selection, self._cells.nlist)
        if (short := items[:, -1] < 0).any():  # what it passes was left out of the index
            items[short] = top_k(queries[short] @ self.vectors.T + selection.penalty, depth).items
        items.sort()
        return eligible.top_k_per_query(items, self.scores(queries, items), k)

    def _shortlist(self, queries: Floats, depth: int, selection: ItemMask, probes: float) -> Ints:
        parameters = faiss.SearchParametersIVF()
        parameters.nprobe = min(round(probes), self._cells.nlist)
        if selection.count < len(self.vectors):
            parameters.sel = _selector = faiss.IDSelectorBitmap(len(selection.bitmap), faiss.swig_ptr(selection.bitmap))
        items: Ints = self._index.search(queries, depth, params=parameters)[1]
        return items

    @staticmethod
    def write(folder: Path, vectors: Floats, trials: Floats | None = None, leading: Ints | None = None) -> None:
        """`trials` are queries like those to come. Without them, sums of a few items stand in.

        If only the `leading` items can head a list, the rest are left out of the index, which workers can't share.
        """
        vectors = np.ascontiguousarray(vectors, np.float32)
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "items.npy", vectors)
        if len(vectors) > EXACT_ITEMS:
            if trials is None:
                trials = np.array([1, 0.7, 0.5], np.float32) @ np.random.default_rng(0).choice(vectors, (TRIALS, 3))
            items = leading if leading is not None and len(leading) > EXACT_ITEMS else np.arange(len(vectors))
            index, recall = _index_of(vectors[items], items, trials)
            if recall >= LEAST_RECALL or len(vectors) > MAX_EXACT_ITEMS:
                faiss.write_index(index, str(folder / "items.faiss"))


def _index_of(vectors: Floats, items: Ints, trials: Floats) -> tuple[faiss.Index, float]:
    """4-bit codes in cells, and the share of the trials' top ten that they find."""
    size, width = vectors.shape
    even, count = -(-width // 8) * 8, math.isqrt(size)
    # The rotation spreads the variance evenly over the codes. Two dimensions a code found 92% of the top 10.
    index = faiss.index_factory(width, f"RR{even},IVF{count},PQ{even}x4fs", faiss.METRIC_INNER_PRODUCT)
    cells = faiss.extract_index_ivf(index)
    # Cells are formed by distance and searched by inner product, so the short vectors of rare items are passed over.
    cells.cp.spherical, cells.quantizer.metric_type = False, faiss.METRIC_L2
    index.train(vectors[:: max(size // (count * SAMPLE), 1)])
    index.add_with_ids(vectors, items.astype(np.int64))
    rotated = faiss.downcast_VectorTransform(index.chain.at(0)).apply  # type: ignore[attr-defined]
    wanted = np.concatenate([top_k(some @ vectors.T, TRIAL_K).items for some in np.array_split(trials, 16)])
    homes = cells.quantizer.assign(rotated(vectors[wanted.ravel()]), 1).reshape(wanted.shape)
    cells.quantizer.metric_type = faiss.METRIC_INNER_PRODUCT
    turns = cells.quantizer.assign(rotated(trials), count).argsort(axis=1)
    cells.nprobe = 1 + int(np.quantile(np.take_along_axis(turns, homes, 1), REACHED))
    found = index.search(trials, 2 * USUAL_K)[1]
    return index, float((items[wanted[:, :10, None]] == found[:, None]).any(axis=2).mean())
