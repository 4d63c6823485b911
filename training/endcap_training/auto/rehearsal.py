"""The engine's sources as they would be without the held-out events, to choose settings and fit the ranker on."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from endcap.arrays import Floats, Ints
from endcap.catalogue import Catalogue
from endcap.manifest import SourceEntry
from endcap.query import Route
from endcap.sources import KINDS
from endcap.sources.base import Source
from endcap.sources.vectors import Neural
from endcap_models.export import Export
from endcap_training import export
from endcap_training.auto.questions import Batch, Questions
from endcap_training.dataset import Dataset
from endcap_training.split import hold_out, timeline_of

ROUTES: tuple[Route, ...] = ("recommend", "next_item")
K = 10
MOST_MOMENTS, MOST_COUNTED = (
    48,
    30_000_000,
)  # the bestsellers are counted afresh up to so often, and so many events in all


class InTorch:
    """Stands in for a network's ONNX graph, which would take seconds to export."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network

    @torch.no_grad()
    def run(self, outputs: None, inputs: Mapping[str, Any]) -> list[Floats]:
        tensors = (torch.from_numpy(inputs[name]) for name in ("user", "history") if name in inputs)
        return [self._network(*tensors).numpy()]


class Rehearsal:
    """It has no questions if the log is too small to hold any events out."""

    def __init__(self, scratch: Path, dataset: Dataset, catalogue: Catalogue, hide_seen: bool, seed: int) -> None:
        self.folder, self.catalogue, self.hide_seen = scratch, catalogue, hide_seen
        self.everything = timeline = timeline_of(dataset, seed)
        held = hold_out(timeline, dataset.order == "timestamp", seed)
        self.older = timeline[~held]
        self.dataset = replace(dataset, events=self.older.events)
        asked = [Questions(dataset, timeline, held, route, hide_seen, seed) for route in ROUTES if held.any()]
        self.questions = {each.route: each for each in asked} if all(not each.is_visit.all() for each in asked) else {}
        self.sources: dict[str, Source] = {}
        self._counts: dict[float, dict[str, Source]] = {}
        self._moments = np.array([np.inf])
        if self.questions and dataset.order == "timestamp":
            count = min(
                MOST_MOMENTS, 1 + MOST_COUNTED // len(dataset.events), 1 + len(self.questions["recommend"]) // 20
            )
            self._moments = np.unique(np.quantile(self.questions["recommend"].times, np.arange(count) / count))

    def add(self, name: str, entry: SourceEntry, folder: Path) -> None:
        self.sources[name] = KINDS[entry.kind](folder, **entry.serving)

    def add_neural(self, name: str, model: Export) -> None:
        export.write_tables(self.folder / name, self.dataset, model)
        self.sources[name] = source = Neural(self.folder / name, model.window, model.shares)
        source.network = model.network and InTorch(model.network)

    def batches(self, route: Route) -> Iterator[tuple[Batch, dict[str, Source]]]:
        """Each batch with the sources to ask. The bestsellers and the trend are those from before its questions."""
        questions = self.questions[route]
        periods = (np.searchsorted(self._moments, questions.times, "right") - 1).clip(0)
        for period in np.unique(periods):
            sources = self.sources | self._counted(self._moments[period])
            for batch in questions.batches(self.catalogue, np.flatnonzero(periods == period)):
                yield batch, sources

    def lists(self, route: Route, name: str) -> Ints:
        """[questions, K] one source's lists, padded with -1."""
        lists = np.full((len(self.questions[route]), K), -1)
        for batch, sources in self.batches(route):
            items, scores = sources[name].ask(batch.histories, {}).top(K, batch.eligible)
            lists[batch.numbers] = np.where(scores > -np.inf, items, -1)
        return lists

    def _counted(self, moment: float) -> dict[str, Source]:
        if moment not in self._counts:
            events, folder = self.dataset.events, self.folder / f"counts-{len(self._counts)}"
            before = replace(self.dataset, events=events[events.time < moment])
            entries = {
                "popular": export.write_popular(folder / "popular", before),
                "trending": export.write_trending(folder / "trending", before, 0),
            }
            self._counts[moment] = {
                name: KINDS[entry.kind](folder / name, **entry.serving) for name, entry in entries.items()
            }
        return self._counts[moment]
