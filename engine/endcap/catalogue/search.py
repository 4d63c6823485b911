"""Finds items by title or id, with no index to build: the release's texts are scanned where they are mapped."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from endcap.arrays import Bools, Ints
from endcap.catalogue.catalogue import Catalogue
from endcap.catalogue.columns import TextColumn
from endcap.catalogue.values import as_texts
from endcap.turns import in_turns
from endcap.vocabulary import Vocabulary

SEARCHED = ("item_id", "title")
MAX_CANDIDATES = 2000


async def search(catalogue: Catalogue, text: str, k: int) -> list[int]:
    """The item with this very id, then the listed ones whose title or id holds every word, in any case.

    Items that were added or renamed since the release come first, and then those with the most positives.
    """
    words = text.split()
    folded_words = [word.casefold() for word in words]
    searched = (catalogue.columns.get(name) for name in SEARCHED)
    columns = [column for column in searched if isinstance(column, TextColumn)]
    exact = catalogue.find(text)
    found = dict.fromkeys([exact] if exact >= 0 else [])

    def is_match(item: int) -> bool:
        texts = (" ".join(as_texts(column.get(item))).casefold() for column in columns)
        return catalogue.listed[item] and any(all(word in each for word in folded_words) for each in texts)

    async def collect(candidates: Iterable[int]) -> None:
        async for batch in in_turns(candidates):
            if len(found) >= k:
                return
            found.update(dict.fromkeys(filter(is_match, batch)))

    for column in reversed(columns):
        await collect(list(column.live.slots))
    if len(found) < k:
        await collect(await asyncio.to_thread(_saved_candidates, catalogue, columns, words))
    return list(found)[:k]


def _saved_candidates(catalogue: Catalogue, columns: Sequence[TextColumn], words: Sequence[str]) -> list[int]:
    """The items whose texts in the release may hold every word, those with the most positives first."""
    matching = np.zeros(catalogue.released, bool)
    for column in columns:
        if column.texts:
            codes = np.flatnonzero(_may_hold(words, column.texts))
            matching[column.saved_items_with(codes)] = True
    items = np.flatnonzero(matching & catalogue.listed[: catalogue.released])
    if len(items) > MAX_CANDIDATES:
        items = items[np.argpartition(-catalogue.counts[items], MAX_CANDIDATES)[:MAX_CANDIDATES]]
    ordered: list[int] = items[np.lexsort((items, -catalogue.counts[items]))].tolist()
    return ordered


def _may_hold(words: Sequence[str], texts: Vocabulary) -> Bools:
    """Which texts may hold every word."""
    matching = np.ones(len(texts), bool)
    for word in words:
        holding = np.zeros_like(matching)
        holding[np.searchsorted(texts.starts, _positions(texts.letters, word), "right") - 1] = True
        matching &= holding
    return matching


def _positions(letters: Ints, word: str) -> Ints:
    """Where the word starts in UTF-8 bytes, each of which may be of either case.

    In NumPy, because a regular expression would hold the interpreter's lock, and so the event loop, throughout.
    """
    lower = _recase(word, str.lower)
    upper = _recase(word, str.upper)
    first_bytes = letters[: max(0, len(letters) - len(lower) + 1)]
    positions = np.flatnonzero((first_bytes == lower[0]) | (first_bytes == upper[0]))
    for step in range(1, len(lower)):
        next_bytes = letters[step:][positions]
        positions = positions[(next_bytes == lower[step]) | (next_bytes == upper[step])]
    return positions


def _recase(word: str, case: Callable[[str], str]) -> bytes:
    """The few letters whose other case has another length stay as they are."""
    pairs = ((letter.encode(), case(letter).encode()) for letter in word)
    return b"".join(new if len(new) == len(old) else old for old, new in pairs)
