"""What a site's stored calls leave to a later one. It is a function of those calls, in timestamp order."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from gridhelm.assets.past import KEPT_DAYS
from gridhelm.plant.site import Site
from gridhelm.runtime.recent_days import RecentDays
from gridhelm.storage.calls import Call, Place, StoredCalls
from gridhelm.storage.first_readings import FirstReadings
from gridhelm.storage.meter import Meter, counted_since_ms
from gridhelm.storage.meter_reading import REACH_MS
from gridhelm.storage.minutes import utc_midnight_ms, whole_minute_ms
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_MINUTE

MOST_CALLS = 32
"""A call that comes after so many later ones is not put in its place: the past is read again."""
CALLS_READ_EACH_WAY = 12
BEFORE_ALL = Place(-math.inf, -math.inf)

_place = attrgetter("place")


class Recollection(NamedTuple):
    """What the calls up to a place have left. To remember more, add it here and in `Past.read`."""

    place: Place
    recent: RecentDays
    meter: Meter | None
    """None for a site without demand charges."""
    call: Call | None = None
    """The one in that place."""

    @classmethod
    def empty(cls, site: Site) -> "Recollection":
        recent = RecentDays(site.step_minutes * MS_PER_MINUTE)
        return cls(BEFORE_ALL, recent, Meter(site) if site.demand_charges else None)

    def after(self, call: Call) -> "Recollection":
        recent = self.recent.after(int(call.place.time_ms), call.readings)
        return Recollection(call.place, recent, self.meter and self.meter.after(call.meter), call)


class Past:
    """The recollection after each call of an unbroken run. Once made, it is for the event loop alone."""

    def __init__(
        self, first: Recollection, calls: Iterable[Call] = (), reach_ms: tuple[float, float] | None = None
    ) -> None:
        """`reach_ms` is None unless it comes from the database.

        Calls before its first time do not bear on this run, and those from its second on are not in it.
        """
        self._run = [first]
        self.is_from_database = self._is_whole = reach_ms is not None
        self._since_ms, self._until_ms = reach_ms or (-math.inf, math.inf)
        for call in calls:
            self.add(call)

    @classmethod
    def read(cls, stored: StoredCalls, site: Site, time_ms: int) -> "Past":
        """Around that time."""
        earlier_ms = stored.times_ms(None, time_ms, CALLS_READ_EACH_WAY)
        later_ms = stored.times_ms(time_ms + 1, None, CALLS_READ_EACH_WAY)
        first_ms = min(earlier_ms, default=time_ms)
        until_ms = later_ms[-1] if len(later_ms) == CALLS_READ_EACH_WAY else math.inf
        # The run begins after a call, whose order may still stand.
        begins = Place(first_ms, math.inf if earlier_ms else -math.inf)
        _, recent, meter, _ = Recollection.empty(site)
        since_ms = utc_midnight_ms(first_ms) - KEPT_DAYS * MS_PER_DAY
        recent = RecentDays.of(recent.step_ms, FirstReadings.read(stored, since_ms, first_ms))
        if meter:
            meter, pruned_ms = Meter.stored(stored, site, first_ms, time_ms)
            since_ms = min(since_ms, counted_since_ms(site, first_ms) - REACH_MS)
            if pruned_ms is not None and pruned_ms > first_ms:
                begins = max(begins, Place(min(pruned_ms, whole_minute_ms(time_ms)), -math.inf))
                until_ms = time_ms + 1 if time_ms < pruned_ms else until_ms
        first = Recollection(begins, recent, meter)
        calls = stored.calls(first_ms, None if until_ms == math.inf else int(until_ms))
        for call in calls:
            if call.place < begins:
                first = first.after(call)._replace(place=begins)
        return cls(first, (call for call in calls if call.place > begins), (since_ms, until_ms))

    def knows(self, place: Place) -> bool:
        """Whether it has what every stored call has left to that place."""
        return self._is_whole and self._run[0].place < place and place.time_ms < self._until_ms

    def before(self, place: Place) -> Recollection | None:
        """Without a call in that very place, which a new one corrects. None before the run."""
        position = bisect_left(self._run, place, key=_place)
        return self._run[position - 1] if position else None

    def last_call(self, place: Place) -> Call | None:
        """In that place or before it."""
        return self._run[max(0, bisect_right(self._run, place, key=_place) - 1)].call

    def add(self, call: Call) -> None:
        """In any order, and any number of times."""
        run, position = self._run, bisect_left(self._run, call.place, key=_place)
        if not position:
            self._is_whole &= call.place.time_ms < self._since_ms
        elif call.place.time_ms < self._until_ms:
            calls = {each.place: each.call for each in run[position:] if each.call}
            if calls.setdefault(call.place, call).created_ms <= call.created_ms:
                calls[call.place] = call
                del run[position:]
                for place in sorted(calls):
                    run.append(run[-1].after(calls[place]))
                del run[:-MOST_CALLS]

    def stretch_to(self, place: Place) -> None:
        """It has stood in for a past that could not be read, and takes the calls from there on."""
        if place.time_ms >= self._until_ms:
            self._is_whole, self._until_ms = False, math.inf

    def under(self, site: Site) -> "Past":
        """A stand-in under another site file, until the past is read again."""
        last, empty = self._run[-1], Recollection.empty(site)
        recent = last.recent if last.recent.step_ms == empty.recent.step_ms else empty.recent
        meter = last.meter.under(site) if last.meter and empty.meter else empty.meter
        return Past(last._replace(recent=recent, meter=meter))
