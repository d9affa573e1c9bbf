import asyncio
import threading

import pytest

from gridhelm.runtime.threads import MOST_HUNG_THREADS, Batches, ThreadPool


def test_a_hung_thread_is_replaced_and_work_that_timed_out_waiting_never_runs():
    hung, release, ran = threading.Event(), threading.Event(), []

    async def scenario():
        pool = ThreadPool(threads=1)
        first = asyncio.create_task(pool.run(lambda: hung.set() or release.wait(), 1))
        await asyncio.to_thread(hung.wait)
        for late in (pool.run(lambda: ran.append("late"), 0), first):
            with pytest.raises(TimeoutError):
                await late
        await pool.run(lambda: ran.append("next"), 30)
        release.set()

    asyncio.run(scenario())
    assert ran == ["next"]


def test_what_arrives_during_a_write_shares_the_next():
    writing, release = threading.Event(), threading.Event()

    def write(items):
        writing.set()
        release.wait()
        return items

    async def scenario():
        batches = Batches(write, 30)
        first = asyncio.create_task(batches.add(0, 30))
        await asyncio.to_thread(writing.wait)
        asyncio.get_running_loop().call_soon(release.set)
        return await asyncio.gather(first, batches.add(1, 30), batches.add(2, 30))

    assert asyncio.run(scenario()) == [[0], [1, 2], [1, 2]]


def test_hung_threads_do_not_pile_up_without_end():
    release, begun = threading.Event(), threading.Semaphore(0)

    async def scenario():
        pool = ThreadPool(threads=1)
        for _ in range(1 + MOST_HUNG_THREADS):
            hung = asyncio.create_task(pool.run(lambda: begun.release() or release.wait()))
            await asyncio.to_thread(begun.acquire)
            hung.cancel()
        with pytest.raises(TimeoutError):
            await pool.run(int, 0.1)
        release.set()

    asyncio.run(scenario())
