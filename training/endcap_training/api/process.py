"""Sets the caller's process up for a training, and puts it back afterwards."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from endcap.caller_state import imports_contained
from endcap_training.neural.variables import TORCH_VARIABLES


@contextmanager
def set_up_for_training() -> Iterator[None]:
    with imports_contained():
        for name, value in TORCH_VARIABLES.items():
            os.environ.setdefault(name, value)

        import torch
        from threadpoolctl import ThreadpoolController

        # NumPy's threads and torch's each spin while the others work, which made fitting a ranker three times slower.
        with ThreadpoolController().select(internal_api="openblas").limit(limits=1), torch.enable_grad():
            yield
