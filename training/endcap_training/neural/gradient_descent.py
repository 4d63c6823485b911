"""The update step that every network is trained with."""

import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from endcap.errors import InputError


class GradientDescent:
    def __init__(
        self, name: str, optimizers: Sequence[torch.optim.Optimizer], max_grad_norm: float | None = None
    ) -> None:
        """`name` is the model's, for error messages."""
        self._name = name
        self._optimizers = optimizers
        self._max_grad_norm = max_grad_norm
        self._groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self._base_rates = [group["lr"] for group in self._groups]
        self._weights = [weight for group in self._groups for weight in group["params"]]

    def step(self, loss: float, rate_factor: float) -> None:
        """Apply the gradients of this loss, which are in place, at a multiple of the optimizers' learning rates."""
        if not math.isfinite(loss):
            raise InputError(f"The loss of {self._name} became {loss}. Lower its learning_rate.")
        if self._max_grad_norm:
            torch.nn.utils.clip_grad_norm_(self._weights, self._max_grad_norm)
        for group, base_rate in zip(self._groups, self._base_rates, strict=True):
            group["lr"] = base_rate * rate_factor
        for optimizer in self._optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def minimise(self, next_loss: Callable[[], Tensor], rate_factors: Iterable[float]) -> None:
        """Take a step for each factor, on the loss of a new batch. It is for networks too small for a `Trainer`."""
        for rate_factor in rate_factors:
            loss = next_loss()
            loss.backward()
            self.step(loss.item(), rate_factor)
