"""Keeping what is worked out once a day."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


class DailyCache(Generic[Result]):
    """An object's own `lru_cache`. Pickled for a backtest's workers, it arrives empty."""

    def __init__(self, work: Callable[..., Result], size: int) -> None:
        self._work, self._size, self._cached = work, size, lru_cache(size)(work)

    def __call__(self, *key: Hashable) -> Result:
        return self._cached(*key)

    def __reduce__(self) -> tuple[Any, ...]:
        return DailyCache, (self._work, self._size)
