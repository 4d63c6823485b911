"""`spectral`: a low-pass filter on the user-item matrix, in the manner of GF-CF (Shen et al., CIKM 2021).

A history is projected on the matrix's singular vectors, and each is let through by how large its singular value is.
Unlike the paper's, the cut-off is soft, and its rank is chosen on the held-out events.
"""

import numpy as np
from pydantic import Field, PositiveInt
from scipy import sparse

from endcap.catalogue.catalogue import Catalogue
from endcap.pipeline.tasks import DEFAULT_TASK
from endcap.sources.embedding import EmbeddingSource
from endcap_training.data.dataset import Dataset
from endcap_training.data.matrices import randomised_svd
from endcap_training.sources.base import FitContext, FittedSource, SourceConfig, SourceTrainer, missing_positives
from endcap_training.sources.embedding import fold_in_source
from endcap_training.validation.scoring import best_setting
from endcap_training.validation.splits import Part

CUTOFF_RANKS = (16, 8, 12, 24, 32, 48, 64, 96)  # those that are tried, the usual one first
KEPT_RANKS = 5  # times the cut-off; the filter lets next to nothing of the others through
SVD_ITERATIONS = 5
MAX_CELLS = 16_000_000  # in the table of the users or of the items
MAX_ROWS = 250_000  # a few singular vectors tell little about more users or items than this


class SpectralConfig(SourceConfig):
    cutoff_rank: PositiveInt | None = None  # the singular vector that is let through by half; None searches
    max_rank: PositiveInt = 256
    # Users and items are divided by their counts to this power.
    degree_exponent: float = Field(default=0.25, ge=0, le=1)


class SpectralTrainer(SourceTrainer[SpectralConfig]):
    config_class = SpectralConfig
    serving_cost = 0.001

    def missing_data(self, dataset: Dataset) -> str | None:
        if max(dataset.actors, len(dataset.item_ids)) > MAX_ROWS:
            return f"needs at most {MAX_ROWS:,} users and items"
        return missing_positives(dataset)

    def fit(self, context: FitContext, config: SpectralConfig, seconds: float) -> FittedSource:
        split = context.split
        ranks = [config.cutoff_rank] if config.cutoff_rank else CUTOFF_RANKS
        rank = ranks[0]
        validation = None
        if split.queries:
            spectrum = Spectrum(split.train, config, split.seed)
            rank = best_setting(ranks, spectrum.filter, split.queries[DEFAULT_TASK], context.catalogue)
            validation = spectrum.filter(rank, context.catalogue)
        final = Spectrum(split.full, config, split.seed).filter(rank, context.catalogue)
        return FittedSource(final, validation, config.model_dump() | {"cutoff_rank": rank})


class Spectrum:
    """The truncated SVD of a part's user-item matrix, once heavy users and popular items are scaled down."""

    def __init__(self, part: Part, config: SpectralConfig, seed: int) -> None:
        self._part = part
        events = part.sequences.events[part.sequences.positive]
        shape = (part.dataset.actors, len(part.dataset.item_ids))
        matrix = sparse.csr_array((np.ones(len(events), bool), (events.actor, events.item)), shape).astype(np.float32)
        user_scales = matrix.sum(axis=1).clip(1) ** -config.degree_exponent
        item_scales = matrix.sum(axis=0).clip(1) ** -config.degree_exponent
        matrix = (sparse.diags_array(user_scales) @ matrix @ sparse.diags_array(item_scales)).astype(np.float32)
        rank = min(config.max_rank, MAX_CELLS // max(shape))
        singular_values, self._vectors = randomised_svd(matrix, rank, np.random.default_rng(seed), SVD_ITERATIONS)
        self._eigenvalues = singular_values**2
        self._item_scales = item_scales[:, None]

    def filter(self, cutoff_rank: int, catalogue: Catalogue | None = None) -> EmbeddingSource:
        kept = KEPT_RANKS * cutoff_rank
        vectors = self._vectors[:, :kept]
        cutoff = max(self._eigenvalues.take(cutoff_rank, mode="clip"), 1e-6)
        gains = 1 / (1 + (cutoff / self._eigenvalues[:kept].clip(1e-9)) ** 2)
        # As in EASE, an item's score is freed of what the item would have told about itself.
        self_weights = (vectors**2 @ gains).clip(max=0.9)[:, None]
        item_vectors = vectors / self._item_scales / (1 - self_weights)
        return fold_in_source(self._part, item_vectors, vectors * gains * self._item_scales, catalogue)
