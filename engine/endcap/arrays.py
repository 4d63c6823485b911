"""Array types, the memory-mapped files that hold them, and arithmetic on indices."""

import hashlib
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]

MAX_HASH_BITS = 28
REUSED_BYTES = 31 * 2**20  # just under the most that glibc adapts to


def mapped(path: Path) -> NDArray[Any]:
    """Open a `.npy` file read-only, in pages that every worker shares."""
    # A plain view, because each slice of an `np.memmap` costs a microsecond more.
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def reuse_freed_memory() -> None:
    """Have glibc keep the memory of a batch's arrays for the next one. Page faults took a quarter of `auto`'s time.

    It keeps up to twice the largest block that was ever freed; see `M_MMAP_THRESHOLD` in mallopt(3).
    """
    np.empty(REUSED_BYTES, np.uint8)


def offsets_of(lengths: Ints | list[int]) -> Ints:
    """Where each run starts, and the last one ends, when runs of these lengths are laid end to end."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Every index from each start up to its end. Returns the number of the span that each is in, and the indices."""
    lengths = ends - starts
    span_numbers = np.arange(len(lengths)).repeat(lengths)
    shifts = ends - lengths.cumsum()
    return span_numbers, np.arange(len(span_numbers)) + shifts[span_numbers]


def row_slices(rows: Ints, count: int) -> list[tuple[int, slice]]:
    """Each of `count` rows that is in the ascending `rows`, with its places there."""
    bounds = rows.searchsorted(np.arange(count + 1)).tolist()
    return [(row, slice(start, end)) for row, (start, end) in enumerate(pairwise(bounds)) if start < end]


def sum_rows(values: Floats, weights: Floats, rows: Ints, count: int) -> Floats:
    """Add up `values` [n, width] times `weights` [n] by their ascending `rows` [n], giving [count, width]."""
    sums = np.zeros((count, values.shape[1]), np.float32)
    weights = weights.astype(np.float32, copy=False)
    for row, own in row_slices(rows, count):  # `reduceat` takes ten times as long over wide vectors
        np.dot(weights[own], values[own], sums[row])
    return sums


def pair_key(first: Ints, second: Ints) -> Ints:
    """One int64 for each pair of indices, broadcast together. The keys sort as the pairs do.

    A `second` of -1, the padding of lists, gives the key -1, which equals no real pair's.
    """
    keys: Ints = first.astype(np.int64, copy=False) << 32 | second
    return keys


def split_pair(keys: Ints) -> tuple[Ints, Ints]:
    """The pairs that `pair_key` made these keys of."""
    return keys >> 32, keys & 0xFFFFFFFF


def find_keys(keys: Ints, wanted: Ints) -> Ints:
    """The indices of the `pair_key`s that are among the wanted ones.

    A hash table rules out most keys first, in a tenth of the time that a search takes.
    """
    mask = (1 << min((16 * len(wanted)).bit_length(), MAX_HASH_BITS)) - 1

    def slots(pairs: Ints) -> Ints:
        return ((pairs >> 32) * 0x3779B1 + pairs) & mask

    table = np.zeros(mask + 1, bool)
    table[slots(wanted)] = True
    suspects = table.take(slots(keys)).nonzero()[0]
    if not len(suspects):
        return suspects
    ordered = np.sort(wanted)
    keys = keys[suspects]
    found: Ints = suspects[ordered.take(ordered.searchsorted(keys), mode="clip") == keys]
    return found


def unit_vectors(vectors: Floats) -> Floats:
    """Scaled to length 1 along the last axis. A zero vector stays zero."""
    scaled: Floats = vectors / np.sqrt(np.vecdot(vectors, vectors)).clip(1e-9)[..., None]
    return scaled


def hashed_directions(tokens: Sequence[str], width: int) -> Floats:
    """[tokens, width] of 1 and -1, as if at random. They come from the tokens' hashes, so none need be stored."""
    size = math.ceil(width / 8)
    hashes = b"".join(hashlib.shake_128(token.encode()).digest(size) for token in tokens)
    bits = np.unpackbits(np.frombuffer(hashes, np.uint8).reshape(-1, size), axis=1, count=width)
    directions: Floats = bits * np.float32(2) - 1
    return directions
