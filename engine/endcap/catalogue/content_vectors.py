"""How alike items are by their attributes alone, which is all that is known of a new one."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from endcap.arrays import Floats, mapped
from endcap.catalogue.columns import as_texts
from endcap.events.changes import Value
from endcap.retrieval.index import ItemIndex
from endcap.vocabulary import Vocabulary

UNTELLING = {"item_id", "available", "image"}
PROSE = 60  # a longer text is taken word by word
WORD = re.compile(r"\w+")


def _tokens(name: str, value: Value) -> Iterable[str]:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return [f"{name}~{round(2 * math.asinh(value))}"]  # steps of about 65%
    parts: list[str] = []
    for text in map(str.casefold, as_texts(value)):
        parts += WORD.findall(text)[:200] if name == "title" or len(text) > PROSE else [text]
    return dict.fromkeys(f"{name}={part}" for part in parts)


def tokens_of(columns: Mapping[str, Sequence[Value]], size: int) -> tuple[list[str], sparse.csr_array]:
    """The attributes' tokens, and [items, tokens] who has each. A value is read once, however many items have it."""
    numbers: dict[str, int] = {}
    parts = []
    for name in sorted(columns.keys() - UNTELLING):
        keys = [tuple(value) if isinstance(value, list) else value for value in columns[name]]
        rows, found, ends = {}, [], [0]
        for row, (key, value) in enumerate(dict(zip(keys, columns[name], strict=True)).items()):
            found += [numbers.setdefault(token, len(numbers)) for token in _tokens(name, value)]
            ends.append(len(found))
            rows[key] = row
        by_value = sparse.csr_array((np.ones(len(found), np.float32), found, ends), (len(rows), len(numbers)))
        parts.append(by_value[[rows[key] for key in keys]])
    shape = size, len(numbers)
    holders: sparse.csr_array = sparse.csr_array(shape, dtype=np.float32)  # type: ignore[assignment]
    for part in parts:
        holders = holders + sparse.csr_array((part.data, part.indices, part.indptr), shape)
    return list(numbers), holders


def _embedded(holders: sparse.csr_array, tokens: Sequence[str], rarity: Floats, width: int) -> Floats:
    """Unit TF-IDF vectors under a random projection. A token's direction comes from its hash, so none is stored."""
    bits = b"".join(hashlib.shake_128(token.encode()).digest(width // 8) for token in tokens)
    signs = np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(-1, width) * np.float32(2) - 1
    vectors: Floats = holders @ (signs * rarity[:, None])
    vectors /= np.sqrt(np.vecdot(vectors, vectors)).clip(1e-9)[:, None]
    return vectors


class ContentVectors:
    def __init__(self, folder: Path) -> None:
        self.index = ItemIndex(folder)
        self._tokens, self._rarity = Vocabulary(folder / "tokens"), mapped(folder / "rarity.npy")

    def embed(self, items: Sequence[Mapping[str, Value]]) -> Floats:
        columns = {name: [item.get(name) for item in items] for name in {name for item in items for name in item}}
        tokens, holders = tokens_of(columns, len(items))
        rows = np.array(list(map(self._tokens.find, tokens)), np.int64)
        return _embedded(holders, tokens, self._rarity[rows] * (rows >= 0), self.index.vectors.shape[1])

    @staticmethod
    def write(folder: Path, columns: Mapping[str, Sequence[Value]], size: int) -> None:
        """Write nothing if no attribute tells the items apart."""
        tokens, holders = tokens_of(columns, size)
        counts = np.bincount(holders.indices, minlength=len(tokens))
        # In a large catalogue the tokens of one item alone are most of the table, and link nothing.
        least = 1 if len(tokens) < 100_000 else 2
        if kept := sorted(np.flatnonzero((counts >= least) & (counts < size)).tolist(), key=tokens.__getitem__):
            tokens, rarity = [tokens[number] for number in kept], np.log(size / counts[kept]).astype(np.float32)
            ItemIndex.write(folder, _embedded(holders[:, kept], tokens, rarity, 256 if size < 200_000 else 128))
            Vocabulary.write(folder / "tokens", tokens)
            np.save(folder / "rarity.npy", rarity)
