"""Hashed TF-IDF vectors of the items' attributes, which are all that is known of a new item."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse

from endcap.arrays import Floats, hashed_directions, mapped
from endcap.catalogue.values import as_texts
from endcap.events.changes import ENCODED, VECTOR, Value
from endcap.retrieval.index import ItemIndex
from endcap.text.encoder import TextEncoder
from endcap.vocabulary import Vocabulary

# These are stored names, which format 1 set.
FOLDER = "likeness"
IDF_FILE = "rarity.npy"

IGNORED_ATTRIBUTES = {"item_id", "available", "image", VECTOR, ENCODED}
TITLE_TOKEN = "title="
PROSE = 60  # characters; a longer text is taken word by word
MAX_WORDS_PER_TEXT = 200
WORD = re.compile(r"\w+")
# In a large catalogue the tokens of one item alone are most of the table, and link nothing.
MAX_TOKENS_WITH_SINGLETONS = 100_000
MAX_ITEMS_AT_FULL_WIDTH = 200_000
WIDTH = 256


def _tokens(name: str, value: Value) -> Iterable[str]:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return [f"{name}~{round(2 * math.asinh(value))}"]  # steps of about 65%
    parts: list[str] = []
    for text in map(str.casefold, as_texts(value)):
        if name == "title" or len(text) > PROSE:
            parts += WORD.findall(text)[:MAX_WORDS_PER_TEXT]
        else:
            parts.append(text)
    return dict.fromkeys(f"{name}={part}" for part in parts)


def _column_tokens(name: str, values: Sequence[Value], token_numbers: dict[str, int]) -> sparse.csr_array:
    """[items, tokens so far]. Adds new tokens to `token_numbers`. A value is read once, however many items have it."""
    keys = [tuple(value) if isinstance(value, list) else value for value in values]
    distinct = dict(zip(keys, values, strict=True))
    indices: list[int] = []
    offsets = [0]
    for value in distinct.values():
        indices += [token_numbers.setdefault(token, len(token_numbers)) for token in _tokens(name, value)]
        offsets.append(len(indices))
    ones = np.ones(len(indices), np.float32)
    value_tokens = sparse.csr_array((ones, indices, offsets), (len(distinct), len(token_numbers)))
    rows = {key: row for row, key in enumerate(distinct)}
    return value_tokens[[rows[key] for key in keys]]


def tokens_of(columns: Mapping[str, Sequence[Value]], size: int) -> tuple[list[str], sparse.csr_array]:
    """The attributes' tokens, and [items, tokens] which item has each."""
    token_numbers: dict[str, int] = {}
    names = sorted(columns.keys() - IGNORED_ATTRIBUTES)
    parts = [_column_tokens(name, columns[name], token_numbers) for name in names]
    shape = (size, len(token_numbers))
    item_tokens: sparse.csr_array = sparse.csr_array(shape, dtype=np.float32)  # type: ignore[assignment]
    for part in parts:
        item_tokens = item_tokens + sparse.csr_array((part.data, part.indices, part.indptr), shape)
    return list(token_numbers), item_tokens


def _project(item_tokens: sparse.csr_array, tokens: Sequence[str], idf: Floats, width: int) -> Floats:
    """Unit TF-IDF vectors under a random projection."""
    vectors: Floats = item_tokens @ (hashed_directions(tokens, width) * idf[:, None])
    vectors /= np.sqrt(np.vecdot(vectors, vectors)).clip(1e-9)[:, None]
    return vectors.astype(np.float32, copy=False)


class ContentVectors:
    def __init__(self, folder: Path) -> None:
        self.index = ItemIndex.load(folder)
        self._tokens = Vocabulary(folder / "tokens")
        self._idf = mapped(folder / IDF_FILE)

    @classmethod
    def load(cls, release_folder: Path) -> Self | None:
        return cls(release_folder / FOLDER) if (release_folder / FOLDER).exists() else None

    def embed(self, items: Sequence[Mapping[str, Value]]) -> Floats:
        """[items, width] for items that the release doesn't have. Tokens that it doesn't have count for nothing."""
        names = {name for item in items for name in item}
        columns = {name: [item.get(name) for item in items] for name in names}
        tokens, item_tokens = tokens_of(columns, len(items))
        rows = np.array(list(map(self._tokens.find, tokens)), np.int64)
        idf = self._idf[rows] * (rows >= 0)
        return _project(item_tokens, tokens, idf, self.index.vectors.shape[1])

    @staticmethod
    def write(
        release_folder: Path, columns: Mapping[str, Sequence[Value]], size: int, encoder: TextEncoder | None
    ) -> None:
        """Write nothing if no attribute tells the items apart. The encoder tells which words of titles say little."""
        tokens, item_tokens = tokens_of(columns, size)
        counts = np.bincount(item_tokens.indices, minlength=len(tokens))
        min_count = 1 if len(tokens) < MAX_TOKENS_WITH_SINGLETONS else 2
        useful = np.flatnonzero((counts >= min_count) & (counts < size))
        kept = sorted(useful.tolist(), key=tokens.__getitem__)
        if not kept:
            return
        tokens = [tokens[number] for number in kept]
        idf = np.log(size / counts[kept]).astype(np.float32)
        title_words = [row for row, token in enumerate(tokens) if token.startswith(TITLE_TOKEN)]
        if encoder and title_words:
            idf[title_words] *= encoder.word_weights([tokens[row].removeprefix(TITLE_TOKEN) for row in title_words])
        width = WIDTH if size < MAX_ITEMS_AT_FULL_WIDTH else WIDTH // 2
        folder = release_folder / FOLDER
        ItemIndex.build(_project(item_tokens[:, kept], tokens, idf, width)).save(folder)
        Vocabulary.write(folder / "tokens", tokens)
        np.save(folder / IDF_FILE, idf)
