"""Torch networks as ONNX graphs."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from endcap.errors import EndcapError
from endcap.onnx_runtime import load_onnx

OPSET = 20


def export_onnx(
    path: Path, network: nn.Module, trials: Sequence[Mapping[str, Tensor]], dynamic: Mapping[str, Sequence[str | None]]
) -> None:
    """Export a network, and refuse the graph unless it agrees with the network on every trial input.

    `dynamic` names the leading dimensions of each input that vary. The first trial is the example that is traced, and
    none of those may be 1 in it, or the exporter freezes it.
    """
    example = trials[0]
    shapes = tuple({axis: label for axis, label in enumerate(dynamic[name]) if label} for name in example)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(sys.stderr):
        program = torch.onnx.export(
            network.eval(),
            tuple(example.values()),
            input_names=list(example),
            dynamic_shapes=shapes,
            opset_version=OPSET,
            verbose=False,
        )
    if program is not None:
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with this machine's paths
        program.save(path, external_data=True)  # weights in a file of their own are mapped, so workers share them
    graph = load_onnx(path)
    for trial in trials:
        with torch.no_grad():
            outputs = network(*trial.values())
        answers = graph.run(None, {name: value.numpy() for name, value in trial.items()})
        for expected, answer in zip([outputs] if isinstance(outputs, Tensor) else outputs, answers, strict=True):
            if not np.allclose(answer, expected.numpy(), rtol=1e-3, atol=1e-3):
                raise EndcapError(f"The ONNX graph of {path.parent.name} doesn't agree with the trained network.")
