"""Two processes on loopback. Run as a script, this file is one of them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import shop
from endcap.release.repository import LocalRepository
from endcap_models.registry import MODELS
from endcap_training.neural import distributed
from harness import ENDCAP, environment, free_port
from logs import log_of, model_of, tastes

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}


def rendezvous(size):
    """What torchrun would set, but for the rank."""
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    return environment(TORCHELASTIC_RUN_ID="test", WORLD_SIZE=str(size), **place, **LOOPBACK)


def test_torchrun_publishes_one_release_as_good_as_one_process_does(tmp_path):
    first = shop.trained(tmp_path / "alone", shop.events(), models=["lightgcn"])
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    place = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    train = ["train", first / "events.csv", "--dir", tmp_path, "--models", "lightgcn", "--json"]
    command = [*torchrun, *place, ENDCAP, *train]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(**LOOPBACK), timeout=300)
    assert done.returncode == 0, done.stderr
    together = json.loads(done.stdout)
    (alone,) = LocalRepository(first).releases()
    assert [release.id for release in LocalRepository(tmp_path).releases()] == [together["id"]]
    scores = together["sources"]["lightgcn"]["scores"]
    usual = alone.sources["lightgcn"].scores
    assert scores != usual
    assert scores == pytest.approx(usual, rel=0.05)


def test_gradients_are_the_mean_of_the_ranks_and_a_lost_rank_stops_the_training():
    variables = rendezvous(2)
    variables["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with (
        subprocess.Popen([sys.executable, __file__], env=variables | {"RANK": "1"}) as worker,
        subprocess.Popen([sys.executable, __file__], env=variables | {"RANK": "0"}, text=True, **pipes) as rank_zero,
    ):
        try:
            agreed = rank_zero.stdout.readline().split()
        finally:
            worker.kill()
        worker.wait()
        _, errors = rank_zero.communicate("\n", timeout=60)
    assert agreed == list(MODELS), errors
    assert rank_zero.returncode == 1
    assert "Error: Rank 0 stops" in errors
    assert "Traceback" not in errors


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_thread_of_the_group_is_left_to_abort_the_exit():
    script = """
import pathlib, torch
from endcap_training.neural import distributed
with distributed.on_rank_zero():
    torch.optim.SGD([torch.ones(1)])
print([path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm") if "gloo" in path.read_text()])"""
    variables = rendezvous(1) | {"RANK": "0"}
    assert subprocess.check_output([sys.executable, "-c", script], env=variables, text=True, timeout=60) == "[]\n"


def gradient(model, batch, state):
    torch.set_rng_state(state)
    return torch.autograd.grad(model.train().loss(batch), list(model.parameters()), materialize_grads=True)


def run_rank_zero():
    """The other rank was given no data, and starts from other weights."""
    for name in MODELS:
        model = model_of(name, log_of(tastes(length=6), items=80), batch_size=64)
        model.set_data(log_of(tastes(), items=80))
        torch.manual_seed(7)
        distributed.broadcast_model(model)
        model.epoch = 3
        batches = model.batches()[:2]
        torch.manual_seed(8)
        type(model)(model.config, model.interactions)  # draws what the other rank's model did
        theirs = gradient(model, batches[1], torch.get_rng_state())
        state = torch.manual_seed(0).get_state()
        ours = gradient(model, batches[0], state)
        torch.set_rng_state(state)
        distributed.backward(model, batches)
        for weight, one, other in zip(model.parameters(), ours, theirs, strict=True):
            assert_close(torch.zeros_like(one) if weight.grad is None else weight.grad, (one + other) / 2)
    print(*MODELS, flush=True)
    input()
    distributed.backward(model, batches)


if __name__ == "__main__":
    with distributed.on_rank_zero():
        run_rank_zero()
