"""Working out the peaks and the interval's energy that a request leaves out.

Each decision stores the meter's count at its time, and the next call carries it on. So the site's last
decision is all that must survive, however long the billing period.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from pydantic import BaseModel

from gridhelm.assets.demand_charge import assumed_import_kw, metered
from gridhelm.assets.readings import LEAST_NOISE_KW
from gridhelm.assets.records import HOUR
from gridhelm.plant.decision import Notice
from gridhelm.plant.events import at_time
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm.runtime.answer import Answer
from gridhelm.storage.tables import from_ms, to_ms

LATE_CALL_MS = 60_000
"""A call this soon after the last decision ran out leaves no gap."""
WILD_SHARE_OF_IMPORT_LIMIT = 2


class Peak(NamedTuple):
    """Of two counts, the greater tuple is right: the site's later word wins, and then the higher peak."""

    sent_ms: int = 0
    """When the site last sent it in this period."""
    kw: float = 0.0


class Count(BaseModel):
    """The meter at one call. It is stored as JSON, so a new field needs a default."""

    time_ms: int
    peaks: dict[str, Peak] = {}
    interval_kwh: float = 0.0
    unseen_hours: float = 0.0
    """The part of the interval so far that `interval_kwh` knows nothing of."""
    measured_kw: float | None = None
    is_doubted: bool = False
    """The load may be a wild reading, and the decided import with it."""
    decided_kw: float = 0.0
    until_ms: int = 0
    """The end of the decision."""
    follows_ms: int | None = None
    """The time of the count that this one carries on."""
    unread_before_ms: int | None = None
    """Set while earlier counts may be in a database that could not be read."""

    def stored_with(self, answer: Answer) -> str:
        decision = {"decided_kw": max(0.0, answer.grid_kw), "until_ms": to_ms(answer.valid_until)}
        return self.model_copy(update=decision).model_dump_json(exclude_defaults=True)


def count_on(
    site: Site,
    request: DispatchRequest,
    state: State,
    earlier: Sequence[Count],
    *,
    is_doubted: bool,
    is_complete: bool,
) -> Count:
    """The count at the request's time, from those up to then, in time order. What the site sends wins."""
    now, sent, most_kw = request.timestamp, request.grid, _most_kw(site)
    count = Count(time_ms=to_ms(now), is_doubted=is_doubted)
    count.unseen_hours = (now - site.start_of(now, site.interval_minutes)) / HOUR
    if sent.get("power_kw", math.inf) <= most_kw:
        count.measured_kw = max(0.0, sent["power_kw"])
    if earlier:
        _carry(site, state, earlier[-1], count)
        for name, peak in _peaks_at_loose_ends(site, state, earlier, now):
            count.peaks[name] = max(peak, count.peaks.get(name, peak))
    count.unread_before_ms = None if is_complete else count.unread_before_ms or count.time_ms
    count.peaks |= {
        name: Peak(count.time_ms, kw) for name, kw in sent.get("peak_kw", {}).items() if kw <= most_kw
    }
    if sent.get("interval_kwh", math.inf) <= most_kw * site.interval_minutes / 60:
        count.interval_kwh, count.unseen_hours = sent["interval_kwh"], 0.0
    return count


def with_count(site: Site, request: DispatchRequest, state: State, count: Count) -> State:
    """The request's state, with what it left out of the grid's meter filled in."""
    sent = request.grid
    peaks_kw = _peaks_kw(site, count) | sent.get("peak_kw", {})
    return _filled(site, state, request.timestamp, count, peaks_kw, sent.get("interval_kwh"))


def without_wild_meter(site: Site, request: DispatchRequest, state: State, count: Count) -> State:
    """The same from the count alone, which has taken what the site sent only if that was plausible."""
    return _filled(site, state, request.timestamp, count, _peaks_kw(site, count), None)


def believed_import_kw(count: Count, earlier: Sequence[Count], decided_kw: float) -> float:
    """For as long as no later call tells more. A doubtful load counts only if the call before had one too."""
    last = next((each for each in reversed(earlier) if each.time_ms < count.time_ms), None)
    if not count.is_doubted or (last and last.is_doubted and not _has_gap(last, count)):
        return decided_kw
    return min(decided_kw, count.measured_kw or 0.0)


def wild_meter(site: Site, request: DispatchRequest) -> Iterator[Notice]:
    sent, most_kw = request.grid, _most_kw(site)
    powers_kw = {f"peak_kw.{name}": kw for name, kw in sent.get("peak_kw", {}).items()}
    powers_kw["power_kw"] = sent.get("power_kw", 0.0)
    powers_kw["interval_kwh"] = sent.get("interval_kwh", 0.0) * 60 / site.interval_minutes
    for field, power_kw in powers_kw.items():
        if power_kw > most_kw:
            message = f"grid.{field} is far beyond the import limit, so it does not count towards the peak."
            yield Notice(code="wild_reading", message=message)


def _filled(
    site: Site, state: State, now: datetime, count: Count, peaks_kw: dict[str, float], sent_kwh: float | None
) -> State:
    counted_kwh = count.interval_kwh + assumed_import_kw(site, peaks_kw, now) * count.unseen_hours
    filled = _reading(state, now, peaks_kw, counted_kwh if sent_kwh is None else sent_kwh)
    if now != state.time:
        meter = at_time(site, filled, state.time).grid
        filled = _reading(state, state.time, meter.peak_kw, meter.interval_kwh)
    return filled


def _carry(site: Site, state: State, last: Count, count: Count) -> None:
    then, ran_out = from_ms(last.time_ms), from_ms(last.until_ms)
    now = max(then, from_ms(count.time_ms))
    import_kw = _import_between(last, count)
    seen_until = then if import_kw is None else ran_out if _has_gap(last, count) else now
    peaks, energy_kwh = _run(site, state, last, import_kw or 0.0, seen_until, now)
    count.peaks, count.follows_ms, count.unread_before_ms = peaks, last.time_ms, last.unread_before_ms
    start = site.start_of(now, site.interval_minutes)
    if seen_until >= start:
        count.interval_kwh = energy_kwh
        count.unseen_hours = (now - seen_until) / HOUR + (last.unseen_hours if then >= start else 0.0)


def _has_gap(first: Count, second: Count) -> bool:
    return second.time_ms > first.until_ms + LATE_CALL_MS


def _import_between(first: Count, second: Count) -> float | None:
    """The mean import from one call to the next, if anything tells it.

    The meter at the first call still shows the order before, and at the second the load has moved on. So
    the decided import counts, as far as it lies between the two. That also drops a lone wild reading.
    """
    ends = [first] if _has_gap(first, second) else [first, second]
    measured_kw = [each.measured_kw for each in ends if each.measured_kw is not None]
    if first.is_doubted and not (len(ends) == 2 and second.is_doubted):
        return min(measured_kw, default=None)
    if len(measured_kw) == 2:
        return statistics.median([*measured_kw, first.decided_kw])
    return measured_kw[0] if measured_kw else first.decided_kw


def _run(
    site: Site, state: State, count: Count, import_kw: float, until: datetime, now: datetime
) -> tuple[dict[str, Peak], float]:
    """After a steady import: the peaks of the periods that hold `now`, and the interval's energy."""
    then, zone, length = from_ms(count.time_ms), site.zone, timedelta(minutes=site.interval_minutes)
    meter = metered(site, _reading(state, then, _peaks_kw(site, count), count.interval_kwh), import_kw, until)
    peaks_kw = meter.peak_kw
    if until < (close := site.start_of(until, site.interval_minutes) + length) <= now:
        peaks_kw = metered(site, _reading(state, until, peaks_kw, meter.interval_kwh), 0.0, close).peak_kw
    peaks = {
        charge.name: count.peaks.get(charge.name, Peak())._replace(kw=peaks_kw[charge.name])
        for charge in site.demand_charges
        if charge.period_of(zone, then) == charge.period_of(zone, now)
    }
    return peaks, meter.interval_kwh


def _peaks_at_loose_ends(
    site: Site, state: State, counts: Sequence[Count], now: datetime
) -> Iterator[tuple[str, Peak]]:
    """Of counts that no later one carried on, as after a late call, or between replicas out of touch."""
    carried_on = {count.follows_ms for count in counts}
    for count, following in pairwise(counts):
        if count.time_ms not in carried_on:
            until = from_ms(max(count.time_ms, min(count.until_ms, following.time_ms)))
            import_kw = _import_between(count, following) or 0.0
            yield from _run(site, state, count, import_kw, until, now)[0].items()


def _peaks_kw(site: Site, count: Count) -> dict[str, float]:
    return {charge.name: count.peaks.get(charge.name, Peak()).kw for charge in site.demand_charges}


def _reading(state: State, time: datetime, peaks_kw: dict[str, float], interval_kwh: float) -> State:
    grid = state.grid.model_copy(update={"peak_kw": peaks_kw, "interval_kwh": interval_kwh})
    return state.model_copy(update={"time": time, "grid": grid})


def _most_kw(site: Site) -> float:
    return WILD_SHARE_OF_IMPORT_LIMIT * (site.grid.import_limit_kw if site.grid else 0.0) + LEAST_NOISE_KW
