"""Which items are variants of one product."""

import numpy as np

from endcap.arrays import Ints
from endcap.catalogue.columns import SEVERAL, Column

GROUP = "group_id"


class Products:
    """`numbers[item]` is the same for the items of one `group_id`, and an item's own if it has none."""

    def __init__(self, groups: Column, size: int) -> None:
        self._groups = groups
        codes, self._find_code = groups.saved_codes()
        # Even numbers are items' own, and odd ones are groups'. Then both can grow.
        self.numbers: Ints = 2 * np.arange(size)
        grouped = np.flatnonzero(codes >= 0)
        self.numbers[grouped] = 2 * codes[grouped] + 1
        self._first_new_code = int(codes.max(initial=-1)) + 1
        self._new_codes: dict[str, int] = {}
        for item in np.flatnonzero(codes == SEVERAL).tolist():
            self.update(item)

    def grow(self, size: int) -> None:
        self.numbers = np.append(self.numbers, 2 * np.arange(len(self.numbers), size))

    def update(self, item: int) -> None:
        """Call it when the item's `group_id` has changed."""
        group = self._groups.get(item)
        if group is None:
            self.numbers[item] = 2 * item
            return
        code = self._find_code(group)
        if not 0 <= code < self._first_new_code:
            code = self._new_codes.setdefault(str(group), self._first_new_code + len(self._new_codes))
        self.numbers[item] = 2 * code + 1
