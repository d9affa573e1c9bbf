"""A site's last stored calls: each leaves the next an order that stands, and the demand meter's count."""

import math
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter

from gridhelm.dispatch.order import Order
from gridhelm.plant.site import Site
from gridhelm.runtime.answer import Answer
from gridhelm.runtime.demand_meter import Count
from gridhelm.storage.queries import Row
from gridhelm.storage.tables import DecisionRow, to_ms

MOST_KEPT = 32


@dataclass(frozen=True, slots=True)
class LastCall:
    time_ms: int
    created_ms: int
    answer: Answer | None
    """None if it has been pruned."""
    count: Count | None
    """None for a site without demand charges."""

    @classmethod
    def of(cls, row: Row | DecisionRow, answer: Answer | None = None) -> "LastCall":
        answer = answer or (Answer.model_validate_json(row.answer) if row.answer else None)
        return cls(
            row.time_ms, row.created_ms, answer, Count.model_validate_json(row.demand) if row.demand else None
        )


class LastCalls:
    """For the event loop's thread only."""

    def __init__(self) -> None:
        self._by_time_ms: dict[int, LastCall] = {}
        """In the order in which they were learned of."""
        self._known_ms = (math.inf, math.inf)
        """For a time from the first and before the second, the database has no later call than those here."""

    def knows(self, time: datetime) -> bool:
        return self._known_ms[0] <= to_ms(time) < self._known_ms[1]

    def set_known(self, since_ms: float, until_ms: float) -> None:
        self._known_ms = since_ms, until_ms

    def add(self, call: LastCall) -> None:
        """Of two with one time, the later made stands."""
        held = self._by_time_ms.get(call.time_ms)
        if held is None or held.created_ms <= call.created_ms:
            self._by_time_ms.pop(call.time_ms, None)
            self._by_time_ms[call.time_ms] = call
        if len(self._by_time_ms) > MOST_KEPT:
            self._forget_one()

    def up_to(self, time: datetime) -> list[LastCall]:
        """In time order."""
        time_ms = to_ms(time)
        return [self._by_time_ms[each] for each in sorted(self._by_time_ms) if each <= time_ms]

    def _forget_one(self) -> None:
        newest_ms = max(self._by_time_ms.values(), key=attrgetter("created_ms", "time_ms")).time_ms
        lost_ms = next(each for each in self._by_time_ms if each != newest_ms)
        del self._by_time_ms[lost_ms]
        since_ms, until_ms = self._known_ms
        if lost_ms > newest_ms:
            self._known_ms = since_ms, min(until_ms, lost_ms)
        else:
            self._known_ms = max(since_ms, min(each for each in self._by_time_ms if each > lost_ms)), until_ms


def standing_order(site: Site, time: datetime, calls: list[LastCall]) -> Order | None:
    """That of the last call, unless it ran out over a step ago or was for other batteries."""
    answer = calls[-1].answer if calls else None
    if answer is None or time - answer.valid_until > site.step_length:
        return None
    order = answer.order
    return order if order.modes.keys() == {battery.name for battery in site.batteries} else None
