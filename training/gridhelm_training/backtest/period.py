"""Which rows of a history a backtest runs over. A time without an offset is the site's local one."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd

from gridhelm.errors import InputError
from gridhelm.registry.manifest import TrainingData
from gridhelm_training.timeline import Timeline


def select_stretches(
    timeline: Timeline,
    *,
    since: str | None = None,
    until: str | None = None,
    days: str | None = None,
    months: str | None = None,
) -> list[range]:
    """`until` takes in all of a date, and stops short of a time. `days` and `months` are like 1,5-8."""
    local = timeline.times().tz_convert(timeline.site.zone)
    chosen = np.ones(len(timeline), bool)
    if since is not None:
        chosen &= local >= pd.Timestamp(_instant(timeline, "--since", since, days_later=0))
    if until is not None:
        chosen &= local < pd.Timestamp(_instant(timeline, "--until", until, days_later=1))
    if days is not None:
        chosen &= local.day.isin(_numbers("--days", days, highest=31))
    if months is not None:
        chosen &= local.month.isin(_numbers("--months", months, highest=12))
    if not chosen.any():
        span = f"{local[0]:%Y-%m-%d} to {local[-1]:%Y-%m-%d}"
        raise InputError(f"no row of the history lies in that period; it runs from {span}")
    return timeline.stretches(np.flatnonzero(chosen))


def share_trained_on(timeline: Timeline, stretches: list[range], data: TrainingData) -> float:
    """The share of the stretches' steps that lie in periods that a model learned from."""
    times = timeline.times()[np.concatenate([np.arange(rows.start, rows.stop) for rows in stretches])]
    seen = np.zeros(len(times), bool)
    for start, end in data.periods:
        seen |= (times >= pd.Timestamp(start)) & (times < pd.Timestamp(end))
    return float(seen.mean())


def _instant(timeline: Timeline, option: str, text: str, days_later: int) -> datetime:
    zone = timeline.site.zone
    with suppress(ValueError, OverflowError):
        return datetime.combine(date.fromisoformat(text) + timedelta(days=days_later), time(), zone)
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{option}: '{text}' is not like 2025-03-21 or 2025-03-21T06:00") from None
    return instant if instant.tzinfo else instant.replace(tzinfo=zone)


def _numbers(option: str, text: str, highest: int) -> list[int]:
    numbers: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d\d?)\s*(?:-\s*(\d\d?)\s*)?", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= highest:
            raise InputError(f"{option}: '{part}' is not a number or a rising range within 1-{highest}")
        numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return numbers
