"""What a ranker learns from: the candidates of held-out queries, with their features and whether each is a target."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from endcap.arrays import Ints
from endcap.manifest import RankerSpec
from endcap.ranker.candidates import MIN_DEPTH, merge_candidates, retrieval_depths
from endcap.ranker.features import column_sources, compute_features
from endcap.ranker.inputs import FeatureInputs
from endcap_training.ranker.validation_sources import ValidationSources
from endcap_training.validation.queries import EvalQueries


@dataclass(frozen=True)
class Examples:
    features: Tensor  # [columns, queries, candidates]
    column_sources: list[str | None]  # the source that each column of the features comes from, if any
    candidates: Ints  # [queries, candidates], padded with -1
    targets: Tensor  # [queries, candidates] 1 for a target, 0 for any other candidate, and -1 for padding

    def lists(self, scores: Tensor, k: int) -> Ints:
        """[queries, k] the candidates with the highest scores, padded with -1."""
        order = scores.masked_fill(self.targets < 0, -torch.inf).argsort(dim=1, descending=True, stable=True)
        return np.take_along_axis(self.candidates, order[:, :k].numpy(), 1)


def build_examples(validation: ValidationSources, queries: EvalQueries, spec: RankerSpec, numbers: Ints) -> Examples:
    """The candidates are those that serving would retrieve: no target is slipped in among them."""
    depths = retrieval_depths(spec.retrievers, MIN_DEPTH)
    max_width = sum(depths.values())
    candidate_batches = []
    feature_batches = []
    for histories, eligible in queries.batches(validation.catalogue, numbers):
        scores = {name: validation.sources[name].score_batch(histories, {}) for name in {*spec.sources, *depths}}
        candidates = merge_candidates(scores[name].top_k(depth, eligible) for name, depth in depths.items())
        candidates = np.pad(candidates, ((0, 0), (0, max_width - candidates.shape[1])), constant_values=-1)
        source_scores = [scores[name] for name in spec.sources]
        inputs = FeatureInputs(histories, candidates, source_scores, validation.item_features)
        candidate_batches.append(candidates)
        feature_batches.append(compute_features(spec.features, inputs))
    candidates = np.concatenate(candidate_batches)
    width = max(MIN_DEPTH, np.count_nonzero(candidates >= 0, axis=1).max())
    candidates = candidates[:, :width]
    features = np.concatenate([each[..., :width] for each in feature_batches], axis=1)
    targets = np.where(candidates < 0, -1, queries.are_targets(numbers, candidates)).astype(np.float32)
    return Examples(torch.from_numpy(features), column_sources(spec, inputs), candidates, torch.from_numpy(targets))
