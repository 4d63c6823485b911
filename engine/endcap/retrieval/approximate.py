"""The FAISS index of a large catalogue: 4-bit product codes in inverted lists (IVF).

Only `index.py` imports it, and only when it is needed, since FAISS and torch in one process can crash on macOS.
"""

import math
from pathlib import Path
from typing import Self

import faiss
import numpy as np

from endcap.arrays import Floats, Ints
from endcap.retrieval.masks import ItemMask
from endcap.retrieval.topk import top_k

CALIBRATION_K = 20
CALIBRATION_RECALL = 0.997  # enough lists are probed to hold this share of the calibration queries' best items
TRAINING_VECTORS_PER_LIST = 50  # to place the centroids


class ApproximateIndex:
    def __init__(self, index: faiss.Index) -> None:
        self._index = index
        ivf = faiss.extract_index_ivf(index)
        self.lists: int = ivf.nlist
        self.usual_probes: int = ivf.nprobe

    @classmethod
    def build(cls, vectors: Floats, items: Ints, calibration_queries: Floats, depth: int) -> tuple[Self, float]:
        """The index of these items' vectors, and the share of each query's exact top ten that its best `depth` hold."""
        size, width = vectors.shape
        padded_width = math.ceil(width / 8) * 8
        lists = math.isqrt(size)
        # The rotation spreads the variance evenly over the codes. Two dimensions a code found 92% of the top 10.
        layout = f"RR{padded_width},IVF{lists},PQ{padded_width}x4fs"
        index = faiss.index_factory(width, layout, faiss.METRIC_INNER_PRODUCT)
        ivf = faiss.extract_index_ivf(index)
        # Lists are formed by distance and probed by inner product, so the short vectors of rare items are passed over.
        ivf.cp.spherical = False
        ivf.quantizer.metric_type = faiss.METRIC_L2
        stride = max(size // (lists * TRAINING_VECTORS_PER_LIST), 1)
        index.train(vectors[::stride])
        index.add_with_ids(vectors, items.astype(np.int64))

        rotate = faiss.downcast_VectorTransform(index.chain.at(0)).apply  # type: ignore[attr-defined]
        parts = np.array_split(calibration_queries, 16)
        exact = np.concatenate([top_k(queries @ vectors.T, CALIBRATION_K).items for queries in parts])
        lists_of_exact = ivf.quantizer.assign(rotate(vectors[exact.ravel()]), 1).reshape(exact.shape)
        ivf.quantizer.metric_type = faiss.METRIC_INNER_PRODUCT
        probe_ranks = ivf.quantizer.assign(rotate(calibration_queries), lists).argsort(axis=1)
        probes_needed = np.take_along_axis(probe_ranks, lists_of_exact, 1)
        ivf.nprobe = 1 + int(np.quantile(probes_needed, CALIBRATION_RECALL))

        found = index.search(calibration_queries, depth)[1]
        recall = (items[exact[:, :10, None]] == found[:, None]).any(axis=2).mean()
        return cls(index), float(recall)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Into this process's own memory, since FAISS can't map these codes."""
        return cls(faiss.read_index(str(path)))

    def save(self, path: Path) -> None:
        faiss.write_index(self._index, str(path))

    def search(self, queries: Floats, depth: int, selection: ItemMask, probes: float) -> Ints:
        """[queries, depth] the selected items with the best approximate scores, padded with -1."""
        parameters = faiss.SearchParametersIVF()
        parameters.nprobe = min(round(probes), self.lists)
        if selection.count < selection.release_size:
            # It has a name because the parameters don't keep it alive.
            selector = faiss.IDSelectorBitmap(len(selection.bitmap), faiss.swig_ptr(selection.bitmap))
            parameters.sel = selector
        items: Ints = self._index.search(queries, depth, params=parameters)[1]
        return items
