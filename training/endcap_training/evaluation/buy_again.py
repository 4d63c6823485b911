"""The baseline that offers people what they had before. It is a source, so the engine's rules hold for it too."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from endcap.arrays import Floats, Ints
from endcap.history import Histories
from endcap.release import Release
from endcap.selection import Eligible, Top

BUY_AGAIN = "repeat"


def add_buy_again(release: Release) -> None:
    release.sources.setdefault(BUY_AGAIN, BuyAgain())


class BuyAgain:
    def ask(self, histories: Histories, shares: Mapping[str, float]) -> "OwnItems":
        return OwnItems(histories)


class OwnItems:
    """Each query's liked items, the most often liked first and, among equals, the latest."""

    def __init__(self, histories: Histories) -> None:
        rows, items, _ = histories.liked
        age = rows.searchsorted(rows, "right") - np.arange(len(rows))
        _, latest, counts = np.unique((rows << 32 | items)[::-1], return_index=True, return_counts=True)
        latest = len(rows) - 1 - latest
        scores = (counts + 1 / (1 + age[latest])).astype(np.float32)
        self._scores = sparse.csc_array(
            (scores, (rows[latest], items[latest])), (len(histories), histories.catalogue.size)
        )
        self._items = np.unique(items)

    def top(self, k: int, eligible: Eligible) -> Top:
        items = self._items[eligible.selection.mask[self._items]]
        return eligible.top_of_some(items, self.of(items), k)

    def of(self, items: Ints) -> Floats:
        scores = self._scores[:, items].toarray(order="C")
        return np.where(scores > 0, scores, -np.inf)
