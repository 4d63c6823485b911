"""Cross-entropy over the catalogue, or over a sample of a large one."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

MASKED = -1e4  # a logit for what attention mustn't see; finite, so that a row of nothing else gives no NaN
LOGITS_AT_ONCE = 2**20  # on a CPU, a block of this size stays in the cache between its three products


@cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def sample_catalogue(targets: Tensor, counts: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Choose the targets and about `size` more items, half of them by popularity and half uniformly.

    Returns the chosen items, the targets' places among them, and the term to add to each item's logit so that it
    stands in for those left out. A catalogue of up to `size` items is chosen whole.
    """
    chance = (size / 2 * (counts / counts.sum() + 1 / len(counts))).clamp(max=1)
    chance[targets if len(counts) > size else slice(None)] = 1
    chosen = torch.rand_like(chance) < chance
    return chosen.nonzero()[:, 0], chosen.cumsum(0)[targets] - 1, -chance[chosen].log()


def softmax_loss(
    queries: Tensor,
    items: Tensor,
    rows: Tensor,
    targets: Tensor,
    counts: Tensor,
    size: int,
    weights: Tensor | None = None,
    prior: float = 0.0,
) -> Tensor:
    """A weighted mean of `-log softmax(queries @ items.T)[row, target]`, over a sample of about `size` of the items.

    `rows` is sorted. A row of n targets weighs √n, so that no heavy user or large order speaks for everyone, and
    `weights` shares that out among them. Each logit also gains `prior * log(count)`, which leaves the vectors that much
    less popularity to learn.
    """
    weights = queries.new_ones(len(rows)) if weights is None else weights
    totals = torch.bincount(rows, minlength=len(queries)).sqrt()
    shares = weights / torch.zeros_like(totals).index_add_(0, rows, weights)[rows]
    chosen, targets, bias = sample_catalogue(targets, counts, size)
    bias += prior * counts[chosen].clamp(min=1).log()
    arguments = queries, items.index_select(0, chosen), bias, rows, targets, shares, totals / totals.sum()
    loss: Tensor = _SoftmaxLoss.apply(*arguments)  # type: ignore[no-untyped-call]
    return loss


class _SoftmaxLoss(torch.autograd.Function):
    """Takes the gradients block by block on the way forward, so that the logits are never stored."""

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        items: Tensor,
        bias: Tensor,
        rows: Tensor,
        targets: Tensor,
        shares: Tensor,
        totals: Tensor,
    ) -> Tensor:
        dtype = fast_dtype(queries.device)
        weighted = (queries * totals[:, None]).to(dtype)
        query_gradient, item_gradient = torch.empty_like(queries), torch.zeros_like(items)
        queries, items, bias = queries.to(dtype), items.to(dtype), bias.to(dtype)
        likelihoods = torch.empty_like(shares)
        height = max(256, LOGITS_AT_ONCE * (64 if queries.is_cuda else 1) // len(items))
        bounds = torch.searchsorted(rows, torch.arange(0, len(queries) + height, height, device=rows.device)).tolist()
        for number, top in enumerate(range(0, len(queries), height)):
            block, inside = slice(top, top + height), slice(bounds[number], bounds[number + 1])
            cells = rows[inside] - top, targets[inside]
            error = torch.addmm(bias, queries[block], items.T).softmax(1)
            likelihoods[inside] = error[cells]
            error.index_put_(cells, -shares[inside].to(dtype), accumulate=True)
            query_gradient[block] = error @ items
            item_gradient += (weighted[block].T @ error).T
        ctx.save_for_backward(query_gradient * totals[:, None], item_gradient)
        return -(totals[rows] * shares * likelihoods.clamp(min=1e-30).log()).sum()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return *(saved * gradients[0] for saved in ctx.saved_tensors), *[None] * 5
