"""What training costs, as CRRU counts it."""

import resource
import sys

import torch
from rich.progress import Progress

from endcap.manifest import Manifest
from endcap_models.registry import MODELS
from endcap_training.dataset import Dataset
from endcap_training.fit import fit_models

TRIAL_SECONDS = 1


def peak_memory() -> tuple[str, float]:
    """Whose peak it is, and its megabytes. CRRU asks for the GPU's; without one, the process's stands in."""
    if torch.cuda.is_available() and (peak := torch.cuda.max_memory_allocated()):
        return "gpu", peak / 2**20
    return "process", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)


def epoch_seconds(dataset: Dataset, manifest: Manifest) -> dict[str, float]:
    """For each of the release's neural models, from a short trial, since a release doesn't record its epochs."""
    settings = {name: entry.settings for name, entry in manifest.sources.items() if name in MODELS}
    if not settings:
        return {}
    budget, quiet = TRIAL_SECONDS * len(settings), Progress(disable=True)
    trials = fit_models(dataset, list(settings), seed=manifest.seed, budget=budget, settings=settings, progress=quiet)
    return {
        name: trial.curve[-1]["seconds"] / trial.curve[-1]["epoch"] for name, trial in trials.items() if trial.curve
    }
