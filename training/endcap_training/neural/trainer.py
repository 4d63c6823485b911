"""Trains a model: with early stopping on the training events, and then a short refit on every event."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from itertools import islice

import torch
from torch import Tensor

from endcap_models.base import Model
from endcap_models.export import Export
from endcap_models.interactions import Interactions
from endcap_training.neural import distributed
from endcap_training.neural.gradient_descent import GradientDescent

REFIT_SHARE = 0.3  # the length of the refit, as a share of the steps before it
MIN_GAIN = 1.002  # the factor by which the score must rise to renew the patience
# Validation comes once an epoch, within these bounds.
MIN_STEPS_PER_VALIDATION = 20
MAX_STEPS_PER_VALIDATION = 500


class Trainer:
    def __init__(self, model: Model, deadline: float, show: Callable[[float, str], None]) -> None:
        """`deadline` is on the clock of `time.monotonic`. `show` takes the share that is done, and a few words."""
        self.model = model
        self.deadline = deadline
        self.show = show
        self.start = time.monotonic()
        self.steps = 0
        self.epoch_steps = math.ceil(len(model.batches()) / distributed.world_size())
        self.curve: list[dict[str, float]] = []  # the epoch, seconds and loss, and the score where there was one
        self._descent = GradientDescent(type(model).__name__, model.optimizers(), model.config.clip)
        self._weights = [weight.detach() for weight in model.parameters()]
        self._batches = _endless_batches(model)
        self._losses: list[float] = []  # since the curve's last point

    def step(self, rate_factor: float = 1.0) -> None:
        """Learn from one batch in each process, at this multiple of the learning rate."""
        model = self.model
        model.epoch = self.steps // self.epoch_steps
        self.steps += 1
        processes = distributed.world_size()
        loss = distributed.backward(model, list(islice(self._batches, processes)))
        self._losses.append(loss)
        warm_up = min(self.steps / model.config.warm_up, 1)
        # A step of n processes takes n batches, and so can be √n times as long for the same noise.
        self._descent.step(loss, processes**0.5 * rate_factor * model.learning_rate_factor() * warm_up)

    @torch.no_grad()
    def export(self) -> Export:
        return self.model.eval().export()

    def fit_with_early_stopping(self, validate: Callable[[Export], float]) -> None:
        """Train at the full learning rate until the score stalls, and keep the best weights."""
        distributed.broadcast_model(self.model)
        config = self.model.config
        interval = min(max(self.epoch_steps, MIN_STEPS_PER_VALIDATION), MAX_STEPS_PER_VALIDATION)
        average = _clone(self._weights)
        best_weights = average
        best_score = -1.0
        best_step = 0
        last_gain_score = -1.0
        last_gain_step = 0
        progress = 0.0
        note = "starting"
        while progress < 1:
            self.step()
            # An average over the latest tenth or so of the steps scores as if the rate had been lowered.
            for averaged, weight in zip(average, self._weights, strict=True):
                averaged.lerp_(weight, 10 / (self.steps + 9))
            epochs_spent = self.steps / (config.epochs * self.epoch_steps)
            progress = max(epochs_spent, self._time_spent(self.start) * (1 + REFIT_SHARE))
            self.show(progress / (1 + REFIT_SHARE), note)
            if self.steps % interval and progress < 1:
                continue

            current = _clone(self._weights)
            self._load(average)
            score = validate(self.export())
            self._load(current)
            self._record(score=score)
            note = f"epoch {self.model.epoch + 1}, score {score:.4f}"
            if score >= best_score:
                best_score = score
                best_step = self.steps
                best_weights = _clone(average)
            if score > last_gain_score * MIN_GAIN:
                last_gain_score = score
                last_gain_step = self.steps
            waited = self.steps - max(last_gain_step, config.min_epochs * self.epoch_steps)
            if waited >= config.patience * interval:
                break
        self._load(best_weights)
        self.steps = best_step

    def refit(self, interactions: Interactions, steps: int) -> None:
        """Go on from the present weights on these interactions, while the learning rate falls to zero."""
        self.model.set_data(interactions)
        self._batches = _endless_batches(self.model)
        self.run(steps, decay=True)

    def run(self, steps: int, *, decay: bool) -> None:
        """Take these steps, or as many as there is time for. With `decay` the rate falls to zero by the end."""
        distributed.broadcast_model(self.model)
        start = time.monotonic()
        steps_before = self.steps
        for step in range(steps):
            # Rounded, or the clock would show in the first step's rate, and no two trainings would be the same.
            progress = max(step / steps, round(self._time_spent(start), 2))
            if progress >= 1 and self.steps:
                break
            self.step(1 - progress if decay else 1)
            overall = (steps_before + progress * steps) / (steps_before + steps)
            self.show(overall, f"epoch {self.model.epoch + 1}, on every event")
            if self.steps % self.epoch_steps == 0:
                self._record()

    def _time_spent(self, since: float) -> float:
        """The share of the time between `since` and the deadline that has passed."""
        if since >= self.deadline:
            return 1.0
        return (time.monotonic() - since) / (self.deadline - since)

    def _record(self, **figures: float) -> None:
        point = {
            "epoch": self.steps / self.epoch_steps,
            "seconds": time.monotonic() - self.start,
            "loss": statistics.fmean(self._losses),
        }
        self.curve.append(point | figures)
        self._losses.clear()

    def _load(self, weights: list[Tensor]) -> None:
        for own, weight in zip(self._weights, weights, strict=True):
            own.copy_(weight)


def _endless_batches(model: Model) -> Iterator[Tensor]:
    """As a method, it would make a cycle that kept gigabytes of a finished training alive."""
    while True:
        yield from model.batches()


def _clone(weights: list[Tensor]) -> list[Tensor]:
    return [weight.clone() for weight in weights]
