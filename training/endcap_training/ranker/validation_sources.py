"""The sources as they would be without the held-out events, to compare them and to fit the rankers on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from endcap.arrays import Floats, Ints
from endcap.catalogue.catalogue import Catalogue
from endcap.sources.base import Source
from endcap_training.ranker.item_features import compute_item_features
from endcap_training.sources.registry import SOURCES
from endcap_training.validation.queries import EvalQueries
from endcap_training.validation.scoring import source_lists
from endcap_training.validation.splits import Split

K = 10  # the length of the lists that are compared


@dataclass(frozen=True)
class ValidationSources:
    split: Split
    catalogue: Catalogue
    sources: dict[str, Source]

    @property
    def usable(self) -> list[str]:
        """The names of those that have something to offer under the split's `seen`."""
        return [name for name in self.sources if self.split.seen == "allow" or not SOURCES[name].only_repeats]

    @cached_property
    def item_features(self) -> Floats:
        return compute_item_features(self.split, self.split.train).table

    def lists(self, queries: EvalQueries, name: str, k: int = K, numbers: Ints | None = None) -> Ints:
        """[queries, k] one source's lists, padded with -1."""
        numbers = np.arange(len(queries)) if numbers is None else numbers
        return source_lists(self.sources[name], queries, self.catalogue, k, numbers)
