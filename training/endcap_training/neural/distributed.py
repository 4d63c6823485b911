"""Data-parallel training under `torchrun`.

Rank 0 alone reads the data and the store, watches the clock and the scores, updates the weights and publishes. The
other ranks are workers: they only answer a batch and the weights with a gradient, so there is nothing to disagree
about. `DistributedDataParallel` would instead need every rank to take each decision, in step with the others.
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
from endcap_training.neural.device import DeviceName, choose_device

RANK_ZERO_TIMEOUT = timedelta(minutes=10)  # it waits for one step at most
WORKER_TIMEOUT = timedelta(days=365)  # they wait through all that rank 0 does alone, and between trainings


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


@contextmanager
def on_rank_zero(device_name: DeviceName | None = None) -> Iterator[None]:
    """Only rank 0 enters the block. The other processes work for it until it leaves, and then exit."""
    if not dist.is_torchelastic_launched():
        yield
        return
    is_worker = os.environ["RANK"] != "0"
    with _exit_on_failure():
        if device_name != "cpu" and torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        device = choose_device(device_name)
        backend = "gloo" if device.type == "cpu" else "cpu:gloo,cuda:nccl"
        dist.init_process_group(backend, timeout=WORKER_TIMEOUT if is_worker else RANK_ZERO_TIMEOUT)
        _check_same_device(device)
        if is_worker:
            _run_worker(device)
            dist.destroy_process_group()
            sys.exit()
    yield
    _broadcast({"do": "stop"})
    dist.destroy_process_group()


def broadcast_model(model: Model) -> None:
    """Have the workers build this model, on its interactions, for the steps that follow."""
    if world_size() == 1:
        return
    name = next(name for name, model_class in MODELS.items() if model_class is type(model))
    settings = model.config.model_dump(mode="json")
    interactions = {field.name: getattr(model.interactions, field.name) for field in fields(model.interactions)}
    _broadcast({"do": "build", "name": name, "settings": settings, "seed": torch.initial_seed()}, interactions)


def backward(model: Model, batches: Sequence[Tensor]) -> float:
    """Set the gradients to their mean over the batches, one for each process. Returns the mean loss."""
    if world_size() == 1:
        return _local_backward(model, batches[0]).item()
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    worker_batches = {str(rank): batch for rank, batch in enumerate(batches) if rank}
    _broadcast({"do": "step", "epoch": model.epoch}, {"weights": weights, **worker_batches})
    with _exit_on_failure():
        mean = _reduced_backward(model, batches[0]).div_(world_size())
    sizes = [weight.numel() for weight in model.parameters()]
    *gradients, loss = mean.split([*sizes, 1])
    for weight, gradient in zip(model.parameters(), gradients, strict=True):
        if weight.grad is not None:
            weight.grad = gradient.view_as(weight)
    return float(loss)


def _check_same_device(device: torch.device) -> None:
    gpus = torch.tensor(int(device.type == "cuda"))
    dist.all_reduce(gpus)
    if 0 < gpus < world_size():
        raise RuntimeError("only some ranks have a GPU that works. Use --device cpu.")


def _run_worker(device: torch.device) -> None:
    while True:
        match _receive(device):
            case {"do": "build", "name": name, "settings": settings, "seed": seed}, data:
                torch.manual_seed((seed + dist.get_rank()) % 2**64)
                model_class = MODELS[name]
                model = model_class(model_class.config_class(**settings), Interactions(**data)).to(device)
            case {"do": "step", "epoch": epoch}, data:
                model.epoch = epoch
                torch.nn.utils.vector_to_parameters(data["weights"], model.parameters())
                _reduced_backward(model, data[str(dist.get_rank())])
            case _:
                return


def _local_backward(model: Model, batch: Tensor) -> Tensor:
    model.train().zero_grad()
    loss = model.loss(batch)
    loss.backward()
    return loss.detach()


def _reduced_backward(model: Model, batch: Tensor) -> Tensor:
    """Every gradient and then the loss, concatenated. Rank 0 gets their sums over the processes."""
    loss = _local_backward(model, batch)
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in model.parameters()]
    total = torch.cat([part.flatten() for part in (*gradients, loss)])
    dist.reduce(total, dst=0)
    return total


def _broadcast(command: Mapping[str, Any], data: Mapping[str, Any] = {}) -> None:
    """Send JSON with the command, the plain data and the tensors' layouts, then the tensors. torch's way is pickle."""
    tensors = {name: value.contiguous() for name, value in data.items() if torch.is_tensor(value)}
    plain = {name: value for name, value in data.items() if name not in tensors}
    layouts = {name: (list(value.shape), str(value.dtype).removeprefix("torch.")) for name, value in tensors.items()}
    header = torch.frombuffer(bytearray(orjson.dumps([command, plain, layouts])), dtype=torch.uint8)
    with _exit_on_failure():
        for tensor in (torch.tensor(len(header)), header, *tensors.values()):
            dist.broadcast(tensor, src=0)


def _receive(device: torch.device) -> tuple[dict[str, Any], dict[str, Any]]:
    """The command and the data of rank 0's next `_broadcast`."""

    def receive_into(tensor: Tensor) -> Tensor:
        dist.broadcast(tensor, src=0)
        return tensor

    header_size = int(receive_into(torch.tensor(0)))
    header = receive_into(torch.empty(header_size, dtype=torch.uint8))
    command, data, layouts = orjson.loads(header.numpy().data)
    for name, (shape, dtype) in layouts.items():
        data[name] = receive_into(torch.empty(shape, dtype=getattr(torch, dtype), device=device))
    return command, data


@contextmanager
def _exit_on_failure() -> Iterator[None]:
    """After a failure in here the processes are out of step, so even `--every` must stop."""
    try:
        yield
    except Exception as error:
        sys.exit(f"Error: Rank {os.environ['RANK']} stops, since it or another process of the training failed: {error}")
