"""Leaving out the points of an EMS's forecast that cannot be right, so that no set-point follows them.

A price spike of ten or twenty times is real, and must be acted on. A wrong unit is a hundred or a thousand
times off. Where a point is left out the one before it stands; where a series is, the site's own forecast.
"""

import math
import statistics
from collections.abc import Iterator
from datetime import datetime

import numpy as np

from gridhelm.assets.local_time import SECONDS_PER_DAY
from gridhelm.assets.readings import WATTS_FACTOR
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.observation import AHEAD_DAYS, PAST_DAYS
from gridhelm.plant.decision import Notice
from gridhelm.plant.state import SERIES
from gridhelm.plant.telemetry import GROWTH_OVER_PEAK, WILD_PRICE_FACTOR, usual_price
from gridhelm.runtime.fleet import ServedSite

WILD_SERIES_SHARE = 0.25
"""With more of its points wild, a series has the wrong unit, and its low values are as wrong."""
# What stands in for the usual daily peak price until a day is known, as the price now may be near 0.
SHARE_OF_HIGHEST_PRICE_IN_TRAINING = 0.25
PRICES = [SERIES.index("import_price"), SERIES.index("export_price")]


def without_wild_points(
    served: ServedSite, now: Array, past: Array, times_s: Array, points: Array
) -> tuple[Array, list[Notice]]:
    """`points` has a row of SERIES for each of `times_s`. What is left out becomes NaN."""
    sizes = np.abs(points)
    if not (sizes > _limits(served, now, None)).any():
        return points, []
    limits = _limits(served, now, past)
    wild, kept, notices = sizes > limits, points.copy(), []
    for series in np.flatnonzero(wild.any(axis=0)):
        first, count = wild[:, series].argmax(), wild[:, series].sum()
        whole = count > WILD_SERIES_SHARE * np.isfinite(points[:, series]).sum()
        kept[slice(None) if whole else wild[:, series], series] = np.nan
        message = (
            f"The forecast's {SERIES[series]} of {points[first, series]:g} at {_shown(times_s[first])} is "
            f"beyond {limits[series]:.3g}; check its unit. "
            f"Left out: {'the whole series' if whole else f'{count} of its points'}."
        )
        notices.append(Notice(code="wild_forecast", message=message))
    return kept, notices


def out_of_reach(served: ServedSite, time: datetime, times_s: Array, points: Array) -> Iterator[Notice]:
    """For each series that ended before `time`, or begins too far ahead to be used."""
    now_s = time.timestamp()
    for series, values in zip(SERIES, points.T, strict=True):
        if starts_s := times_s[~np.isnan(values)].tolist():
            last_s = starts_s[-1] - starts_s[-2] if len(starts_s) > 1 else 60 * served.site.step_minutes
            if starts_s[-1] + last_s <= now_s or starts_s[0] > now_s + AHEAD_DAYS * SECONDS_PER_DAY:
                where = "in the past" if starts_s[0] < now_s else f"over {AHEAD_DAYS} days ahead"
                message = f"The forecast's {series} lies wholly {where}, and is not used; check its dates."
                yield Notice(code="forecast_unused", message=message)


def _limits(served: ServedSite, now: Array, past: Array | None) -> list[float]:
    """The largest size that a point of each series may have. Without `past`, a quick lower bound of that."""
    sizes = dict(zip(SERIES, np.fmax(np.abs(now), 0).tolist(), strict=True))
    price = max(sizes["import_price"], sizes["export_price"])
    limits = {series: highest / WATTS_FACTOR for series, highest in served.plausible.highest_kw.items()}
    if past is not None:
        by_day = np.fmax.reduce(np.abs(past).reshape(PAST_DAYS, -1, len(SERIES)), axis=1)
        is_known = np.isfinite(past).any(axis=1).sum() >= served.site.steps_per_day
        trained = {series: max(-low, high) for series, (low, high) in served.training_ranges.items()}
        for series in limits:
            usual_kw = _median(by_day[:, SERIES.index(series)]) if is_known else 0.0
            seen_kw = max(usual_kw, trained.get(series, 0.0), sizes[series])
            limits[series] = (
                max(limits[series], GROWTH_OVER_PEAK * seen_kw) if is_known or trained else math.inf
            )
        price = max(
            price,
            (_median(np.fmax.reduce(by_day[:, PRICES], axis=1)) if is_known else 0.0)
            or SHARE_OF_HIGHEST_PRICE_IN_TRAINING * trained.get("import_price", 0.0)
            or usual_price(served.site),
        )
    return [limits.get(series, WILD_PRICE_FACTOR * price) for series in SERIES]


def _median(values: Array) -> float:
    return float(statistics.median(values[~np.isnan(values)].tolist() or [0.0]))


def _shown(time_s: float) -> str:
    return str(np.datetime64(round(time_s), "s")) + "Z"
