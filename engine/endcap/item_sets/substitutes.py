"""What would replace an item of a cart, and so must not be offered with it."""

from pathlib import Path

import numpy as np

from endcap.arrays import Ints, mapped
from endcap.history import Histories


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
        catalogue, (rows, items, _) = carts.catalogue, carts.liked
        new = np.arange(catalogue.released, catalogue.size)
        found = []
        for row in range(len(carts)):
            cart = items[rows == row]
            kinds, lists = self._kinds[cart], self._rows[cart]
            hidden = [self._known[lists].ravel()]
            for kind in set(kinds.tolist()):
                members = self._members[self._offsets[kind] : self._offsets[kind + 1]]
                hidden.append(members[~np.isin(members, self._complements[lists[kinds == kind]])])
            released = np.concatenate(hidden)
            released = released[released >= 0]
            found.append(np.append(released, new[np.isin(catalogue.as_released(new), released)]))
        return np.repeat(np.arange(len(carts)), list(map(len, found))), np.concatenate(found)
