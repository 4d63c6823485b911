"""What a ranker learns from: the candidates of held-out questions, with their features and whether each was wanted."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from endcap.arrays import Ints
from endcap.manifest import RankerSpec
from endcap.pipeline.request import TaskName
from endcap.ranker.candidates import MIN_DEPTH, merge_candidates, retrieval_depths
from endcap.ranker.features import compute_features
from endcap.ranker.inputs import FeatureInputs
from endcap_training.validation.sources import ValidationSources


@dataclass(frozen=True)
class Examples:
    features: Tensor  # [features, questions, candidates]
    candidates: Ints  # [questions, candidates], padded with -1
    targets: Tensor  # [questions, candidates] 1 where wanted, 0 where not, and -1 for padding

    def lists(self, merit: Tensor, k: int) -> Ints:
        """[questions, k] the candidates of most merit, padded with -1."""
        order = merit.masked_fill(self.targets < 0, -torch.inf).argsort(dim=1, descending=True, stable=True)
        return np.take_along_axis(self.candidates, order[:, :k].numpy(), 1)


def examples_of(validation: ValidationSources, task: TaskName, blend: RankerSpec, numbers: Ints) -> Examples:
    """The candidates are the sources' own proposals: no right answer is slipped in among them."""
    questions, asked, parts = (
        validation.split.questions[task],
        retrieval_depths(blend.retrievers, MIN_DEPTH).items(),
        [],
    )
    width = sum(depth for _, depth in asked)
    for batch in questions.batches(validation.catalogue, numbers):
        scores = {
            name: validation.sources[name].score_batch(batch.histories, {}) for name in (*blend.sources, "popular")
        }
        found = merge_candidates(scores[name].top_k(depth, batch.eligible) for name, depth in asked)
        found = np.pad(found, ((0, 0), (0, width - found.shape[1])), constant_values=-1)
        parts.append(
            (
                found,
                compute_features(
                    blend.features,
                    FeatureInputs(
                        batch.histories, found, [scores[name] for name in blend.sources], validation.item_features
                    ),
                ),
            )
        )
    candidates, features = (np.concatenate(each, axis=-2) for each in zip(*parts, strict=True))
    used = slice(max(MIN_DEPTH, np.count_nonzero(candidates >= 0, axis=1).max()))
    targets = np.where(candidates < 0, -1, questions.answered_by(numbers, candidates)).astype(np.float32)
    return Examples(torch.from_numpy(features[..., used]), candidates[:, used], torch.from_numpy(targets[:, used]))
