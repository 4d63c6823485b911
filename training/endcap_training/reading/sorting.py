"""Sorting by many columns at once."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from endcap.arrays import Floats, Ints

TIE_BLOCK_ROWS = 2**20  # most rows of a huge log tie, and sorting them all again at once would double the memory


def sort_order(*columns: NDArray[Any]) -> Ints:
    """What `np.lexsort(columns[::-1])` gives, several times sooner. Floats must not be NaN.

    NumPy sorts plain integers far faster than it sorts indices. So the columns' leading bits are packed into one
    integer with the row's index beneath them, and only the rows that then tie are sorted again, by the other bits.
    """
    size = len(columns[0])
    index_bits = size.bit_length()
    keys = np.arange(size, dtype=np.uint64)
    free_bits = 64 - index_bits
    # One buffer serves every step: touching fresh memory took longer than the arithmetic.
    values = np.empty(size, np.uint64)
    unsorted = [column for column in columns if not is_constant(column)]
    while unsorted and free_bits:
        _write_unsigned(unsorted.pop(0), values)
        width = int(values.max()).bit_length()
        if width > free_bits:
            mask = (1 << width - free_bits) - 1
            unsorted.insert(0, values.astype(np.min_scalar_type(mask)) & mask)
            values >>= width - free_bits
            width = free_bits
        free_bits -= width
        values <<= free_bits + index_bits
        keys |= values
    keys.sort()
    order = np.bitwise_and(keys, (1 << index_bits) - 1, out=values).view(np.int64)
    if unsorted:
        keys >>= index_bits
        starts = np.unique(keys.searchsorted(keys[::TIE_BLOCK_ROWS]))[1:]
        for own_keys, own_order in zip(np.split(keys, starts), np.split(order, starts), strict=True):
            _break_ties(own_keys, own_order, unsorted)
    return order


def _break_ties(keys: Ints, order: Ints, columns: Sequence[NDArray[Any]]) -> None:
    """Where the sorted `keys` are equal, sort that part of `order` by the columns."""
    follows = np.concatenate([[False], keys[1:] == keys[:-1]])
    tied = np.flatnonzero(follows | np.roll(follows, -1))
    rows = order[tied]
    order[tied] = rows[sort_order(np.cumsum(~follows[tied]), *(column[rows] for column in columns))]


def is_constant(column: NDArray[Any]) -> bool:
    return not len(column) or bool(column[0] == column[-1] and (column == column[0]).all())


def in_order(columns: Sequence[NDArray[Any]], order: Ints) -> list[NDArray[Any]]:
    """Each column rearranged. That waits on memory, so threads help; and most logs leave several columns constant."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda column: column if is_constant(column) else column.take(order), columns))


def _write_unsigned(column: Ints | Floats, out: NDArray[np.uint64]) -> None:
    """Fill `out` with numbers that sort as the column does, in few bits."""
    values = out if column.dtype == np.uint64 else out.view(np.int64)
    with np.errstate(invalid="ignore"):
        values[:] = column
    if column.dtype.kind == "f" and not np.array_equal(values, column):
        # A float's bits sort as it does, once the negative ones are mirrored. Adding 0 turns -0 into 0.
        np.add(column, 0.0, out=out.view(np.float64))
        values[column < 0] ^= 2**63 - 1
    values -= values.min()
