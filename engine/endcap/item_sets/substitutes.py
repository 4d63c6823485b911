"""What would replace an item of a cart, and so must not be offered with it."""

from pathlib import Path

import numpy as np

from endcap.arrays import Ints, mapped, spans
from endcap.histories import Histories


class Substitutes:
    """An item's known substitutes and the others of its kind, less any that its own list of complements names."""

    def __init__(self, folder: Path) -> None:
        self._rows: Ints = mapped(folder / "rows.npy")
        self._known: Ints = mapped(folder / "substitutes.npy")  # [lists, n], padded with -1
        self._kinds: Ints = mapped(folder / "kinds.npy")  # an item of no known kind has one to itself
        self._members, self._offsets = mapped(folder / "members.npy"), mapped(folder / "offsets.npy")
        self._complements = mapped(folder / "items.npy")

    def of(self, carts: Histories) -> tuple[Ints, Ints]:
        """Pairs of a query and an item."""
        catalogue, (rows, items, _) = carts.catalogue, carts.positive
        kinds, lists = self._kinds[items], self._rows[items]
        _, first = np.unique(rows << 32 | kinds, return_index=True)
        which, places = spans(self._offsets[kinds[first]], self._offsets[kinds[first] + 1])
        kin = rows[first][which] << 32 | self._members[places]
        complements = self._complements[lists]
        spared = (rows[:, None] << 32 | complements)[self._kinds[complements] == kinds[:, None]]
        pairs = np.append(rows[:, None] << 32 | self._known[lists], kin[~np.isin(kin, spared, kind="sort")])
        pairs = pairs[pairs >= 0]  # the padding's -1 has filled the whole pair
        if catalogue.size > catalogue.released:
            new, starts = np.arange(catalogue.released, catalogue.size), np.arange(len(carts))[:, None] << 32
            pairs = np.append(pairs, (starts | new)[np.isin(starts | catalogue.as_released(new), pairs)])
        return pairs >> 32, pairs & 0xFFFFFFFF
