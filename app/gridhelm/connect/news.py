"""What makes an order out of date before its time. Readings are told apart by their names and types."""

import math
import re
from datetime import datetime
from typing import Any

from gridhelm.connect.paths import FORECAST, PRICES, PV_CAPPED, FieldPath, Values

LIMIT_NAME = re.compile(r"(^|_)(limit|min|max|worth)(_|$)")
NOISE_SHARE, NOISE = 0.05, 0.01
"""A battery's own limits drift all the time. A smaller change waits for the next periodic call."""
WINDOWS_BEGUN: FieldPath = ("limits_ahead", "begun")


def conditions_of(request: Values, now: datetime) -> Values:
    """What an order must respect: switches, live limits, windows and open jobs, but no measurement."""
    conditions = {
        path: value
        for path, value in request.items()
        if _is_condition(path, value) and request.get((*path[:2], "energy_kwh")) != 0
    }
    if windows := request.get(("limits_ahead",)):
        conditions[WINDOWS_BEGUN] = str([_has_begun(window, now) for window in windows])
    return conditions


def outdates(before: Values, now: Values) -> bool:
    """Whether an order made under the first conditions may be wrong under the second."""
    return any(path not in before or _differs(path, before[path], value) for path, value in now.items())


def is_news(before: Values, now: Values) -> bool:
    """Of two requests: whether a reading has come or gone, or a price or a forecast has changed."""
    watched = [FORECAST, *((name,) for name in PRICES)]
    came_or_went = (before.keys() ^ now.keys()) - {PV_CAPPED}
    return bool(came_or_went) or any(_differs(p, before[p], now[p]) for p in watched if p in now)


def _is_condition(path: FieldPath, value: Any) -> bool:
    if path in (FORECAST, PV_CAPPED) or path[-1] == "on":  # an order's own effects are no news
        return False
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return not is_number or path[-1] == "energy_kwh" or bool(LIMIT_NAME.search(path[-1]))


def _differs(path: FieldPath, before: Any, now: Any) -> bool:
    if not isinstance(now, float):
        return bool(before != now)
    is_counting_down = path[-1] == "energy_kwh" and now < before
    return not is_counting_down and not math.isclose(before, now, rel_tol=NOISE_SHARE, abs_tol=NOISE)


def _has_begun(window: Any, now: datetime) -> bool:
    try:
        return datetime.fromisoformat(window["from"]) <= now
    except (KeyError, TypeError, ValueError):  # the service will name the fault
        return False
