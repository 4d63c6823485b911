"""Sparse [items, items] matrices that keep a few entries a row, so that they grow in step with the catalogue."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from endcap.arrays import Floats, Ints, offsets_of, pair_key

Pairs = sparse.csr_array

BLOCK_ROWS = 512


def matrix(rows: Ints, columns: Ints, values: Floats | float, shape: tuple[int, int]) -> Pairs:
    """Repeated entries add up."""
    data = np.broadcast_to(np.asarray(values, np.float32), rows.shape)
    return Pairs((data, (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))), shape)


def empty(size: int) -> Pairs:
    return matrix(np.arange(0), np.arange(0), 0, (size, size))


def identity(size: int) -> Pairs:
    return matrix(np.arange(size), np.arange(size), 1, (size, size))


def entries(pairs: Pairs) -> tuple[Ints, Ints, Floats]:
    """The row, the column and the value of each."""
    return np.repeat(np.arange(pairs.shape[0]), np.diff(pairs.indptr)), pairs.indices, pairs.data


def reweight(pairs: Pairs, weigh: Callable[[Ints, Ints, Floats], Floats]) -> Pairs:
    """New values from each entry's row, column and value. Those that aren't positive are dropped."""
    rows, columns, values = entries(pairs)
    values = weigh(rows, columns, values)
    kept = np.flatnonzero(values > 0)
    # The entries stay in their order, which saves sorting them: that was a third of a training.
    offsets = kept.searchsorted(pairs.indptr).astype(columns.dtype)
    return Pairs((values[kept].astype(np.float32, copy=False), columns[kept], offsets), pairs.shape)


def values_at(pairs: Pairs, rows: Ints, columns: Ints) -> Floats:
    pairs.sum_duplicates()  # sorts the rows, so that they are bisected
    return np.asarray(pairs[rows, columns]) if len(rows) else np.zeros(0, np.float32)


def without(pairs: Pairs, others: Pairs) -> Pairs:
    return reweight(pairs, lambda rows, columns, values: values * (values_at(others, rows, columns) == 0))


def hide_items(pairs: Pairs, items: Ints) -> Pairs:
    """Without these items' rows and columns."""
    return reweight(pairs, lambda rows, columns, values: values * ~(np.isin(rows, items) | np.isin(columns, items)))


def sample_pivots(pairs: Pairs, random: np.random.Generator) -> Ints:
    """The rows that have entries, shuffled."""
    return random.permutation(np.flatnonzero(np.diff(pairs.indptr)))


def pair_products(vectors: Floats, pivots: Ints, items: Ints) -> Floats:
    """The inner product of each pair, in blocks that stay in the cache."""
    products = np.zeros(len(pivots), np.float32)
    for start in range(0, len(pivots), 1024):
        block = slice(start, start + 1024)
        products[block] = np.vecdot(vectors.take(pivots[block], axis=0), vectors.take(items[block], axis=0))
    return products


def ranks_within(groups: Ints, values: Floats) -> Ints:
    """Each positive value's rank within its group, from 0 for the highest."""
    # Positive floats sort as their bits do, and one integer key sorts five times faster than `lexsort`.
    descending = 2**31 - values.astype(np.float32).view(np.int32).astype(np.int64)
    order = np.argsort(pair_key(groups, descending))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - offsets_of(np.bincount(groups))[groups[order]]
    return ranks


def ranks_within_class(pairs: Pairs, classes: Ints) -> Ints:
    """Each entry's rank among those of its row whose columns have the same class."""
    rows, columns, values = entries(pairs)
    groups = np.unique_inverse(pair_key(rows, classes[columns])).inverse_indices
    return ranks_within(groups, values)


def keep_top(pairs: Pairs, k: int) -> Pairs:
    """The k highest entries of each row."""
    lengths = np.diff(pairs.indptr)
    is_kept = np.repeat(lengths <= k, lengths)
    long_rows = np.flatnonzero(lengths > k)
    is_kept[~is_kept] = ranks_within(np.repeat(long_rows, lengths[long_rows]), pairs.data[~is_kept]) < k
    return reweight(pairs, lambda rows, _, values: values * is_kept)


def top_items_by_type(product_types: Ints, counts: Floats, k: int) -> Pairs:
    """[product types, items] each type's k items with the highest counts."""
    items = np.arange(len(product_types))
    return keep_top(matrix(product_types, items, counts, (product_types.max() + 1, len(items))), k)


def normalise_rows(pairs: Pairs) -> Pairs:
    """Each row, scaled to sum to 1."""
    return reweight(pairs, lambda rows, _, values: values / np.bincount(rows, values)[rows])


def to_lists(pairs: Pairs, k: int) -> tuple[Ints, Floats]:
    """[rows, up to k] each row's best columns and their values, padded with -1 and 0."""
    rows, columns, values = entries(keep_top(pairs, k))
    ranks = ranks_within(rows, values)
    items = np.full((pairs.shape[0], ranks.max(initial=0) + 1), -1, np.int32)
    items[rows, ranks] = columns
    scores = np.zeros(items.shape, np.float32)
    scores[rows, ranks] = values
    return items, scores


def blocks(items: Ints) -> Iterator[Ints]:
    return (items[start : start + BLOCK_ROWS] for start in range(0, len(items), BLOCK_ROWS))


def build_in_blocks(size: int, build_rows: Callable[[Ints], Pairs], order: Ints | None = None) -> Pairs:
    """Build a matrix a few rows at a time, to bound the memory. The rows are taken in `order`, if it is given."""
    parts = [build_rows(block) for block in blocks(np.arange(size) if order is None else order)]
    rows = Pairs(sparse.vstack(parts, "csr"))
    return rows if order is None else rows[np.argsort(order)]
