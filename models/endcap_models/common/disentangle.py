"""The losses that keep what a user is interested in apart from what they take because others do."""

import torch
import torch.nn.functional as F
from torch import Tensor

from endcap_models.common.losses import bpr

# Both losses compare every row with every other, so they take a sample of the batch.
MAX_CORRELATION_ROWS = 1024
MAX_CONTRASTIVE_ROWS = 256
CONTRASTIVE_TEMPERATURE = 0.2


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def interest_loss(positive: Tensor, negative: Tensor, negative_is_popular: Tensor) -> Tensor:
    """Only passing over a far more popular item is sure to show interest."""
    return weighted_mean(bpr(positive, negative), negative_is_popular)


def conformity_loss(positive: Tensor, negative: Tensor, negative_is_popular: Tensor) -> Tensor:
    """Conformity prefers the more popular item of a pair, whichever was taken."""
    prefers_negative = weighted_mean(bpr(negative, positive), negative_is_popular)
    prefers_positive = weighted_mean(bpr(positive, negative), ~negative_is_popular)
    return prefers_negative + prefers_positive


def distance_correlation(first: Tensor, second: Tensor) -> Tensor:
    """From 0, if the rows of one [rows, width] table say nothing of the other's, to 1."""

    def centred_distances(points: Tensor) -> Tensor:
        distances = torch.cdist(points, points)
        means = distances.mean(0)
        return distances - means - (means - means.mean())[:, None]

    def covariance(one: Tensor, other: Tensor) -> Tensor:
        return (one.flatten() @ other.flatten() / one.numel()).clamp(min=1e-12)

    first = centred_distances(first)
    second = centred_distances(second)
    return covariance(first, second).sqrt() / (covariance(first, first) * covariance(second, second)) ** 0.25


def contrastive_loss(users: Tensor, items: Tensor, negatives: Tensor, weights: Tensor) -> Tensor:
    """InfoNCE of each row's user and item, against the items of the rows that `negatives` [rows, rows] marks."""
    logits = F.normalize(users) @ F.normalize(items).T / CONTRASTIVE_TEMPERATURE
    compared = negatives.clone().fill_diagonal_(True)
    logits = logits.masked_fill(~compared, -torch.inf)
    return weighted_mean(-logits.log_softmax(1).diagonal(), weights)
