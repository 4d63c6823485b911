"""Dropout that is quick on a CPU."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """Rounds its rate down to 256ths, so that one random draw serves eight values. torch takes a draw for each."""

    def forward(self, input: Tensor) -> Tensor:
        dropped = int(self.p * 256)
        if not (self.training and dropped):
            return input
        draws = torch.empty(-(-input.numel() // 8), dtype=torch.long, device=input.device).random_(-(2**63), None)
        lots = draws.view(torch.uint8)[: input.numel()].view(input.shape).to(input.dtype)
        return input * lots.sub_(dropped - 1).clamp_(0, 1).mul_(256 / (256 - dropped))
