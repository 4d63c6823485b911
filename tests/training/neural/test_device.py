import logging

import pytest
import torch

from endcap.errors import InputError
from endcap_training.neural import device

CPU = torch.device("cpu")


@pytest.fixture
def broken_gpu(monkeypatch):
    """torch lists a GPU, and then fails to use it."""
    if torch.cuda.is_available():
        pytest.skip("this machine's GPU works")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)


def test_a_listed_gpu_that_fails_its_trial_leaves_the_training_to_the_cpu(broken_gpu, caplog):
    with caplog.at_level(logging.WARNING, "endcap"):
        assert device.choose_device() == CPU
    assert "Training on the CPU, because a trial step on the GPU failed" in caplog.text


def test_asking_for_a_gpu_that_fails_is_an_error(broken_gpu):
    with pytest.raises(InputError, match=r"use --device cpu\. A trial step failed"):
        device.choose_device("cuda")


def test_asking_for_the_cpu_tries_no_gpu(broken_gpu, caplog):
    assert device.choose_device("cpu") == CPU
    assert not caplog.text


def test_without_a_gpu_the_default_is_quiet_and_asking_for_one_is_an_error(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert device.choose_device() == CPU
    assert not caplog.text
    with pytest.raises(InputError, match="The device cuda can't be used: this torch"):
        device.choose_device("cuda")


def test_the_trial_passes_on_a_device_that_works_and_draws_none_of_the_callers_random_numbers():
    before = torch.get_rng_state()
    device.take_trial_steps(CPU)
    assert torch.get_rng_state().equal(before)
