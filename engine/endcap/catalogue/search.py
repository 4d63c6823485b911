"""Finds items by title or id, with no index to build: the release's texts are scanned where they are mapped."""

import asyncio
from collections.abc import Iterable, Sequence

import numpy as np

from endcap.batches import in_batches
from endcap.catalogue.catalogue import Catalogue
from endcap.catalogue.columns import TextColumn
from endcap.catalogue.substrings import contain
from endcap.catalogue.values import as_texts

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
        async for batch in in_batches(candidates):
            if len(found) >= k:
                return
            found.update(dict.fromkeys(filter(is_match, batch)))

    for column in reversed(columns):
        await collect(list(column.live.slots))
    if len(found) < k:
        await collect(await asyncio.to_thread(_saved_candidates, catalogue, columns, words))
    return list(found)[:k]


def _saved_candidates(catalogue: Catalogue, columns: Sequence[TextColumn], words: Sequence[str]) -> list[int]:
    """The items whose texts in the release hold every word, those with the most positives first."""
    matching = np.zeros(catalogue.release_size, bool)
    for column in columns:
        if column.texts:
            has_all = np.ones(len(column.texts), bool)
            for word in words:
                has_all &= contain(column.texts, word)
            matching[column.saved_items_with(np.flatnonzero(has_all))] = True
    items = np.flatnonzero(matching & catalogue.listed[: catalogue.release_size])
    if len(items) > MAX_CANDIDATES:
        items = items[np.argpartition(-catalogue.counts[items], MAX_CANDIDATES)[:MAX_CANDIDATES]]
    ordered: list[int] = items[np.lexsort((items, -catalogue.counts[items]))].tolist()
    return ordered
