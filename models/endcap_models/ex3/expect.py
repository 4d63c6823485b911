"""Expect: the Attribute Differentiating Network, which says whether a candidate is a substitute, and on what grounds.

Attention that is trained on the label alone may signal it by looking away from the deciding attribute. So an auxiliary
head predicts the label from each attribute alone, and the attention is drawn to the one that predicts it best.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

BYTE_EMBEDDING_SIZE = 16
MASKED_ATTENTION = 0.3  # what the random mask leaves of an attribute's attention
VECTOR_DROPOUT = 0.5  # the share of pairs trained without the item vectors, which would otherwise do all the work
TARGET_SHARPNESS = 4  # how strongly the attention's target favours the best attribute
NEGATIVE_WEIGHT = 0.25  # the weight of that target for a pair that isn't substitutes; they are the majority


def _mlp(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))


class ValueEncoder(nn.Module):
    """A character CNN, so that any value has an encoding, even one that arrives after the training."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.bytes = nn.Embedding(257, BYTE_EMBEDDING_SIZE, padding_idx=0)
        self.first = nn.Conv1d(BYTE_EMBEDDING_SIZE, width, 3, padding=1)
        self.second = nn.Conv1d(width, width, 3, padding=1)

    def forward(self, characters: Tensor) -> Tensor:
        """[values, width] from [values, length] bytes plus 1. Padding, which is 0, changes nothing."""
        is_real = (characters > 0)[:, None].float()
        hidden = self.first(self.bytes(characters).transpose(1, 2)).relu() * is_real
        codes: Tensor = (self.second(hidden).relu() * is_real).amax(-1)
        return codes


class Expect(nn.Module):
    def __init__(self, frequency: Tensor, features: int, width: int) -> None:
        """`frequency` [attributes] is the share of the items that have each."""
        super().__init__()
        self.frequency = nn.Buffer(frequency)
        self.attributes = nn.Parameter(torch.randn(len(frequency), width))
        self.pair = nn.Linear(2 * width, width)
        # One layer over [attribute; pivot's value; candidate's value], split so that the pivot's part is done once.
        self.pivot_value = nn.Linear(width, width, bias=False)
        self.candidate_value = nn.Linear(width, width)
        self.features = nn.Parameter(torch.randn(len(frequency), features, width))
        self.difference = nn.Linear(width, width)
        self.mix = _mlp(4 * width, width)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.feed_forward = _mlp(width, width)
        self.output_head = nn.Linear(2 * width, 1)
        self.attribute_head = nn.Linear(width, 1)

    def forward(self, vectors: Tensor, codes: Tensor, features: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Each candidate's probability [n] of being a substitute, and its attention [n, attributes].

        `vectors` [1 + n, width] and `codes` [1 + n, attributes, width] are the pivot's and then the candidates'.
        `features` [n, attributes, features] compare their values, and `present` says which a candidate has.
        """
        pairs = torch.cat((vectors[:1].expand_as(vectors[1:]), vectors[1:]), -1)
        logits, attention = self.classify(pairs, self.differences(codes[:1], codes[1:], features), present)
        return logits.sigmoid(), attention

    def differences(self, pivot_codes: Tensor, codes: Tensor, features: Tensor) -> Tensor:
        """[n, attributes, width] how each candidate's value stands to the pivot's."""
        compared = (features.transpose(0, 1) @ self.features).transpose(0, 1)
        hidden = self.attributes + self.pivot_value(pivot_codes) + self.candidate_value(codes) + compared
        differences: Tensor = self.difference(hidden.relu())
        return differences

    def classify(self, pairs: Tensor, differences: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """The logit [n] that each pair are substitutes, and its attention [n, attributes]."""
        pair = self.pair(pairs)
        repeated = pair[:, None].expand_as(differences)
        mixed = self.mix(torch.cat((repeated, differences, repeated * differences, (repeated - differences).abs()), -1))
        query = self.query(pair)
        attention = self.attention(query, self.key(mixed), present)
        attended = self.attention_norm(query + self.value((attention[..., None] * mixed).sum(1)))
        output = self.feed_forward_norm(attended + self.feed_forward(attended))
        return self.output_head(torch.cat((pair, output), -1))[:, 0], attention

    def attention(self, query: Tensor, keys: Tensor, present: Tensor) -> Tensor:
        """The temperature and the random mask keep common attributes from taking it all. It is 0 where missing."""
        logits = (keys * query[:, None]).sum(-1) / (math.sqrt(query.shape[-1]) * (1 + self.frequency))
        if self.training:
            logits = logits + math.log(MASKED_ATTENTION) * (torch.rand_like(logits) < self.frequency)
        return _softmax_over(present, logits)

    def loss(self, vectors: Tensor, codes: Tensor, features: Tensor, present: Tensor, labels: Tensor) -> Tensor:
        """For a batch of pairs: `vectors` are [batch, 2, width] and `codes` [batch, 2, attributes, width]."""
        pairs = vectors.flatten(1) * (torch.rand(len(vectors), 1) >= VECTOR_DROPOUT)
        differences = self.differences(codes[:, 0], codes[:, 1], features)
        logits, attention = self.classify(pairs, differences, present)

        attribute_logits = self.attribute_head(differences)[..., 0]
        attribute_labels = labels[:, None].expand_as(attribute_logits)
        attribute_loss = F.binary_cross_entropy_with_logits(attribute_logits, attribute_labels, present.float())

        log_likelihoods = F.logsigmoid(attribute_logits.detach() * (2 * attribute_labels - 1))
        target = _softmax_over(present, TARGET_SHARPNESS * log_likelihoods)
        attention_loss = -((target * (attention + 1e-6).log()).sum(1) * labels.clamp(min=NEGATIVE_WEIGHT)).mean()
        return F.binary_cross_entropy_with_logits(logits, labels) + attribute_loss * present.shape[1] + attention_loss


def _softmax_over(present: Tensor, logits: Tensor) -> Tensor:
    """All 0 where nothing is present."""
    return torch.where(present, logits, -1e9).softmax(-1) * present
