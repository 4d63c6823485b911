"""The Python API runs in the caller's process, and must leave it as it was."""

import os
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def imports_contained() -> Iterator[None]:
    """Take back what libraries do when they are imported: add variables and warning filters, and draw numbers."""
    variables = set(os.environ)
    random_state = random.getstate()
    try:
        with warnings.catch_warnings():
            yield
    finally:
        random.setstate(random_state)
        for name in os.environ.keys() - variables:
            del os.environ[name]
