"""Sorting by many columns at once."""

from collections.abc import Iterator

import numpy as np

from endcap.arrays import Floats, Ints


def sort_order(*columns: Ints | Floats) -> Ints:
    """What `np.lexsort(columns[::-1])` gives, about ten times sooner. Floats must be finite.

    NumPy sorts plain integers far faster than it sorts indices. So each pass packs as many columns as fit, with the
    row's place beneath them, into one integer, starting from the least significant.
    """
    size = len(columns[0])
    place_bits = max(size - 1, 1).bit_length()
    order: Ints | None = None
    packed, bits = np.zeros(size, np.uint64), place_bits

    def sort_pass() -> Ints:
        keys = packed if order is None else packed[order]
        keys |= np.arange(size, dtype=np.uint32)
        keys.sort()
        keys &= np.uint64((1 << place_bits) - 1)
        places = keys.astype(np.uint32)
        return places if order is None else order[places]

    for column in reversed(columns):
        for digit, width in _digits(column):
            if bits + width > 64:
                order = sort_pass()
                packed, bits = np.zeros(size, np.uint64), place_bits
            digit <<= np.uint64(bits)
            packed |= digit
            bits += width
    return sort_pass()


def _digits(column: Ints | Floats) -> Iterator[tuple[Ints, int]]:
    """The column as unsigned pieces of at most 32 bits, lowest first, with their widths."""
    if not len(column) or (low := column.min()) == (high := column.max()):
        return
    if column.dtype.kind != "f":
        values = column.astype(np.uint64)
        values -= np.asarray(low).astype(np.uint64)
    elif max(-low, high) < 2**53 and np.array_equal(whole := column.astype(np.int64), column):
        whole -= int(low)
        values = whole.view(np.uint64)
    else:
        # A float's bits sort as it does once the negative ones are mirrored.
        raw = (column.astype(np.float64) + 0.0).view(np.int64)
        values = (raw ^ ((raw >> 63) | np.int64(-(2**63)))).view(np.uint64)
        values -= values.min()
    width = int(values.max()).bit_length()
    if width > 32:
        yield values & np.uint64(2**32 - 1), 32
        values >>= np.uint64(32)
        width -= 32
    yield values, width
