"""Long work on the event loop, in batches small enough that requests are answered between them.

A thread would be worse for work in Python: the loop would wait 5 ms for the interpreter's lock at each system call.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

BATCH_SIZE = 250  # values that take a few microseconds each


def batched(values: Iterable[T], size: int = BATCH_SIZE) -> Iterator[list[T]]:
    remaining = iter(values)
    while batch := list(islice(remaining, size)):
        yield batch


async def in_batches(values: Iterable[T], size: int = BATCH_SIZE) -> AsyncIterator[list[T]]:
    """The values in batches, with a pause after each full one."""
    for batch in batched(values, size):
        yield batch
        if len(batch) == size:
            await asyncio.sleep(0)
