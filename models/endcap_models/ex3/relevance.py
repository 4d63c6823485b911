"""A small network that scores a pair of items from its features, of which the distance under Extract is one."""

from torch import Tensor, nn

HIDDEN_SIZE = 64


class Relevance(nn.Module):
    def __init__(self, sample: Tensor) -> None:
        """`sample` [pairs, features] sets the features' scales."""
        super().__init__()
        self.mean = sample.mean(0)
        self.scale = sample.std(0).clamp(min=1e-2)
        self.layers = nn.Sequential(
            nn.Linear(sample.shape[1], HIDDEN_SIZE),
            nn.SiLU(),
            nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
            nn.SiLU(),
            nn.Linear(HIDDEN_SIZE, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        """The logit [pairs] that each is a pair of substitutes."""
        logits: Tensor = self.layers((features - self.mean) / self.scale)[:, 0]
        return logits
