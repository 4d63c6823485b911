"""Muon: momentum whose update to each matrix is first made nearly orthogonal."""

from collections.abc import Iterable
from itertools import groupby

import torch
from torch import Tensor

from endcap_models.common.losses import fast_dtype

MOMENTUM = 0.95
ADAM_UPDATE_RMS = 0.2  # the usual root mean square of an Adam update; matching it lets both share a learning rate


def orthogonalise(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which take every singular value of [count, rows, columns] to about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    norms = matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    matrices = (matrices / norms).to(fast_dtype(matrices.device))
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315)
        matrices = matrices.baddbmm(polynomial, matrices, beta=3.4445)
    return matrices


class Muon(torch.optim.Optimizer):
    """torch's own always works in bfloat16, which cost 25 ms a step where the CPU had to emulate it."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        """Matrices of one shape make a group and are worked on at once: a call costs more than a small product."""
        by_shape = groupby(sorted(matrices, key=Tensor.size), Tensor.size)
        groups = [{"params": list(group)} for _, group in by_shape]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices = group["params"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            momentum = group.setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - MOMENTUM)
            updates = orthogonalise(gradients.lerp(momentum, MOMENTUM))
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update, alpha=group["lr"] * ADAM_UPDATE_RMS * max(matrix.shape) ** 0.5)
