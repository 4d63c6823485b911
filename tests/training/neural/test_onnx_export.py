import logging

import pytest
import torch

from endcap.errors import EndcapError
from endcap_training.neural.onnx_export import export_onnx


class Drifting(torch.nn.Module):
    """Gives one answer while it is exported, and another afterwards."""

    def forward(self, values):
        return values + (1 if torch.onnx.is_in_onnx_export() else 2)


def test_a_graph_that_disagrees_is_refused_and_the_log_level_is_put_back(tmp_path, caplog):
    caplog.set_level(logging.INFO, "torch.onnx")
    with pytest.raises(EndcapError, match="doesn't agree with the trained network"):
        export_onnx(tmp_path / "graph.onnx", Drifting(), [{"values": torch.ones(2)}], {"values": ["batch"]})
    assert logging.getLogger("torch.onnx").level == logging.INFO
