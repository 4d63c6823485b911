"""Tries other values of a model's settings, each with a training of its own."""

import time
from collections.abc import Callable, Sequence

from endcap_models.base import Config, SearchStep
from endcap_training.neural.trainer import Trainer

WORTH_A_MOVE = 1.003
SPARE_TRIALS = 3  # another trial starts only if there is time for so many of the first


def hill_climb(
    explored: Callable[[Config], Trainer], config: Config, search_steps: Sequence[SearchStep], deadline: float
) -> Trainer:
    """Make each move for as long as it gains, and there is time."""

    def score(trainer: Trainer) -> float:
        return max(point["score"] for point in trainer.curve)

    best, moved = explored(config), set()
    seconds = time.monotonic() - best.start
    for setting, factor, most in search_steps:
        for _ in range(0 if setting in moved else most):
            if time.monotonic() + SPARE_TRIALS * seconds > deadline:
                return best
            value = round(getattr(best.model.config, setting) * factor, 3)
            trial = explored(best.model.config.model_copy(update={setting: value}))
            if score(trial) <= score(best) * WORTH_A_MOVE:
                break
            best = trial
            moved.add(setting)
    return best
