"""The one training loop: learn until the validation score stalls, then finish on every event."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from endcap.errors import InputError
from endcap_models.export import Export
from endcap_models.interactions import Interactions
from endcap_models.model import Model

WARM_UP_STEPS = 20
FINISH = 0.3  # the length of the finish, as a share of the steps before it
GAIN = 1.002  # a smaller rise in the score is no reason to go on


@dataclass(frozen=True)
class Check:
    epoch: float
    seconds: float
    loss: float
    score: float


class Trainer:
    def __init__(self, model: Model, deadline: float, show: Callable[[float, str], None]) -> None:
        """`deadline` is on the clock of `time.monotonic`. `show` takes the share that is done, and a few words."""
        self.model, self.deadline, self.show = model, deadline, show
        self.start = time.monotonic()
        self.optimizers = model.optimizers()
        self.rates = [(group, group["lr"]) for optimizer in self.optimizers for group in optimizer.param_groups]
        self.weights = [weight.detach() for weight in model.parameters()]
        self.epoch_steps = len(list(model.batches()))
        self.batches = self.endless_batches()
        self.steps = 0

    def endless_batches(self) -> Iterator[Tensor]:
        while True:
            yield from self.model.batches()

    def time_spent(self, since: float) -> float:
        """The share of the time between `since` and the deadline that has passed."""
        return (time.monotonic() - since) / max(self.deadline - since, 1e-9)

    def step(self, rate: float) -> float:
        """Learn from one batch, at this share of the full learning rate, and return the loss."""
        self.steps += 1
        for group, full in self.rates:
            group["lr"] = full * rate * min(self.steps / WARM_UP_STEPS, 1)
        self.model.train().zero_grad()
        loss = self.model.loss(next(self.batches))
        if not math.isfinite(value := loss.item()):
            name = type(self.model).__name__
            raise InputError(f"{name}'s loss became {value} at step {self.steps}. Lower its learning_rate.")
        loss.backward()  # type: ignore[no-untyped-call]
        for optimizer in self.optimizers:
            optimizer.step()
        return value

    @torch.no_grad()
    def export(self) -> Export:
        return self.model.eval().export()

    def load(self, weights: list[Tensor]) -> None:
        torch._foreach_copy_(self.weights, weights)

    def explore(self, validate: Callable[[Export], float]) -> list[Check]:
        """Train at the full rate until the score stalls, and keep the best weights."""
        config = self.model.config
        interval = min(max(self.epoch_steps, 20), 500)
        last = config.epochs * self.epoch_steps
        average = [weight.clone() for weight in self.weights]
        best, best_score, best_step = average, -1.0, 0
        mark, marked = -1.0, 0
        curve, losses = [], []
        while True:
            losses.append(self.step(1.0))
            # An average over the latest tenth or so of the steps scores as if the rate had been lowered.
            torch._foreach_lerp_(average, self.weights, 10 / (self.steps + 9))
            done = max(self.steps / last, self.time_spent(self.start) * (1 + FINISH))
            if self.steps % interval and done < 1:
                continue
            current = [weight.clone() for weight in self.weights]
            self.load(average)
            score = validate(self.export())
            self.load(current)
            curve.append(
                Check(self.steps / self.epoch_steps, time.monotonic() - self.start, sum(losses) / len(losses), score)
            )
            losses.clear()
            self.show(done / (1 + FINISH), f"epoch {curve[-1].epoch:.0f}, score {score:.4f}")
            if score >= best_score:
                best, best_score, best_step = [weight.clone() for weight in average], score, self.steps
            if score > mark * GAIN:
                mark, marked = score, self.steps
            if done >= 1 or self.steps - marked >= config.patience * interval:
                break
        self.load(best)
        self.steps = best_step
        return curve

    def finish(self, log: Interactions, steps: int) -> None:
        """Train on this log while the rate falls to zero, over these steps or the time that is left."""
        self.model.study(log)
        self.batches = self.endless_batches()
        since = time.monotonic()
        for step in range(steps):
            done = max(step / steps, self.time_spent(since))
            if done >= 1:
                break
            self.step(1 - done)
            self.show((1 + FINISH * done) / (1 + FINISH), "finishing")
