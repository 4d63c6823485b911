"""Sorting by many columns at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from endcap.arrays import Floats, Ints


def sort_order(*columns: Ints | Floats) -> Ints:
    """What `np.lexsort(columns[::-1])` gives, several times sooner. Floats must not be NaN.

    NumPy sorts plain integers far faster than it sorts indices. So the columns' leading bits are packed into one
    integer with the row's place beneath them, and only the rows that then tie are sorted again, by the other bits.
    """
    size = len(columns[0])
    place_bits = size.bit_length()
    keys, free = np.zeros(size, np.uint64), 64 - place_bits
    unsorted = [column for column in columns if not is_constant(column)]
    while unsorted and free:
        values = _unsigned(unsorted.pop(0))
        width = int(values.max()).bit_length()
        if width > free:
            unsorted.insert(0, values & np.uint64((1 << width - free) - 1))
            values >>= np.uint64(width - free)
            width = free
        free -= width
        values <<= np.uint64(free + place_bits)
        keys |= values
    keys |= np.arange(size, dtype=np.uint32)
    keys.sort()
    order = (keys & np.uint64((1 << place_bits) - 1)).view(np.int64)
    if unsorted:
        keys >>= np.uint64(place_bits)
        follows = np.concatenate([[False], keys[1:] == keys[:-1]])
        tied = np.flatnonzero(follows | np.roll(follows, -1))
        rows = order[tied]
        order[tied] = rows[sort_order(np.cumsum(~follows[tied]), *(column[rows] for column in unsorted))]
    return order


def is_constant(column: NDArray[Any]) -> bool:
    return not len(column) or bool(column[0] == column[-1] and (column == column[0]).all())


def in_order(column: NDArray[Any], order: Ints) -> NDArray[Any]:
    """Most logs leave several columns unused, and gathering those would take longer than the sort."""
    return column if is_constant(column) else column.take(order)


def _unsigned(column: Ints | Floats) -> NDArray[np.uint64]:
    """A copy that sorts as the column does, in few bits."""
    if column.dtype == np.uint64:
        return column.astype(np.uint64)
    with np.errstate(invalid="ignore"):
        values = column.astype(np.int64)
    if column.dtype.kind == "f" and not np.array_equal(values, column):
        # A float's bits sort as it does, once the negative ones are mirrored.
        values = (column.astype(np.float64) + 0.0).view(np.int64)
        values ^= (values >> 63) & np.int64(2**63 - 1)
    values -= values.min()
    return values.view(np.uint64)
