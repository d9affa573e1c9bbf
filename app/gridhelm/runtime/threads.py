"""Blocking work, off the event loop, that can be given up on."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

MOST_HUNG_THREADS = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(slots=True)
class _Job:
    work: Callable[[], Any]
    future: asyncio.Future[Any]
    outcome: SimpleQueue[tuple[Any, Exception | None]] = field(default_factory=SimpleQueue)
    stood_by: bool = False
    started: bool = False
    replaced: bool = False

    def stand_by(self, seconds: float) -> None:
        with suppress(Empty):
            _settle(self.future, *self.outcome.get(timeout=seconds))
            return
        self.stood_by = False
        # The work may have ended between the last two lines, and then it wakes nobody.
        with suppress(Empty):
            _settle(self.future, *self.outcome.get_nowait())


class ThreadPool:
    """Unlike in a ThreadPoolExecutor, a thread that hangs is replaced, and does not hold up the exit."""

    def __init__(self, name: str, threads: int) -> None:
        self._name, self._threads, self._hung = name, threads, 0
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        for _ in range(threads):
            self._start_thread()

    async def run(self, work: Callable[[], Result], timeout_s: float, stand_by_s: float = 0.0) -> Result:
        """Raises TimeoutError. Work that has not begun by then never does.

        For the first `stand_by_s` the loop does nothing else. Short work ends far sooner that way than when
        two threads hand the interpreter back and forth.
        """
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        job = _Job(work, future, stood_by=stand_by_s > 0)
        timer = loop.call_later(timeout_s, self._give_up, job)
        if job.stood_by:
            self._jobs.put(job)
            job.stand_by(min(stand_by_s, timeout_s))
        else:
            # Woken any sooner, the thread would only wait for this one to let go of the interpreter.
            loop.call_soon(self._jobs.put, job)
        try:
            return await future
        finally:
            timer.cancel()

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)

    def _start_thread(self) -> None:
        threading.Thread(target=self._serve, name=self._name, daemon=True).start()

    def _serve(self) -> None:
        while job := self._jobs.get():
            if job.future.done():
                continue
            job.started = True
            result, error = None, None
            try:
                result = job.work()
            except Exception as failure:
                error = failure
            job.outcome.put((result, error))
            if not job.stood_by:
                with suppress(RuntimeError):  # The loop has closed.
                    job.future.get_loop().call_soon_threadsafe(self._finish, job, result, error)

    def _finish(self, job: _Job, result: object, error: Exception | None) -> None:
        if job.replaced:
            self._hung -= 1
            self._jobs.put(None)
        _settle(job.future, result, error)

    def _give_up(self, job: _Job) -> None:
        if job.started and not job.future.done() and self._hung < MOST_HUNG_THREADS:
            job.replaced = True
            self._hung += 1
            self._start_thread()
        _settle(job.future, None, TimeoutError("no answer in time"))


class Batches(Generic[Item, Result]):
    """Group commit: what arrives during one write goes into the next, and shares its result."""

    def __init__(self, name: str, write: Callable[[Sequence[Item]], Result], hung_after_s: float) -> None:
        self._write, self._hung_after_s = write, hung_after_s
        self._thread = ThreadPool(name, threads=1)
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._writing: asyncio.Task[None] | None = None

    async def add(self, item: Item, timeout_s: float) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        self._writing = self._writing or asyncio.create_task(self._write_all())
        async with asyncio.timeout(timeout_s):
            return await future

    def close(self) -> None:
        self._thread.close()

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
