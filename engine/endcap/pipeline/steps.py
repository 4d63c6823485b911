"""Work that can be interrupted, so that one heavy request doesn't hold up a worker's others.

Such work is a generator that yields between steps, each of which takes some milliseconds, and returns its result.
Between two steps the catalogue may change and grow, but an item keeps its index.
"""

import asyncio
import time
from collections.abc import Generator
from typing import TypeVar

Value = TypeVar("Value")
Steps = Generator[None, None, Value]

SLICE_SECONDS = 0.005
# A plain request needs several turns of the event loop and a reply from the store, so one turn would be too little.
PAUSE_SECONDS = 0.002


def finish(steps: Steps[Value]) -> Value:
    try:
        while True:
            next(steps)
    except StopIteration as end:
        result: Value = end.value
        return result


async def finish_with_pauses(steps: Steps[Value]) -> Value:
    try:
        while True:
            slice_end = time.perf_counter() + SLICE_SECONDS
            next(steps)
            while time.perf_counter() < slice_end:
                next(steps)
            await asyncio.sleep(PAUSE_SECONDS)
    except StopIteration as end:
        result: Value = end.value
        return result
