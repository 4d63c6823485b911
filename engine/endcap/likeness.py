"""How alike items are by their attributes alone, which is all that is known of a new one."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from endcap.arrays import Floats, mapped, offsets_of
from endcap.changes import Value
from endcap.columns import as_texts
from endcap.index import ItemIndex
from endcap.vocabulary import Vocabulary

UNTELLING = {"item_id", "available", "image"}
PROSE = 60  # a longer text is taken word by word


def tokens_of(attributes: Mapping[str, Value]) -> list[str]:
    tokens = []
    for name, value in attributes.items():
        if name in UNTELLING or value is None:
            continue
        if isinstance(value, int | float) and not isinstance(value, bool):
            tokens.append(f"{name}~{round(2 * math.asinh(value))}")  # steps of about 65%
            continue
        for text in map(str.casefold, as_texts(value)):
            parts = re.findall(r"\w+", text)[:200] if name == "title" or len(text) > PROSE else [text]
            tokens += [f"{name}={part}" for part in parts]
    return list(dict.fromkeys(tokens))


def _embedded(items: Sequence[list[str]], rarity: Mapping[str, float], width: int) -> Floats:
    """Unit TF-IDF vectors under a random projection. A token's direction comes from its hash, so none is stored."""
    columns = {token: column for column, token in enumerate(rarity)}
    known = [[columns[token] for token in tokens if token in columns] for tokens in items]
    used = np.array([column for row in known for column in row], np.int64)
    weights = np.array(list(rarity.values()), np.float32)[used]
    counts = sparse.csr_array((weights, used, offsets_of(list(map(len, known)))), (len(items), len(columns)))
    bits = b"".join(hashlib.shake_128(token.encode()).digest(width // 8) for token in columns)
    signs = np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(-1, width) * np.float32(2) - 1
    vectors: Floats = counts @ signs
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return vectors


class Likeness:
    def __init__(self, folder: Path) -> None:
        self.index = ItemIndex(folder)
        self._tokens, self._rarity = Vocabulary(folder / "tokens"), mapped(folder / "rarity.npy")

    def embed(self, items: Iterable[Mapping[str, Value]]) -> Floats:
        lists = list(map(tokens_of, items))
        rows = {token: self._tokens.find(token) for tokens in lists for token in tokens}
        rarity = {token: self._rarity.item(row) for token, row in rows.items() if row >= 0}
        return _embedded(lists, rarity, self.index.vectors.shape[1])

    @staticmethod
    def write(folder: Path, items: Iterable[Mapping[str, Value]]) -> bool:
        """Return False, and write nothing, if no attribute tells the items apart."""
        lists = list(map(tokens_of, items))
        counts = Counter(token for tokens in lists for token in tokens)
        # In a large catalogue the tokens of one item alone are most of the table, and link nothing.
        least = 1 if len(counts) < 100_000 else 2
        rarity = {token: math.log(len(lists) / n) for token, n in sorted(counts.items()) if least <= n < len(lists)}
        if rarity:
            ItemIndex.write(folder, _embedded(lists, rarity, 256 if len(lists) < 200_000 else 128))
            Vocabulary.write(folder / "tokens", list(rarity))
            np.save(folder / "rarity.npy", np.array(list(rarity.values()), np.float32))
        return bool(rarity)
