"""The rules that reorder a list. They work on ranks, so that they mean the same for every model."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from endcap.arrays import Floats, Ints
from endcap.catalogue.catalogue import Catalogue
from endcap.pipeline.request import Options, ScoredItem

POOL, DEEPEST_BOOST = 100, 2000
VARIED = 100  # diversity chooses this many places; later ones keep their order


def pool_size(options: Options, k: int) -> int:
    """How far down a source's list the rules can reach."""
    if not (options.boosts or options.diversity):
        return k
    reach = math.prod(max(factor, 1 / factor) for _, factor in options.boosts)
    return max(k, min(DEEPEST_BOOST, max(POOL, 2 * k, math.ceil((k + 1) * reach))))


def _items(picks: Sequence[ScoredItem]) -> Ints:
    return np.array([item for item, _, _ in picks], np.int64)


def boosted(picks: list[ScoredItem], boosts: Iterable[tuple[str, float]], catalogue: Catalogue) -> list[ScoredItem]:
    """A factor divides the rank: with 2, the twentieth item goes ahead of the tenth."""
    items, factors = _items(picks), np.ones(len(picks))
    for filter, factor in boosts:
        factors[catalogue.matching(filter)[items]] *= factor
    return [picks[place] for place in np.lexsort((-factors, np.arange(1, len(picks) + 1) / factors))]


def mmr(picks: list[ScoredItem], diversity: float, k: int, vectors_of: Callable[[Ints], Floats]) -> list[ScoredItem]:
    """Maximal marginal relevance: each place goes to the best trade of rank against likeness to those above it."""
    vectors = vectors_of(_items(picks))
    merit = (1 - diversity) / np.sqrt(np.arange(1, len(picks) + 1))
    nearest = np.zeros(len(picks))
    chosen = []
    for _ in range(min(k, len(picks), VARIED)):
        chosen.append(place := int(np.argmax(merit - diversity * nearest)))
        merit[place] = -np.inf
        nearest = np.maximum(nearest, vectors @ vectors[place])
    return [picks[place] for place in (*chosen, *np.flatnonzero(merit > -np.inf))]


class SlateBuilder:
    """The items on a list and its earlier pages, which admits each item, and one variant of each product, once."""

    def __init__(self, catalogue: Catalogue, options: Options, shown: Iterable[str]) -> None:
        self._groups = catalogue.columns.get("group_id") if options.variants == "one" else None
        self._taken = {self._product(item) for item in map(catalogue.find, shown) if item >= 0}

    def _product(self, item: int) -> int | str:
        group = self._groups.get(item) if self._groups else None
        return item if group is None else str(group)

    def admit(self, picks: Iterable[ScoredItem], most: int) -> list[ScoredItem]:
        admitted: list[ScoredItem] = []
        for pick in picks:
            if len(admitted) == most:
                break
            if (product := self._product(pick[0])) not in self._taken:
                self._taken.add(product)
                admitted.append(pick)
        return admitted

    def arrange(
        self, picks: list[ScoredItem], pins: Iterable[tuple[int, list[ScoredItem]]], k: int
    ) -> list[ScoredItem]:
        """Each pin, in ascending order, gives its position to the best of its own picks."""
        pinned: list[tuple[int, ScoredItem]] = []
        for position, candidates in pins:
            position = max(position, pinned[-1][0] + 1 if pinned else 1)
            if position <= k:
                pinned += [(position, pick) for pick in self.admit(candidates, 1)]
        arranged = self.admit(picks, k - len(pinned))
        for position, pick in pinned:
            arranged.insert(position - 1, pick)
        return arranged


def scored_by_place(picks: list[ScoredItem]) -> list[ScoredItem]:
    """A reordered list's model scores would no longer fall from first to last."""
    return [(item, round(1 / place, 6), source) for place, (item, _, source) in enumerate(picks, 1)]
