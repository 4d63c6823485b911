"""Dropout that is quick on a CPU."""

import math

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """Rounds its rate down to 256ths, so that one 64-bit draw serves eight values. torch takes a draw for each."""

    def forward(self, input: Tensor) -> Tensor:
        threshold = int(self.p * 256)
        if not (self.training and threshold):
            return input
        draws = torch.empty(math.ceil(input.numel() / 8), dtype=torch.long, device=input.device)
        draws.random_(-(2**63), None)
        random_bytes = draws.view(torch.uint8)[: input.numel()].view(input.shape).to(input.dtype)
        kept = random_bytes.sub_(threshold - 1).clamp_(0, 1)
        return input * kept.mul_(256 / (256 - threshold))
