"""Turns concurrent requests into batches."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Generic, TypeVar

from endcap.errors import EndcapError, StoreError
from endcap_service.metrics import BATCHES, SHED, STORE_ERRORS
from endcap_service.problems import HTTPError

Job = TypeVar("Job")
Result = TypeVar("Result")

ENOUGH = 64  # jobs; a larger batch saves little more
LONGEST_WAIT = 1.0  # seconds; while a job has waited longer, new ones are turned away

Waiting = tuple[Job, asyncio.Future[Result], int, float]  # a job, its result, its cost and when it came


class Batcher(Generic[Job, Result]):
    """One batch runs at a time, and whatever came meanwhile is the next. No timer, so a lone request never waits.

    Jobs of one group are cheaper together, and run in the order they came. Groups take turns, and each adds its first
    job's `setup` to a batch's cost. A batch is full once that reaches the budget.
    """

    def __init__(
        self,
        kind: str,
        run: Callable[[list[Job]], Awaitable[Sequence[Result | EndcapError]]],
        budget: int,
        setup: Callable[[Job], int] = lambda _: 0,
    ) -> None:
        self._run, self._budget, self._setup = run, budget, setup
        self._observe = BATCHES.labels(kind).observe
        self._groups: dict[Hashable, deque[Waiting[Job, Result]]] = {}  # none is empty
        self._count = 0
        self._task: asyncio.Task[None] | None = None

    def admit(self) -> None:
        """Turn a request away if the queue stands too long. It is cheapest before anything has been parsed."""
        if self._groups:
            self._refuse_if_stale(next(iter(self._groups.values())))

    def _refuse_if_stale(self, queue: deque[Waiting[Job, Result]]) -> None:
        if time.monotonic() - queue[0][3] > LONGEST_WAIT:
            SHED.pending += 1
            raise HTTPError(503, "The service is overloaded.")

    def submit(self, job: Job, cost: int = 1, group: Hashable = None) -> asyncio.Future[Result]:
        if queue := self._groups.get(group):
            self._refuse_if_stale(queue)
        else:
            self.admit()
            queue = self._groups[group] = deque()
        loop = asyncio.get_running_loop()
        queue.append((job, future := loop.create_future(), cost, time.monotonic()))
        self._count += 1
        if self._task is None:
            self._task = loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        try:
            while self._groups:
                await self._gather()
                self._observe(len(batch := self._take(self._budget)))
                await self._settle(batch)
        finally:
            self._task = None

    def _take(self, budget: float) -> list[Waiting[Job, Result]]:
        batch, spent = [], 0
        while self._groups and spent < budget:
            queue = self._groups.pop(group := next(iter(self._groups)))
            setup, own = self._setup(queue[0][0]), 0
            while queue and own < budget:  # a group that was cut short by the others would pay its setup again
                batch.append(waiting := queue.popleft())
                own += waiting[2]
            spent += setup + own
            if queue:
                self._groups[group] = queue
        self._count -= len(batch)
        return batch

    async def _gather(self) -> None:
        """Give the event loop turns while they bring more jobs. They also let the last batch's replies out."""
        while True:
            count = self._count
            # One turn reads the sockets, and the next runs what was read.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            if not count < self._count < ENOUGH:
                return

    async def _settle(self, batch: list[Waiting[Job, Result]]) -> None:
        results: Sequence[Result | Exception]
        try:
            results = await self._run([job for job, _, _, _ in batch])
        except StoreError as error:
            STORE_ERRORS.inc()
            # Those still waiting would each wait as long again for the same failure.
            batch += self._take(math.inf)
            results = [StoreError(*error.args) for _ in batch]
        except Exception as error:
            if len(batch) > 1:  # one bad job never fails the others
                for alone in batch:
                    await self._settle([alone])
                return
            results = [error]
        for (_, future, _, _), result in zip(batch, results, strict=True):
            if future.done():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
