"""One progress bar for steps that are taken in several processes."""

import multiprocessing
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

Advance = Callable[[int], object]


@contextmanager
def progress_bar(total_steps: int, *, shown: bool) -> Iterator[Advance]:
    """Yields a function that any process may call with the steps that it has done."""
    if not shown:
        yield lambda steps: None
        return
    with multiprocessing.Manager() as manager, tqdm(total=total_steps, unit="step", disable=None) as bar:
        done = manager.Queue()

        def follow() -> None:
            for steps in iter(done.get, None):
                bar.update(steps)

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield done.put
        finally:
            done.put(None)
            follower.join()
