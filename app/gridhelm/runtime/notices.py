"""Warnings about a request that need more than its site file: the clock, the past week or the model."""

import math
import time
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

import numpy as np

from gridhelm.dispatch.forecast.cleaning import Fence
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.decision import Notice
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm.storage.meter_reading import wild_fields

RANGE_MARGIN = 0.1
PROFILE_INCOMPLETE = Notice(
    code="profile_incomplete",
    message="The database did not give the site's past in time; what is in memory stands in.",
)
DOUBTED_LOAD = Notice(
    code="wild_reading",
    message="load_kw is above all supply, or far above the peak in training. The import decided for it "
    "counts towards the peak only if the next call is as high, or as far as the grid meter shows it.",
)


def clock_skew(site: Site, timestamp: datetime, tolerance_s: float) -> Iterator[Notice]:
    """An EMS may stamp a call with the start of its step, so a step's lag is none."""
    ahead_s = timestamp.timestamp() - time.time()
    if not -tolerance_s - 60 * site.step_minutes <= ahead_s <= tolerance_s:
        gap, side = timedelta(seconds=round(abs(ahead_s))), "ahead of" if ahead_s > 0 else "behind"
        message = f"timestamp is {gap} {side} the server's clock; it is used as sent."
        yield Notice(code="clock_skew", message=message)


def wild(observation: Observation, fences: Mapping[str, Fence]) -> Iterator[Notice]:
    for series, fence in fences.items():
        message = (
            f"{series} is {observation.now[SERIES.index(series)]:g}, outside the {fence.low:.3g} to "
            f"{fence.high:.3g} that the past week makes likely. It is used now, and not learned from. "
            "To correct it, send the same timestamp again."
        )
        yield Notice(code="wild_reading", message=message)


def wild_meter(site: Site, request: DispatchRequest) -> Iterator[Notice]:
    for field in wild_fields(site, request.grid):
        message = f"grid.{field} is far beyond the import limit, so it counts in no peak and no cost."
        yield Notice(code="wild_reading", message=message)


def unfamiliar(observation: Observation, ranges: Mapping[str, tuple[float, float]]) -> Iterator[Notice]:
    """One for each series whose reading, or else whose forecast, is outside what the model learned from."""
    ahead = observation.ahead
    extremes = observation.now.tolist(), np.fmax.reduce(ahead).tolist(), np.fmin.reduce(ahead).tolist()
    for series, *values in zip(SERIES, *extremes, strict=True):
        low, high = ranges.get(series, (-math.inf, math.inf))
        margin = RANGE_MARGIN * max(high - low, abs(high))
        for verb, value in zip(("is", "is forecast at", "is forecast at"), values, strict=True):
            if value < low - margin or value > high + margin:
                message = f"{series} {verb} {value:g}, and the model learned from {low:g} to {high:g}."
                yield Notice(code="out_of_training_range", message=message)
                break
