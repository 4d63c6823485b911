"""The ranker of `auto`: a linear model and 16 hidden units beside it, trained with a softmax over a query's candidates.

`features` are [features, queries, candidates]. `targets` are [queries, candidates]: 1 relevant, 0 not, -1 padding.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from endcap_models.common.losses import MASKED_LOGIT

HIDDEN_SIZE = 16


def listwise_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Each relevant item competes with the irrelevant ones alone, so a query's other targets never count against it.

    A query with n relevant items weighs √n.
    """
    relevant = targets.clamp(min=0)
    weights = relevant / relevant.sum(dim=1, keepdim=True).clamp(min=1).sqrt()
    negatives = scores.masked_fill(targets != 0, MASKED_LOGIT).logsumexp(dim=1, keepdim=True)
    return (weights * F.softplus(negatives - scores)).sum() / weights.sum()


def standardisation(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each feature's mean, and the factor that gives it unit variance: 0 for one that never varies."""
    deviation, mean = torch.std_mean(features[:, targets >= 0], dim=1, keepdim=True)
    return mean, torch.where(deviation > 1e-4, 1 / deviation, 0)


def linear_loss(features: Tensor, targets: Tensor) -> float:
    """The lowest loss that a linear ranker reaches."""
    mean, scale = standardisation(features, targets)
    standardised = (features.flatten(1) - mean) * scale
    weights = torch.zeros(len(standardised), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=40, tolerance_change=1e-5, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        weights.grad = None
        value = listwise_loss((weights @ standardised).view_as(targets), targets)
        torch.autograd.backward(value)
        return value.detach()

    optimizer.step(loss)
    return float(loss())


class RankerNetwork(nn.Module):
    def __init__(self, features: Tensor, targets: Tensor) -> None:
        """The training examples set the features' ranges and scales."""
        super().__init__()
        low, high = features[:, targets >= 0].aminmax(dim=1, keepdim=True)
        mean, scale = standardisation(features, targets)
        self.low = nn.Buffer(low)
        self.high = nn.Buffer(high)
        self.mean = nn.Buffer(mean)
        self.scale = nn.Buffer(scale)
        self.linear = nn.Parameter(torch.zeros(1, len(mean)))
        self.hidden = nn.Parameter(torch.randn(HIDDEN_SIZE, len(mean)) * 0.3 / len(mean) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(HIDDEN_SIZE, 1))
        self.output = nn.Parameter(torch.randn(1, HIDDEN_SIZE) * 0.1)

    def forward(self, features: Tensor) -> Tensor:
        # Clipped to the range of the training, so that an unusual history or item can't send a score far off.
        clipped = features.flatten(1).maximum(self.low).minimum(self.high)
        standardised = (clipped - self.mean) * self.scale
        scores = self.linear @ standardised + self.output @ (self.hidden @ standardised + self.bias).relu()
        return scores.view(features.shape[1:])

    def hidden_norm(self) -> Tensor:
        """The squared L2 norm of the weights that make the ranker non-linear."""
        return self.hidden.square().sum() + self.output.square().sum()
