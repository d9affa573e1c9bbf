"""Blocking work, off the event loop, that can be given up on."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import anyio

MOST_HUNG_THREADS = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


class ThreadPool:
    """Unlike in a ThreadPoolExecutor, a thread that hangs is replaced, and does not hold up the exit."""

    def __init__(self, threads: int) -> None:
        self._awaited = asyncio.Semaphore(threads)
        self._running = anyio.CapacityLimiter(threads + MOST_HUNG_THREADS)

    async def run(self, work: Callable[[], Result], timeout_s: float | None = None) -> Result:
        """Raises TimeoutError. Work that is still waiting for a thread by then never runs."""
        async with asyncio.timeout(timeout_s), self._awaited:
            return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._running)


class Batches(Generic[Item, Result]):
    """Group commit: what arrives during one write goes into the next, and shares its result."""

    def __init__(self, write: Callable[[Sequence[Item]], Result], hung_after_s: float) -> None:
        self._write, self._hung_after_s = write, hung_after_s
        self._thread = ThreadPool(threads=1)
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._writing: asyncio.Task[None] | None = None

    async def add(self, item: Item, timeout_s: float) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        self._writing = self._writing or asyncio.create_task(self._write_all())
        async with asyncio.timeout(timeout_s):
            return await future

    async def _write_all(self) -> None:
        while batch := [(item, future) for item, future in self._waiting if not future.done()]:
            self._waiting = []
            await self._write_batch(batch)
        self._waiting, self._writing = [], None

    async def _write_batch(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        items = [item for item, _ in batch]
        result, error = None, None
        try:
            result = await self._thread.run(lambda: self._write(items), self._hung_after_s)
        except Exception as failure:
            error = failure
        for _, future in batch:
            _settle(future, result, error)


def _settle(future: asyncio.Future[Any], result: object, error: Exception | None) -> None:
    if future.done():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)
