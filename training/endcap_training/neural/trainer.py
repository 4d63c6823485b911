"""The one training loop: learn until the validation score stalls, then finish on every event."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from itertools import islice

import torch
from torch import Tensor

from endcap.errors import InputError
from endcap_models.base import Model
from endcap_models.export import Export
from endcap_models.interactions import Interactions
from endcap_training.neural import distributed

FINISH = 0.3  # the length of the finish, as a share of the steps before it
GAIN = 1.002  # a smaller rise in the score is no reason to go on
MIN_STEPS, MAX_STEPS = 20, 500  # between validations, which otherwise come once an epoch


class Trainer:
    def __init__(self, model: Model, deadline: float, show: Callable[[float, str], None]) -> None:
        """`deadline` is on the clock of `time.monotonic`. `show` takes the share that is done, and a few words."""
        self.model, self.deadline, self.show = model, deadline, show
        self.start = time.monotonic()
        self.optimizers = model.optimizers()
        # A step of n processes takes n batches, and so can be √n times as long for the same noise.
        groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        self.rates = [(group, group["lr"] * distributed.size() ** 0.5) for group in groups]
        self.weights = [weight.detach() for weight in model.parameters()]
        self.epoch_steps = math.ceil(len(model.batches()) / distributed.size())
        self.batches = endless_batches(model)
        self.steps = 0
        self.losses: list[float] = []
        self.curve: list[dict[str, float]] = []

    def time_spent(self, since: float) -> float:
        """The share of the time between `since` and the deadline that has passed."""
        return (time.monotonic() - since) / (self.deadline - since) if since < self.deadline else 1.0

    def step(self, rate: float = 1.0) -> None:
        """Learn from one batch in each process, at this share of the learning rate."""
        model, config = self.model, self.model.config
        model.epoch = self.steps // self.epoch_steps
        self.steps += 1
        for group, full in self.rates:
            group["lr"] = full * rate * model.schedule() * min(self.steps / config.warm_up, 1)
        self.losses.append(distributed.backward(model, list(islice(self.batches, distributed.size()))))
        if not math.isfinite(self.losses[-1]):
            raise InputError(f"The loss of {type(model).__name__} became {self.losses[-1]}. Lower its learning_rate.")
        if config.clip:
            torch.nn.utils.clip_grad_norm_(model.parameters(), config.clip)
        for optimizer in self.optimizers:
            optimizer.step()

    def record(self, **figures: float) -> None:
        point = {"epoch": self.steps / self.epoch_steps, "seconds": time.monotonic() - self.start}
        self.curve.append(point | {"loss": statistics.fmean(self.losses)} | figures)
        self.losses.clear()

    @torch.no_grad()
    def export(self) -> Export:
        return self.model.eval().export()

    def swap(self, weights: list[Tensor]) -> list[Tensor]:
        """Put these weights into the model, and return those that it had."""
        before = copies(self.weights)
        torch._foreach_copy_(self.weights, weights)
        return before

    def fit_with_early_stopping(self, validate: Callable[[Export], float]) -> None:
        """Train at the full rate until the score stalls, and keep the best weights."""
        distributed.share(self.model)
        config = self.model.config
        interval = min(max(self.epoch_steps, MIN_STEPS), MAX_STEPS)
        average = copies(self.weights)
        best_score, best_step, best = -1.0, 0, average
        mark, marked = -1.0, 0  # the last score that was a gain, and its step
        done, note = 0.0, "starting"
        while done < 1:
            self.step()
            # An average over the latest tenth or so of the steps scores as if the rate had been lowered.
            torch._foreach_lerp_(average, self.weights, 10 / (self.steps + 9))
            done = max(self.steps / (config.epochs * self.epoch_steps), self.time_spent(self.start) * (1 + FINISH))
            self.show(done / (1 + FINISH), note)
            if self.steps % interval and done < 1:
                continue
            current = self.swap(average)
            score = validate(self.export())
            self.swap(current)
            self.record(score=score)
            note = f"epoch {self.model.epoch + 1}, score {score:.4f}"
            if score >= best_score:
                best_score, best_step, best = score, self.steps, copies(average)
            if score > mark * GAIN:
                mark, marked = score, self.steps
            if self.steps - max(marked, config.min_epochs * self.epoch_steps) >= config.patience * interval:
                break
        self.swap(best)
        self.steps = best_step

    def run(self, steps: int, *, decay: bool, log: Interactions | None = None) -> None:
        """Take these steps, or as many as there is time for. With `decay` the rate falls to zero by the end."""
        if log is not None:
            self.model.set_data(log)
            self.batches = endless_batches(self.model)
        distributed.share(self.model)
        since, before = time.monotonic(), self.steps
        for step in range(steps):
            # Rounded, or the clock would show in the first step's rate, and no two trainings would be the same.
            if (done := max(step / steps, round(self.time_spent(since), 2))) >= 1 and self.steps:
                break
            self.step(1 - done if decay else 1)
            self.show((before + done * steps) / (before + steps), f"epoch {self.model.epoch + 1}, on every event")
            if self.steps % self.epoch_steps == 0:
                self.record()


def endless_batches(model: Model) -> Iterator[Tensor]:
    """As a method, it would make a cycle that kept gigabytes of a finished training alive."""
    while True:
        yield from model.batches()


def copies(weights: list[Tensor]) -> list[Tensor]:
    return [weight.clone() for weight in weights]
