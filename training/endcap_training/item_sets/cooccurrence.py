"""How often items occur together in groups, such as orders or users' histories, beside how often chance has it."""

from typing import Self

import numpy as np

from endcap.arrays import Floats, Ints
from endcap_training.item_sets.pairs import Pairs, build_in_blocks, keep_top, matrix, reweight

MAX_GROUP_ITEMS = 200  # of a longer order or history a sample counts, since its pairs grow as the square
SHRINKAGE = 3  # added to each item's count, so that one coincidence makes no pair
MAX_FREQUENT_PAIRS = 20  # for each item


class Cooccurrence:
    def __init__(self, group_items: Pairs) -> None:
        self.group_items: Pairs = group_items.sign()  # [groups, items]
        self.item_groups: Pairs = self.group_items.T.tocsr()
        self.counts: Floats = self.item_groups.sum(axis=1)  # [items] the groups that each is in
        others_in_group = self.group_items.sum(axis=1, dtype=np.float64) - 1
        self._item_pairs: Floats = self.item_groups @ others_in_group
        self._all_pairs = float(self._item_pairs.sum()) or 1
        self._groups = int(np.count_nonzero(np.diff(self.group_items.indptr))) or 1

    @classmethod
    def count(cls, groups: Ints, items: Ints, size: int, random: np.random.Generator) -> Self:
        """From a group and an item for each occurrence, in a catalogue of this size."""
        group_items = matrix(groups, items, 1, (int(groups.max(initial=0)) + 1, size))
        if np.diff(group_items.indptr).max() > MAX_GROUP_ITEMS:
            group_items.data[:] = 1 + random.random(group_items.nnz)
            group_items = keep_top(group_items, MAX_GROUP_ITEMS)
        return cls(group_items)

    def expected(self, items: Ints, others: Ints) -> Floats:
        """Each pair's count by chance: as if independent or, for items that turn up in large groups, more."""
        independent = self.counts[items] * self.counts[others] / self._groups
        by_group_size = self._item_pairs[items] * self._item_pairs[others] / self._all_pairs
        expected: Floats = np.maximum(independent, by_group_size)
        return expected

    def pair_counts(self, block: Ints) -> Pairs:
        """[block, items] how many groups each has in common with each other item."""
        counts = self.item_groups[block] @ self.group_items
        return reweight(counts, lambda rows, others, values: values * (others != block[rows]))

    def excess_cosine(self, k: int, min_count: int = 1) -> Pairs:
        """Each item's k closest, by a cosine that counts only the co-occurrences that chance doesn't explain."""
        norms: Floats = np.sqrt(self.counts + SHRINKAGE)

        def build_rows(block: Ints) -> Pairs:
            def cosine(rows: Ints, others: Ints, counts: Floats) -> Floats:
                excess: Floats = (counts - self.expected(block[rows], others)) * (counts >= min_count)
                return excess / (norms[block[rows]] * norms[others])

            return keep_top(reweight(self.pair_counts(block), cosine), k)

        return build_in_blocks(len(norms), build_rows)

    def frequent_pairs(self) -> Pairs:
        """The items that are in at least half of an item's groups."""

        def build_rows(block: Ints) -> Pairs:
            half = (self.counts[block] + SHRINKAGE) / 2
            frequent = reweight(self.pair_counts(block), lambda rows, _, counts: counts * (counts >= half[rows]))
            return keep_top(frequent, MAX_FREQUENT_PAIRS)

        return build_in_blocks(len(self.counts), build_rows)
