"""Data-parallel training under `torchrun`.

Rank 0 leads: it alone reads the data and the store, watches the clock and the scores, updates the weights and
publishes. The others only answer a batch and the weights with a gradient, so there is nothing to disagree about.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from datetime import timedelta
from typing import Any

import orjson
import torch
import torch.distributed as dist

# Imported later, as an optimiser would, this keeps the group and its threads alive, and they can abort the exit.
import torch.distributed.nn
from torch import Tensor

from endcap_models.base import Model
from endcap_models.interactions import Interactions
from endcap_models.registry import MODELS

# The leader waits for one step at most. The others also wait through all that it does alone, and between trainings.
LEADER_WAITS, HELPER_WAITS = timedelta(minutes=10), timedelta(days=365)


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


@contextmanager
def leading() -> Iterator[None]:
    """Only the leader enters the block. The other processes help it until it leaves, and then exit."""
    if not dist.is_torchelastic_launched():
        yield
        return
    leads, device = os.environ["RANK"] == "0", torch.device("cpu")
    with _together():
        if torch.cuda.is_available():
            torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
        backend = "gloo" if device.type == "cpu" else "cpu:gloo,cuda:nccl"
        dist.init_process_group(backend, timeout=LEADER_WAITS if leads else HELPER_WAITS)
        if not leads:
            _help(device)
            dist.destroy_process_group()
            sys.exit()
    yield
    _send({"do": "stop"})
    dist.destroy_process_group()


def share(model: Model) -> None:
    """Have the others build this model, on its log, for the steps that follow."""
    if size() > 1:
        name = next(name for name, kind in MODELS.items() if kind is type(model))
        settings = model.config.model_dump(mode="json")
        log = {field.name: getattr(model.log, field.name) for field in fields(model.log)}
        _send({"do": "build", "name": name, "settings": settings, "seed": torch.initial_seed()}, log)


def backward(model: Model, batches: Sequence[Tensor]) -> float:
    """Set the gradients to their mean over the batches, one for each process. Returns the mean loss."""
    if size() == 1:
        return _own_backward(model, batches[0]).item()
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    _send(
        {"do": "step", "epoch": model.epoch},
        {"weights": weights} | {str(rank): batch for rank, batch in enumerate(batches) if rank},
    )
    with _together():
        mean = _summed_backward(model, batches[0]).div_(size())
    *gradients, loss = mean.split([*(weight.numel() for weight in model.parameters()), 1])
    for weight, gradient in zip(model.parameters(), gradients, strict=True):
        if weight.grad is not None:
            weight.grad = gradient.view_as(weight)
    return float(loss)


def _help(device: torch.device) -> None:
    while True:
        match _receive(device):
            case {"do": "build", "name": name, "settings": settings, "seed": seed}, parts:
                torch.manual_seed((seed + dist.get_rank()) % 2**64)
                model = MODELS[name](MODELS[name].config_class(**settings), Interactions(**parts)).to(device)
            case {"do": "step", "epoch": epoch}, parts:
                model.epoch = epoch
                torch.nn.utils.vector_to_parameters(parts["weights"], model.parameters())
                _summed_backward(model, parts[str(dist.get_rank())])
            case _:
                return


def _own_backward(model: Model, batch: Tensor) -> Tensor:
    model.train().zero_grad()
    (loss := model.loss(batch)).backward()
    return loss.detach()


def _summed_backward(model: Model, batch: Tensor) -> Tensor:
    """Every gradient and then the loss, end to end. The leader gets their sums over the processes."""
    loss = _own_backward(model, batch)
    gradients = (torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in model.parameters())
    dist.reduce(total := torch.cat([part.flatten() for part in (*gradients, loss)]), dst=0)
    return total


def _send(order: Mapping[str, Any], parts: Mapping[str, Any] = {}) -> None:
    """JSON with the order, the plain parts and the tensors' layouts, then the tensors: torch's own way is pickle."""
    tensors = {name: part.contiguous() for name, part in parts.items() if torch.is_tensor(part)}
    plain = {name: part for name, part in parts.items() if name not in tensors}
    layouts = {name: (list(part.shape), str(part.dtype).removeprefix("torch.")) for name, part in tensors.items()}
    text = torch.frombuffer(bytearray(orjson.dumps([order, plain, layouts])), dtype=torch.uint8)
    with _together():
        for tensor in (torch.tensor(len(text)), text, *tensors.values()):
            dist.broadcast(tensor, src=0)


def _receive(device: torch.device) -> tuple[dict[str, Any], dict[str, Any]]:
    def filled(tensor: Tensor) -> Tensor:
        dist.broadcast(tensor, src=0)
        return tensor

    text = filled(torch.empty(int(filled(torch.tensor(0))), dtype=torch.uint8))
    order, parts, layouts = orjson.loads(text.numpy().data)
    for name, (shape, dtype) in layouts.items():
        parts[name] = filled(torch.empty(shape, dtype=getattr(torch, dtype), device=device))
    return order, parts


@contextmanager
def _together() -> Iterator[None]:
    """After a failure in here the processes are out of step, so even `--every` must stop."""
    try:
        yield
    except Exception as error:
        sys.exit(f"Error: Rank {os.environ['RANK']} stops, since it or another process of the training failed: {error}")
