"""The ranker of `auto`: a linear model and 16 hidden units beside it, trained with a softmax over a query's candidates.

`features` are [features, queries, candidates]. `targets` are [queries, candidates]: 1 wanted, 0 not, -1 padding.
"""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HIDDEN = 16
BATCH, ANSWERS_A_STEP, MIN_STEPS, MAX_STEPS = 128, 10, 120, 400
LEARNING_RATE = 0.03
PENALTY = 30.0  # on the hidden units, over the number of wanted items: with few, the ranker stays linear


def list_loss(merit: Tensor, targets: Tensor) -> Tensor:
    """Each wanted item competes with the unwanted alone, so a query's other answers never count against it.

    A query with many wanted items counts more than one with a single one, but less than in proportion.
    """
    wanted = targets.clamp(min=0)
    weights = wanted / wanted.sum(dim=1, keepdim=True).clamp(min=1).sqrt()
    rivals = merit.masked_fill(targets != 0, -1e4).logsumexp(dim=1, keepdim=True)
    return (weights * F.softplus(rivals - merit)).sum() / weights.sum()


def moments(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each feature's mean, and the factor that standardises it: 0 for one that never varies."""
    deviation, mean = torch.std_mean(features[:, targets >= 0], dim=1, keepdim=True)
    return mean, torch.where(deviation > 1e-4, 1 / deviation, 0)


def linear_loss(features: Tensor, targets: Tensor) -> float:
    """The lowest loss that a linear ranker reaches."""
    mean, scale = moments(features, targets)
    table = (features.flatten(1) - mean) * scale
    weights = torch.zeros(len(table), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=40, tolerance_change=1e-5, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        weights.grad = None
        value = list_loss((weights @ table).view_as(targets), targets)
        torch.autograd.backward(value)
        return value.detach()

    optimizer.step(loss)
    return float(loss())


class RankerNetwork(nn.Module):
    def __init__(self, features: Tensor, targets: Tensor) -> None:
        super().__init__()
        mean, scale = moments(features, targets)
        self.low, self.high = map(nn.Buffer, features[:, targets >= 0].aminmax(dim=1, keepdim=True))
        self.mean, self.scale = nn.Buffer(mean), nn.Buffer(scale)
        self.linear = nn.Parameter(torch.zeros(1, len(mean)))
        self.hidden = nn.Parameter(torch.randn(HIDDEN, len(mean)) * 0.3 / len(mean) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(HIDDEN, 1))
        self.output = nn.Parameter(torch.randn(1, HIDDEN) * 0.1)

    def forward(self, features: Tensor) -> Tensor:
        # Held to the range of the training, so that an unusual history or item can't send a score far off.
        table = (features.flatten(1).maximum(self.low).minimum(self.high) - self.mean) * self.scale
        merit = self.linear @ table + self.output @ (self.hidden @ table + self.bias).relu()
        return merit.view(features.shape[1:])

    @classmethod
    def fitted(cls, features: Tensor, targets: Tensor) -> Self:
        answered = (targets > 0).any(dim=1).nonzero()[:, 0]
        network = cls(features, targets)
        answers = int((targets > 0).sum())
        penalty = PENALTY / max(1, answers)
        steps = min(max(answers // ANSWERS_A_STEP, MIN_STEPS), MAX_STEPS) if answers else 0
        optimizer = torch.optim.Adam(network.parameters(), fused=True)
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
            batch = answered[torch.randperm(len(answered))[:BATCH]]
            loss = list_loss(network(features[:, batch]), targets[batch])
            optimizer.zero_grad()
            torch.autograd.backward(loss + penalty * (network.hidden.square().sum() + network.output.square().sum()))
            optimizer.step()
        return network.requires_grad_(False)
