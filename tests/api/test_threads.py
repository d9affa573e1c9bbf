import asyncio
import threading
import time

import pytest

from gridhelm.runtime.threads import Batches, ThreadPool


def test_a_hung_thread_is_replaced_and_work_that_timed_out_waiting_never_runs():
    hung, release, ran = threading.Event(), threading.Event(), []

    async def scenario():
        pool = ThreadPool("test", threads=1)
        first = asyncio.create_task(pool.run(lambda: hung.set() or release.wait(), 1))
        await asyncio.to_thread(hung.wait)
        for late in (pool.run(lambda: ran.append("late"), 0), first):
            with pytest.raises(TimeoutError):
                await late
        await pool.run(lambda: ran.append("next"), 30)
        release.set()
        pool.close()

    asyncio.run(scenario())
    assert ran == ["next"]


def test_what_arrives_during_a_write_shares_the_next():
    writing, release = threading.Event(), threading.Event()

    def write(items):
        writing.set()
        release.wait()
        return items

    async def scenario():
        batches = Batches("test", write, 30)
        first = asyncio.create_task(batches.add(0, 30))
        await asyncio.to_thread(writing.wait)
        asyncio.get_running_loop().call_soon(release.set)
        results = await asyncio.gather(first, batches.add(1, 30), batches.add(2, 30))
        batches.close()
        return results

    assert asyncio.run(scenario()) == [[0], [1, 2], [1, 2]]


@pytest.mark.parametrize("work_s", [0, 0.001, 0.002, 0.02])
def test_standing_by_loses_no_result_whenever_the_work_ends(work_s):
    async def scenario():
        pool = ThreadPool("test", threads=2)
        found = [await pool.run(lambda n=n: time.sleep(work_s) or n, 30, stand_by_s=0.001) for n in range(20)]
        with pytest.raises(ZeroDivisionError):
            await pool.run(lambda: time.sleep(work_s) or 1 / 0, 30, stand_by_s=0.001)
        pool.close()
        return found

    assert asyncio.run(scenario()) == list(range(20))
