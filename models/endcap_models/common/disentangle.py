"""The losses that keep what a user is interested in apart from what they take because others do."""

import torch
import torch.nn.functional as F
from torch import Tensor

from endcap_models.common.sampling import bpr

CORRELATED_ROWS = 1024
CONTRASTED_ROWS = 256
CONTRAST_TEMPERATURE = 0.2


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def interest_loss(positive: Tensor, negative: Tensor, outsold: Tensor) -> Tensor:
    """Only passing over a far more popular item, where `outsold`, is sure to show interest."""
    return masked_mean(bpr(positive, negative), outsold)


def conformity_loss(positive: Tensor, negative: Tensor, outsold: Tensor) -> Tensor:
    """Conformity prefers the more popular item of a pair, whichever was taken."""
    return masked_mean(bpr(negative, positive), outsold) + masked_mean(bpr(positive, negative), ~outsold)


def distance_correlation(first: Tensor, second: Tensor) -> Tensor:
    """From 0, if the rows of one [rows, width] table say nothing of the other's, to 1."""

    def centred(points: Tensor) -> Tensor:
        distances = torch.cdist(points, points)
        means = distances.mean(0)
        return distances - means - (means - means.mean())[:, None]

    def covariance(one: Tensor, other: Tensor) -> Tensor:
        return (one.flatten() @ other.flatten() / one.numel()).clamp(min=1e-12)

    first, second = centred(first), centred(second)
    return covariance(first, second).sqrt() / (covariance(first, first) * covariance(second, second)) ** 0.25


def contrastive_loss(users: Tensor, items: Tensor, rivals: Tensor, weights: Tensor) -> Tensor:
    """InfoNCE of each row's user and item, against the items of the rows that `rivals` [rows, rows] marks."""
    logits = F.normalize(users) @ F.normalize(items).T / CONTRAST_TEMPERATURE
    logits = logits.masked_fill(~rivals.clone().fill_diagonal_(True), -torch.inf)
    return masked_mean(-logits.log_softmax(1).diagonal(), weights)
