"""Extract: an item encoder under which an item lies near the attention-weighted centre of its substitutes."""

from torch import Tensor, nn

HIDDEN_SIZE = 128
RADIUS = 1.0  # the paper's λ
MARGIN = 1.0  # its ε


def encoder(features: int, width: int) -> nn.Module:
    """The last layer is linear: behind a ReLU the items can collapse to one point."""
    return nn.Sequential(
        nn.Linear(features, HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(HIDDEN_SIZE, width),
    )


def affinity(pivots: Tensor, sets: Tensor) -> Tensor:
    """[batch] from pivots [batch, width] and sets [batch, n, width]."""
    attention = (sets * pivots[:, None]).sum(-1).softmax(-1)
    centres = (attention[..., None] * sets).sum(1)
    return RADIUS - (pivots - centres).square().sum(-1)


def extract_loss(pivots: Tensor, substitutes: Tensor, others: Tensor) -> Tensor:
    pull = (MARGIN - affinity(pivots, substitutes)).relu()
    push = (MARGIN + affinity(pivots, others)).relu()
    return (pull + push).mean()
