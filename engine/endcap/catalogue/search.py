"""Finds items by title or id, with no index to build: the release's texts are scanned where they are mapped."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from endcap.arrays import Bools, Ints
from endcap.catalogue.catalogue import Catalogue
from endcap.catalogue.columns import TextColumn, as_texts
from endcap.events.changes import Change, Value
from endcap.vocabulary import Vocabulary

SEARCHED = ("item_id", "title")
MAX_CHECKED = 2000


def search(catalogue: Catalogue, changes: Iterable[Change], text: str, k: int) -> list[int]:
    """The item with this very id, then those whose title or id holds every word, in any case.

    Items that were added or renamed since the release come first, and then the most liked. It may run in a thread.
    """
    words = text.split()

    def holds(value: Value) -> bool:
        folded = " ".join(as_texts(value)).casefold()
        return all(word.casefold() in folded for word in words)

    renamed = (catalogue.find(each.subject) for each in changes if each.field == "title" and holds(each.value))
    added = (item for item in range(catalogue.released, catalogue.size) if holds(catalogue.id_of(item)))
    columns = [catalogue.columns[name] for name in SEARCHED if name in catalogue.columns]
    scanned = np.zeros(catalogue.released, bool)
    for column in columns:
        if isinstance(column, TextColumn):
            scanned[column.released_with(partial(_may_hold, words))] = True
    # These only propose. What an item is called now decides, since a change may have come or been outranked.
    proposed = chain(islice(chain(renamed, added), MAX_CHECKED), _most_positive(scanned, catalogue.counts).tolist())
    found = (item for item in dict.fromkeys(proposed) if any(holds(column.get(item)) for column in columns))
    exact = [item] if (item := catalogue.find(text)) >= 0 else []
    return list(dict.fromkeys([*exact, *islice(found, k)]))[:k]


def _may_hold(words: Sequence[str], texts: Vocabulary) -> Bools:
    """Which texts may hold every word."""
    matching = np.ones(len(texts), bool)
    for word in words:
        holding = np.zeros_like(matching)
        holding[np.searchsorted(texts.starts, _places(texts.letters, word), "right") - 1] = True
        matching &= holding
    return matching


def _places(letters: Ints, word: str) -> Ints:
    """Where the word starts in UTF-8 bytes, each of which may be of either case.

    In NumPy, because a regular expression would hold the interpreter's lock, and so the event loop, throughout.
    """
    (small, capital), *rest = zip(_recased(word, str.lower), _recased(word, str.upper), strict=True)
    first = letters[: max(0, len(letters) - len(rest))]
    places = np.flatnonzero((first == small) | (first == capital))
    for step, (small, capital) in enumerate(rest, 1):
        found = letters[step:][places]
        places = places[(found == small) | (found == capital)]
    return places


def _recased(word: str, case: Callable[[str], str]) -> bytes:
    """The few letters whose other case has another length stay as they are."""
    pairs = ((letter.encode(), case(letter).encode()) for letter in word)
    return b"".join(new if len(new) == len(old) else old for old, new in pairs)


def _most_positive(matching: Bools, counts: Ints) -> Ints:
    items = np.flatnonzero(matching)
    if len(items) > MAX_CHECKED:
        items = items[np.argpartition(-counts[items], MAX_CHECKED)[:MAX_CHECKED]]
    return items[np.lexsort((items, -counts[items]))]
