"""The table between callers' ids and our row numbers."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from endcap.arrays import mapped, offsets_of

CACHED = 1 << 16
LANDMARKS = 1 << 13


class Vocabulary:
    """Sorted strings in memory-mapped files: a dict of ten million ids would cost every worker 1.3 GB.

    `text(row)` is the string in a row, and `find(text)` its row, or -1.
    """

    def __init__(self, folder: Path) -> None:
        self.letters, self.starts = mapped(folder / "utf8.npy"), mapped(folder / "offsets.npy")
        letters, offsets = self.letters.data, self.starts.data
        self._rows = rows = range(len(offsets) - 1)
        stride = 1 + len(rows) // LANDMARKS

        # Closures, so that the caches hold no cycle and a replaced release is unmapped at once.
        def text(row: int) -> str:
            return str(letters[offsets[row] : offsets[row + 1]], "utf-8")

        # A step of the search costs a tenth as much among these as in the files.
        @cache
        def landmarks() -> list[str]:
            return list(map(text, rows[::stride]))

        def find(wanted: str) -> int:
            first = (bisect_right(landmarks(), wanted) - 1) * stride
            if first < 0:
                return -1
            row = bisect_left(rows, wanted, first, min(first + stride, len(rows)) - 1, key=text)
            return row if text(row) == wanted else -1

        self.text, self.find = lru_cache(CACHED)(text), lru_cache(CACHED)(find)

    def __len__(self) -> int:
        return len(self._rows)

    def all(self) -> list[str]:
        return list(map(self.text.__wrapped__, self._rows))

    def count_below(self, text: str) -> int:
        return bisect_left(self._rows, text, key=self.text)

    @staticmethod
    def write(folder: Path, ordered: Sequence[str]) -> None:
        encoded = [text.encode() for text in ordered]
        folder.mkdir(parents=True)
        np.save(folder / "utf8.npy", np.frombuffer(b"".join(encoded), np.uint8))
        np.save(folder / "offsets.npy", offsets_of([len(text) for text in encoded]))
