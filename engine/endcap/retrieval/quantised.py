"""A large table of vectors in a quarter of the space: each row as 8-bit codes and a scale."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from endcap.arrays import Floats, Ints, mapped
from endcap.onnx_runtime import gathered_products, products

LARGE_TABLE_ROWS = 250_000
MAX_CODE = 127
BLOCK_ROWS = 2**14


class Blocks(Protocol):
    """A table that may work its rows out only when they are asked for, a run of them at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Floats: ...


class Rows(Blocks, Protocol):
    """One that can give any of its rows."""

    def __getitem__(self, rows: Ints | slice, /) -> Floats: ...


def quantise(rows: Floats, max_code: int = MAX_CODE) -> tuple[NDArray[np.int8], Floats]:
    """[rows, width] codes, and [rows] the scale of each."""
    scales = np.abs(rows).max(axis=1, initial=1e-12) / max_code
    return np.rint(rows / scales[:, None]).astype(np.int8), scales


def _blocks(rows: int) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, rows, BLOCK_ROWS)]


@dataclass(frozen=True)
class QuantisedVectors:
    """Its rows are read as an array's are."""

    codes: NDArray[np.int8]
    scales: Floats

    @classmethod
    def of(cls, table: Blocks) -> Self:
        codes = np.empty((len(table), table[:1].shape[1]), np.int8)
        scales = np.empty(len(table), np.float32)
        for block in _blocks(len(table)):
            codes[block], scales[block] = quantise(table[block])
        return cls(codes, scales)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Ints | slice) -> Floats:
        vectors: Floats = self.codes[rows].astype(np.float32)
        vectors *= self.scales[rows][..., None]
        return vectors

    def take(self, rows: Ints, axis: Literal[0]) -> Floats:
        return self[rows]


Vectors = Floats | QuantisedVectors


def compact(table: Blocks) -> Vectors:
    """Quantised, if it is large."""
    if isinstance(table, QuantisedVectors):
        return table
    return QuantisedVectors.of(table) if len(table) >= LARGE_TABLE_ROWS else table[:]


def all_products(queries: Floats, vectors: Vectors) -> Floats:
    """[queries, rows]."""
    if isinstance(vectors, QuantisedVectors):
        return np.hstack([products(queries, vectors[block]) for block in _blocks(len(vectors))])
    return products(queries, vectors)


def item_products(queries: Floats, vectors: Vectors, items: Ints) -> Floats:
    """[queries, n] for `items`, which are [n] or [queries, n]."""
    if not isinstance(vectors, QuantisedVectors):
        return gathered_products(queries, items, lambda block: vectors.take(block, axis=0))
    # Scaling the products in place of the rows saves a third of the time.
    scores = gathered_products(queries, items, lambda block: vectors.codes.take(block, axis=0).astype(np.float32))
    scores *= vectors.scales.take(items)
    return scores


def save_vectors(path: Path, table: Blocks) -> None:
    vectors = compact(table)
    if isinstance(vectors, QuantisedVectors):
        np.save(path, vectors.codes)
        np.save(_scales_path(path), vectors.scales)
    else:
        np.save(path, vectors)


def load_vectors(path: Path) -> Vectors:
    table = mapped(path)
    return QuantisedVectors(table, mapped(_scales_path(path))) if table.dtype == np.int8 else table


def _scales_path(path: Path) -> Path:
    return path.with_stem(f"{path.stem}-scales")
