"""A trained network as the engine's `Encoder`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from endcap.arrays import Floats, Ints
from endcap_models.export import Export
from endcap_training.neural.onnx_export import export_onnx

DYNAMIC_AXES = {"user": ["batch"], "history": ["batch", "length"]}


@dataclass(frozen=True)
class TorchEncoder:
    """It runs in torch, and is exported only if it is saved, which takes seconds."""

    network: nn.Module
    export: Export

    @torch.no_grad()
    def encode(self, inputs: Mapping[str, Floats | Ints]) -> Floats:
        queries: Floats = self.network(*map(torch.from_numpy, inputs.values())).numpy()
        return queries

    def save(self, path: Path) -> None:
        window = self.export.window
        shapes = [(3, max(2, window)), (1, 1), (5, max(1, window // 2))]
        export_onnx(path, self.network, [self._example(*shape) for shape in shapes], DYNAMIC_AXES)

    def _example(self, queries: int, length: int) -> dict[str, Tensor]:
        """Random inputs, with more padding in each row than in the one before; of several, the last is all padding."""
        export = self.export
        random = torch.Generator().manual_seed(0)
        inputs = {}
        if export.users is not None:
            inputs["user"] = export.users[torch.randint(len(export.users), (queries,), generator=random)]
        if export.window:
            history = torch.randint(len(export.items), (queries, length), generator=random) + 1
            padding = torch.linspace(0, length, queries)[:, None]
            inputs["history"] = history * (torch.arange(length) >= padding)
        return inputs
