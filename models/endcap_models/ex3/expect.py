"""Expect: the Attribute Differentiating Network, which says whether a candidate is a substitute, and on what grounds.

Attention that is trained on the verdict alone may signal it by looking away from the deciding attribute. So each
attribute also gives a verdict of its own, and the attention is drawn to the one that is most nearly right.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LETTER = 16  # the width of a byte's embedding
MASKED = 0.3  # what the random mask leaves of an attribute's attention
BLIND = 0.5  # the share of pairs that are trained without the item vectors, which would otherwise do all the work
SHARPNESS = 4  # how strongly the attention's target favours the best attribute
NEGATIVE = 0.25  # the weight of that target for a pair that isn't substitutes; they are the majority


def _mlp(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))


class ValueEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.letters = nn.Embedding(257, LETTER, padding_idx=0)
        self.first, self.second = nn.Conv1d(LETTER, width, 3, padding=1), nn.Conv1d(width, width, 3, padding=1)

    def forward(self, characters: Tensor) -> Tensor:
        """[values, width] from [values, length] bytes plus 1. Padding, which is 0, changes nothing."""
        real = (characters > 0)[:, None].float()
        hidden = self.first(self.letters(characters).transpose(1, 2)).relu() * real
        codes: Tensor = (self.second(hidden).relu() * real).amax(-1)
        return codes


class Expect(nn.Module):
    frequency: Tensor

    def __init__(self, frequency: Tensor, features: int, width: int) -> None:
        """`frequency` [attributes] is the share of the items that have each."""
        super().__init__()
        self.register_buffer("frequency", frequency)
        self.attributes = nn.Parameter(torch.randn(len(frequency), width))
        self.pair = nn.Linear(2 * width, width)
        # One layer over [attribute; pivot's value; candidate's value], split so that the pivot's part is done once.
        self.pivot_value, self.candidate_value = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.features = nn.Parameter(torch.randn(len(frequency), features, width))
        self.difference = nn.Linear(width, width)
        self.mix = _mlp(4 * width, width)
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.attended, self.settled, self.output = nn.LayerNorm(width), nn.LayerNorm(width), _mlp(width, width)
        self.verdict, self.witness = nn.Linear(2 * width, 1), nn.Linear(width, 1)

    def forward(self, vectors: Tensor, codes: Tensor, features: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Each candidate's chance [n] of being a substitute, and its attention [n, attributes].

        `vectors` [1 + n, width] and `codes` [1 + n, attributes, width] are the pivot's and then the candidates'.
        `features` [n, attributes, features] contrast their values, and `present` says which a candidate has.
        """
        pairs = torch.cat((vectors[:1].expand_as(vectors[1:]), vectors[1:]), -1)
        logits, attention = self.judge(pairs, self.differences(codes[:1], codes[1:], features), present)
        return logits.sigmoid(), attention

    def differences(self, pivot_codes: Tensor, codes: Tensor, features: Tensor) -> Tensor:
        contrasts = (features.transpose(0, 1) @ self.features).transpose(0, 1)
        hidden = self.attributes + self.pivot_value(pivot_codes) + self.candidate_value(codes) + contrasts
        differences: Tensor = self.difference(hidden.relu())
        return differences

    def judge(self, pairs: Tensor, differences: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        pair = self.pair(pairs)
        each = pair[:, None].expand_as(differences)
        mixed = self.mix(torch.cat((each, differences, each * differences, (each - differences).abs()), -1))
        query = self.query(pair)
        attention = self.attention(query, self.key(mixed), present)
        attended = self.attended(query + self.value((attention[..., None] * mixed).sum(1)))
        settled = self.settled(attended + self.output(attended))
        return self.verdict(torch.cat((pair, settled), -1))[:, 0], attention

    def attention(self, query: Tensor, keys: Tensor, present: Tensor) -> Tensor:
        """The temperature and the random mask keep common attributes from taking it all. It is 0 where missing."""
        logits = (keys * query[:, None]).sum(-1) / (math.sqrt(query.shape[-1]) * (1 + self.frequency))
        if self.training:
            logits = logits + math.log(MASKED) * (torch.rand_like(logits) < self.frequency)
        return _softmax_over(present, logits)

    def loss(self, vectors: Tensor, codes: Tensor, features: Tensor, present: Tensor, labels: Tensor) -> Tensor:
        """For a batch of pairs: `vectors` are [batch, 2, width] and `codes` [batch, 2, attributes, width]."""
        pairs = vectors.flatten(1) * (torch.rand(len(vectors), 1) >= BLIND)
        differences = self.differences(codes[:, 0], codes[:, 1], features)
        logits, attention = self.judge(pairs, differences, present)
        testimony = self.witness(differences)[..., 0]
        alone = F.binary_cross_entropy_with_logits(testimony, labels[:, None].expand_as(testimony), present.float())
        target = _softmax_over(present, SHARPNESS * F.logsigmoid(testimony.detach() * (2 * labels[:, None] - 1)))
        drawn = -((target * (attention + 1e-6).log()).sum(1) * labels.clamp(min=NEGATIVE)).mean()
        return F.binary_cross_entropy_with_logits(logits, labels) + alone * present.shape[1] + drawn


def _softmax_over(present: Tensor, logits: Tensor) -> Tensor:
    """All 0 where nothing is present."""
    return torch.where(present, logits, -1e9).softmax(-1) * present
