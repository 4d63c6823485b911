"""The memory that training took, as CRRU counts it."""

import resource
import sys

import torch


def peak_memory() -> tuple[str, float]:
    """Whose peak it is, and its megabytes. CRRU asks for the GPU's; without one, the process's stands in."""
    if torch.cuda.is_initialized() and torch.cuda.max_memory_allocated():
        return "gpu", torch.cuda.max_memory_allocated() / 2**20
    unit = 1 if sys.platform == "darwin" else 1024  # bytes
    return "process", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20
