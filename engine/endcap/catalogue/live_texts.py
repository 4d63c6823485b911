"""The texts of one attribute that have changed since the release."""

from array import array
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from endcap.arrays import Bools, Ints


class LiveTexts:
    """Each text of each changed item has a slot in flat arrays, so that NumPy can compare them all at once."""

    def __init__(self, size: int) -> None:
        self.slots: dict[int, tuple[int, ...]] = {}  # of each changed item
        self.texts: list[str] = []
        self._items = array("q")  # -1 in a free slot
        self._hashes = array("q")
        self._free_slots: list[int] = []
        self._is_changed = bytearray(size)

    def grow(self, size: int) -> None:
        self._is_changed.extend(bytes(size - len(self._is_changed)))

    def get(self, item: int) -> list[str]:
        return [self.texts[slot] for slot in self.slots[item]]

    def set(self, item: int, texts: Sequence[str]) -> None:
        self.discard(item)
        self.slots[item] = tuple(self._add(item, text) for text in texts)
        self._is_changed[item] = True

    def discard(self, item: int) -> None:
        for slot in self.slots.pop(item, ()):
            self._items[slot] = -1
            self._free_slots.append(slot)
        self._is_changed[item] = False

    def is_changed(self) -> Bools:
        return np.frombuffer(self._is_changed, bool)

    def items_with_any(self) -> Ints:
        return self._items_in(np.ones(len(self.texts), bool))

    def items_among(self, texts: Collection[str]) -> Ints:
        """Texts are told apart by their 64-bit hashes."""
        hashes = np.frombuffer(self._hashes, np.int64)
        return self._items_in(np.isin(hashes, [hash(text) for text in texts]))

    def items_compared(self, comparison: Callable[[Any, Any], Any], literal: str) -> Ints:
        return self._items_in(comparison(np.array(self.texts, object), np.array(literal, object)))

    def items_containing(self, part: str) -> Ints:
        part = part.lower()
        return self._items_in(np.array([part in text.lower() for text in self.texts], bool))

    def _items_in(self, slots: Bools) -> Ints:
        items = np.frombuffer(self._items, np.int64)
        return items[slots & (items >= 0)]

    def _add(self, item: int, text: str) -> int:
        if not self._free_slots:
            self._free_slots.append(len(self.texts))
            self.texts.append("")
            self._items.append(-1)
            self._hashes.append(0)
        slot = self._free_slots.pop()
        self.texts[slot] = text
        self._items[slot] = item
        self._hashes[slot] = hash(text)
        return slot
