"""Muon: momentum whose update to each matrix is first made nearly orthogonal."""

from collections.abc import Iterable

import torch
from torch import Tensor

from endcap_models.softmax import fast_dtype

MOMENTUM = 0.95
ADAM_SIZE = 0.2  # the usual root mean square of an Adam update, so that both can share a learning rate


def orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which take every singular value to about 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = (matrix / matrix.norm().clamp(min=1e-7)).to(fast_dtype(matrix.device))
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class Muon(torch.optim.Optimizer):
    """torch's own always works in bfloat16, which cost 25 ms a step where the CPU had to emulate it."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            update = orthogonalised(matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(update, alpha=group["lr"] * ADAM_SIZE * max(matrix.shape) ** 0.5)
