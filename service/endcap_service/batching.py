"""Turns concurrent requests into batches."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from endcap.errors import EndcapError, StoreError
from endcap_service.metrics import BATCHES, SHED, STORE_ERRORS
from endcap_service.problems import HTTPError

Job = TypeVar("Job")
Result = TypeVar("Result")

ENOUGH = 16  # jobs; a larger batch saves little more
LONGEST_WAIT = 1.0  # seconds; while a job has waited longer, new ones are turned away


class Batcher(Generic[Job, Result]):
    """One batch runs at a time, and whatever came meanwhile is the next. No timer, so a lone request never waits."""

    def __init__(
        self,
        kind: str,
        run: Callable[[list[Job]], Awaitable[Sequence[Result | EndcapError]]],
        cost: Callable[[Job], int],
        budget: int,
    ) -> None:
        self._run, self._cost, self._budget = run, cost, budget
        self._observe = BATCHES.labels(kind).observe
        self._waiting: deque[tuple[Job, asyncio.Future[Result], float]] = deque()
        self._task: asyncio.Task[None] | None = None

    def admit(self) -> None:
        """Turn a request away if the queue stands too long. It is cheapest before anything has been parsed."""
        if self._waiting and time.monotonic() - self._waiting[0][2] > LONGEST_WAIT:
            SHED.inc()
            raise HTTPError(503, "The service is overloaded.")

    def submit(self, job: Job) -> asyncio.Future[Result]:
        self.admit()
        loop = asyncio.get_running_loop()
        self._waiting.append((job, future := loop.create_future(), time.monotonic()))
        if self._task is None:
            self._task = loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._gather()
                batch, spent = [], 0
                while self._waiting and spent < self._budget:
                    batch.append(self._waiting.popleft())
                    spent += self._cost(batch[-1][0])
                self._observe(len(batch))
                await self._settle(batch)
        finally:
            self._task = None

    async def _gather(self) -> None:
        """Give the event loop turns while they bring more jobs. They also let the last batch's replies out."""
        count = -1
        while count < len(self._waiting) < ENOUGH:
            count = len(self._waiting)
            # One turn reads the sockets, and the next runs what was read.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        await asyncio.sleep(0)

    async def _settle(self, batch: list[tuple[Job, asyncio.Future[Result], float]]) -> None:
        results: Sequence[Result | Exception]
        try:
            results = await self._run([job for job, _, _ in batch])
        except StoreError as error:
            STORE_ERRORS.inc()
            # Those still waiting would each wait as long again for the same failure.
            batch += self._waiting
            self._waiting.clear()
            results = [StoreError(*error.args) for _ in batch]
        except Exception as error:
            if len(batch) > 1:  # one bad job never fails the others
                for alone in batch:
                    await self._settle([alone])
                return
            results = [error]
        for (_, future, _), result in zip(batch, results, strict=True):
            if future.done():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
