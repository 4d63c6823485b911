"""Sparse [items, items] matrices that keep a few entries a row, so that they grow in step with the catalogue."""

from collections.abc import Callable, Iterator
from typing import Self

import faiss
import numpy as np
from scipy import sparse

from endcap.arrays import Floats, Ints, offsets_of

Pairs = sparse.csr_array

BLOCK = 512  # rows that are worked on at a time
EXACT_ITEMS = 16_000
CELL, PROBES = 200, 16  # beyond that, neighbours are looked for in so many cells of about so many items
LARGEST_GROUP = 200  # of a longer order or history a sample counts, since its pairs grow as the square
DOUBT = 3  # groups added to each item's count, so that one coincidence makes no pair


def matrix(rows: Ints, columns: Ints, values: Floats | float, shape: tuple[int, int]) -> Pairs:
    """Repeated entries add up."""
    data = np.broadcast_to(np.asarray(values, np.float32), rows.shape)
    return Pairs((data, (rows.astype(np.int32), columns.astype(np.int32))), shape)


def nothing(size: int) -> Pairs:
    return matrix(np.arange(0), np.arange(0), 0, (size, size))


def itself(size: int) -> Pairs:
    return matrix(np.arange(size), np.arange(size), 1, (size, size))


def leaders(kinds: Ints, counts: Floats, k: int) -> Pairs:
    """[kinds, items] each kind's k items with the highest counts."""
    return strongest(matrix(kinds, np.arange(len(kinds)), counts, (kinds.max() + 1, len(kinds))), k)


def entries(pairs: Pairs) -> tuple[Ints, Ints, Floats]:
    return np.repeat(np.arange(pairs.shape[0]), np.diff(pairs.indptr)), pairs.indices, pairs.data


def reweighted(pairs: Pairs, weigh: Callable[[Ints, Ints, Floats], Floats]) -> Pairs:
    """New values from each entry's row, column and value. Those that aren't positive go."""
    rows, columns, values = entries(pairs)
    values = weigh(rows, columns, values)
    kept = values > 0
    return matrix(rows[kept], columns[kept], values[kept], pairs.shape)


def at(pairs: Pairs, rows: Ints, columns: Ints) -> Floats:
    pairs.sum_duplicates()  # sorts the rows, so that they are bisected
    return np.asarray(pairs[rows, columns]) if len(rows) else np.zeros(0, np.float32)


def without(pairs: Pairs, others: Pairs) -> Pairs:
    return reweighted(pairs, lambda rows, columns, values: values * (at(others, rows, columns) == 0))


def places(groups: Ints, values: Floats) -> Ints:
    """Each positive value's rank within its group, from 0 for the highest."""
    # Positive floats sort as their bits do, and one integer key sorts five times faster than `lexsort`.
    order = np.argsort((groups.astype(np.int64) << 32) - values.astype(np.float32).view(np.int32))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - offsets_of(np.bincount(groups))[groups[order]]
    return ranks


def places_among(pairs: Pairs, classes: Ints) -> Ints:
    """Each entry's rank among those of its row whose columns have the same class."""
    rows, columns, values = entries(pairs)
    return places(np.unique_inverse(rows * len(classes) + classes[columns]).inverse_indices, values)


def strongest(pairs: Pairs, k: int) -> Pairs:
    return reweighted(pairs, lambda rows, _, values: values * (places(rows, values) < k))


def shares(pairs: Pairs) -> Pairs:
    """Each row, scaled to sum to 1."""
    return reweighted(pairs, lambda rows, _, values: values / np.bincount(rows, values)[rows])


def lists(pairs: Pairs, k: int) -> tuple[Ints, Floats]:
    """[rows, up to k] each row's best columns and their values, padded with -1 and 0."""
    rows, columns, values = entries(strongest(pairs, k))
    ranks = places(rows, values)
    items = np.full((pairs.shape[0], ranks.max(initial=0) + 1), -1, np.int32)
    scores = np.zeros(items.shape, np.float32)
    items[rows, ranks], scores[rows, ranks] = columns, values
    return items, scores


def blocks(items: Ints) -> Iterator[Ints]:
    return (items[start : start + BLOCK] for start in range(0, len(items), BLOCK))


def by_blocks(size: int, rows_of: Callable[[Ints], Pairs], order: Ints | None = None) -> Pairs:
    """The rows are worked out in this order, if one is given."""
    rows = Pairs(sparse.vstack(list(map(rows_of, blocks(np.arange(size) if order is None else order))), "csr"))
    return rows if order is None else rows[np.argsort(order)]


def search(vectors: Floats, queries: Floats, k: int, probes: int = PROBES) -> tuple[Floats, Ints]:
    """[queries, k] the squared distances to the nearest vectors, and their rows, padded with -1."""
    size, width = vectors.shape
    index = faiss.index_factory(width, "Flat" if size <= EXACT_ITEMS else f"IVF{size // CELL},Flat")
    if isinstance(index, faiss.IndexIVF):
        index.nprobe, index.cp.max_points_per_centroid, index.cp.niter = probes, 40, 5
    index.train(vectors)
    index.add(vectors)
    distances, rows = index.search(queries, k)
    return distances, rows


def nearest(vectors: Floats, k: int) -> Pairs:
    """Each row's k nearest others by L2 distance d, as 1 / (1 + d²)."""
    size, width = vectors.shape
    if not width:
        return nothing(size)
    distances, columns = search(vectors, vectors, min(k + 1, size))
    rows = np.broadcast_to(np.arange(size)[:, None], columns.shape)
    found = (columns >= 0) & (columns != rows)
    return strongest(matrix(rows[found], columns[found], 1 / (1 + distances[found]), (size, size)), k)


class Company:
    """Which items keep company in groups, such as orders or people's histories."""

    def __init__(self, members: Pairs) -> None:
        self.members: Pairs = members.sign()  # [groups, items]
        self.groups: Pairs = self.members.T.tocsr()
        self.counts: Floats = self.groups.sum(axis=1)
        self._met: Floats = self.groups @ (self.members.sum(axis=1, dtype=np.float64) - 1)  # in all
        self._meetings = float(self._met.sum()) or 1
        self._filled = int(np.count_nonzero(np.diff(self.members.indptr))) or 1

    @classmethod
    def of(cls, groups: Ints, items: Ints, size: int, random: np.random.Generator) -> Self:
        members = matrix(groups, items, 1, (int(groups.max(initial=0)) + 1, size))
        return cls(strongest(reweighted(members, lambda rows, *_: 1 + random.random(len(rows))), LARGEST_GROUP))

    def expected(self, items: Ints, others: Ints) -> Floats:
        """Meetings by chance: as if independent or, for items that turn up in large groups, more."""
        independent = self.counts[items] * self.counts[others] / self._filled
        meetings: Floats = np.maximum(independent, self._met[items] * self._met[others] / self._meetings)
        return meetings

    def meetings(self, block: Ints) -> Pairs:
        """[block, items] how many groups each has in common with each other item."""
        return reweighted(self.groups[block] @ self.members, lambda rows, others, met: met * (others != block[rows]))

    def beyond_chance(self, k: int, fewest: int = 1) -> Pairs:
        """Each item's k closest, by a cosine that counts only the meetings that chance doesn't explain."""
        lengths: Floats = np.sqrt(self.counts + DOUBT)

        def rows_of(block: Ints) -> Pairs:
            def cosine(rows: Ints, others: Ints, met: Floats) -> Floats:
                excess: Floats = (met - self.expected(block[rows], others)) * (met >= fewest)
                return excess / (lengths[block[rows]] * lengths[others])

            return strongest(reweighted(self.meetings(block), cosine), k)

        return by_blocks(len(lengths), rows_of)

    def inseparable(self) -> Pairs:
        """The items that are in at least half of an item's groups."""

        def rows_of(block: Ints) -> Pairs:
            enough = (self.counts[block] + DOUBT) / 2
            return strongest(reweighted(self.meetings(block), lambda rows, _, met: met * (met >= enough[rows])), 20)

        return by_blocks(len(self.counts), rows_of)
