"""A greedy search over a model's settings, with a training for each trial."""

import time
from collections.abc import Callable, Sequence

from endcap_models.base import Config, SearchStep
from endcap_training.neural.trainer import Trainer

MIN_GAIN = 1.003  # the factor by which a trial must beat the best score so far
MIN_TRIALS_LEFT = 3  # a trial starts only if there is time for so many like the first


def hill_climb(
    fit: Callable[[Config], Trainer], config: Config, search_steps: Sequence[SearchStep], deadline: float
) -> Trainer:
    """Repeat each step for as long as it gains and there is time. A setting that has gained takes no other step."""

    def score(trainer: Trainer) -> float:
        return max(point["score"] for point in trainer.curve)

    best = fit(config)
    trial_seconds = time.monotonic() - best.start
    improved = set()
    for setting, factor, max_repeats in search_steps:
        if setting in improved:
            continue
        for _ in range(max_repeats):
            if time.monotonic() + MIN_TRIALS_LEFT * trial_seconds > deadline:
                return best
            value = round(getattr(best.model.config, setting) * factor, 3)
            trial = fit(best.model.config.model_copy(update={setting: value}))
            if score(trial) <= score(best) * MIN_GAIN:
                break
            best = trial
            improved.add(setting)
    return best
