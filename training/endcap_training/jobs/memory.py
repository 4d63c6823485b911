"""The memory that training took, as CRRU counts it."""

import resource
import sys

import torch


def peak_memory() -> tuple[str, float]:
    """Whose peak it is, and its megabytes. CRRU asks for the GPU's; without one, the process's stands in."""
    if torch.cuda.is_available() and (peak := torch.cuda.max_memory_allocated()):
        return "gpu", peak / 2**20
    return "process", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)
