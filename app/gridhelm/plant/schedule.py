"""Windows that recur on the site's clock. A row of `[[schedule]]` carries what an announced window does."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import with_config
from typing_extensions import TypedDict

from gridhelm.assets.readings import refuse_unknown
from gridhelm.assets.records import MINUTES_PER_DAY, STRICT
from gridhelm.assets.tariff import CALENDAR_DAYS, EPOCH, Rule, coverage, kind_of_day
from gridhelm.errors import FieldError
from gridhelm.plant.limits_ahead import NAMED_KINDS, LimitsWindow, WindowLimits

if TYPE_CHECKING:
    from gridhelm.plant.site import Site

MAX_ROWS = 100
KNOWN_AHEAD = timedelta(days=2)
"""Longer than any look-ahead."""
MOST_DAYS_FOLLOWED = 366
"""To the end of a window that lasts for whole days."""

_Recurrence = TypedDict(
    "_Recurrence",
    {
        "from": str,
        "to": str,
        "days": str,
        "months": str,
        "week": Literal["first", "second", "third", "fourth", "last"],
    },
    total=False,
)


@with_config(STRICT)
class ScheduleRow(_Recurrence, WindowLimits, total=False):
    pass


class _Calendar(NamedTuple):
    """When a row holds."""

    rule: Rule
    week: str | None
    holidays: Any
    timezone: str
    step_minutes: int

    @classmethod
    def of(cls, site: Site, row: ScheduleRow) -> _Calendar:
        rule = Rule(None, row.get("from", ""), row.get("to", ""), row.get("days", ""), row.get("months", ""))
        # A monthly test is not skipped for a holiday.
        holidays = site.holidays if "week" not in row else None
        return cls(rule, row.get("week"), holidays, site.timezone, site.step_minutes)


def scheduled(site: Site, start: datetime, end: datetime | None = None) -> list[LimitsWindow]:
    """The windows that meet the time from `start` to `end`, and by default the coming days."""
    if not site.schedule or not CALENDAR_DAYS[9] < (start.date() - EPOCH).days < CALENDAR_DAYS[-999]:
        return []
    end = end or start + KNOWN_AHEAD
    first, last = (each.astimezone(site.zone).date() for each in (start, end))
    return [
        LimitsWindow.model_construct(start=since, until=until, schedule_row=place, **_limits(site, row))
        for place, row in enumerate(site.schedule)
        for since, until in _periods(_Calendar.of(site, row), first - timedelta(days=1), last)
        if until > start and since < end
    ]


def check_schedule(site: Site) -> None:
    """Raises ValueError for a row that could not do what its author means."""
    for place, row in enumerate(site.schedule):
        try:
            _check_row(site, row)
        except FieldError as error:
            raise ValueError(f"schedule[{place}].{error}") from None
        except ValueError as error:
            raise ValueError(f"schedule[{place}]: {error}") from None


def _check_row(site: Site, row: ScheduleRow) -> None:
    calendar, fields = _Calendar.of(site, row), dict[str, Any](row)
    for key, part in {"from": "start", "to": "end", "days": "days", "months": "months"}.items():
        try:
            alone = Rule(None, **{part: getattr(calendar.rule, part)})
            coverage(alone, has_holidays=bool(site.holidays))
        except ValueError as error:
            raise FieldError(key, str(error)) from None
    for kind in NAMED_KINDS:
        refuse_unknown(kind, fields.get(kind, ()), [unit.name for unit in getattr(site, kind)])
    if "grid" in row and site.grid is None:
        raise FieldError("grid", "the site has no grid")
    window = LimitsWindow.model_construct(**_limits(site, row))
    if all(limit.value is True for limit in window.announced()):
        raise ValueError(f"it sets no limit; give one under grid, {', '.join(NAMED_KINDS)}")
    for kind in NAMED_KINDS:
        for unit in getattr(site, kind):
            if fault := unit.fault_in(fields.get(kind, {}).get(unit.name, {})):
                raise FieldError(f"{kind}.{unit.name}", fault)


def _limits(site: Site, row: ScheduleRow) -> dict[str, Any]:
    """A backtest also plays the site without some of its units."""
    limits: dict[str, Any] = {key: each for key, each in row.items() if key in WindowLimits.__annotations__}
    for kind in limits.keys() & NAMED_KINDS:
        names = {unit.name for unit in getattr(site, kind)}
        limits[kind] = {name: own for name, own in limits[kind].items() if name in names}
    return limits


@lru_cache(4096)
def _periods(calendar: _Calendar, first: date, last: date) -> list[tuple[datetime, datetime]]:
    """Those of some days. One that runs into the next is joined to it."""
    found: list[tuple[datetime, datetime]] = []
    for later in range((last - first).days + MOST_DAYS_FOLLOWED):
        day = first + timedelta(days=later)
        for since, until in _on_day(calendar, day):
            if found and found[-1][1] >= since:
                found[-1] = found[-1][0], until
            elif day <= last and since < until:
                found.append((since, until))
        if day >= last and not (found and found[-1][1] >= _clock_time(calendar, day, MINUTES_PER_DAY)):
            break
    return found


def _on_day(calendar: _Calendar, day: date) -> Iterator[tuple[datetime, datetime]]:
    """In whole steps, as a decision holds for all of its step."""
    months, days, first, end = _covered(calendar)
    weeks: set[str | None] = {None, ("first", "second", "third", "fourth", "last")[(day.day - 1) // 7]}
    weeks |= {"last"} if (day + timedelta(weeks=1)).month != day.month else set()
    if day.month - 1 in months and kind_of_day(day, calendar.holidays) in days and calendar.week in weeks:
        step = calendar.step_minutes
        for since, until in [(first, end)] if first < end else [(0, end), (first, MINUTES_PER_DAY)]:
            edges = since - since % step, until + -until % step
            yield _clock_time(calendar, day, edges[0]), _clock_time(calendar, day, edges[1])


@lru_cache(4096)
def _covered(calendar: _Calendar) -> tuple[list[int], list[int], int, int]:
    """Its months and kinds of day, and the minutes of the day at which it begins and ends."""
    months, days, minutes = coverage(calendar.rule, has_holidays=True)
    return months, days, minutes[0], minutes[-1] + 1


def _clock_time(calendar: _Calendar, day: date, minutes: int) -> datetime:
    midnight = datetime.combine(day, time(), ZoneInfo(calendar.timezone))
    return (midnight + timedelta(minutes=minutes)).astimezone(UTC)
