"""A small network that weighs all the evidence on a pair, of which Extract's distance is one piece."""

from torch import Tensor, nn

HIDDEN = 64


class Relevance(nn.Module):
    def __init__(self, sample: Tensor) -> None:
        """`sample` [pairs, features] sets the features' scales."""
        super().__init__()
        self.mean, self.scale = sample.mean(0), sample.std(0).clamp(min=1e-2)
        self.layers = nn.Sequential(
            nn.Linear(sample.shape[1], HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        """The logit [pairs] that each is a pair of substitutes."""
        logits: Tensor = self.layers((features - self.mean) / self.scale)[:, 0]
        return logits
