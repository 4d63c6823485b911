"""A time limit that doesn't blame what is awaited for the event loop's own delays."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

Result = TypeVar("Result")

TICKS = 10


async def within(seconds: float, work: Awaitable[Result]) -> Result:
    """As `asyncio.wait_for`, but the time runs out in ticks, and at most one passes in a turn of the loop.

    Under overload one turn can outlast the limit, while the store's reply lies unread in its socket.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def tick(ticks_left: int) -> None:
        nonlocal timer
        if ticks_left:
            timer = loop.call_later(seconds / TICKS, tick, ticks_left - 1)
        else:
            limit.reschedule(0)

    async with asyncio.timeout(None) as limit:
        timer = loop.call_later(seconds / TICKS, tick, TICKS - 1)
        try:
            return await work
        finally:
            timer.cancel()
