"""Cell balancing: a window may take a battery above its `soc_max`, as far as its `balancing_soc`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gridhelm.assets.kind import Array, Horizon
from gridhelm.assets.offer import tighter
from gridhelm.assets.records import HOUR

if TYPE_CHECKING:
    from gridhelm.assets.battery import Battery
    from gridhelm.assets.views import LimitsWindow, State


def ceiling_in(window: LimitsWindow, battery: Battery) -> float:
    """The site's, unless the window raises it."""
    asked = window.batteries.get(battery.name, {})
    asked_soc = max(asked.get("soc_min", 0.0), asked.get("soc_max", 0.0))
    return max(battery.soc_max, min(asked_soc, battery.balancing_soc or 0.0))


def with_raised_ceiling(battery: Battery, state: State) -> Battery:
    """As the windows under way have it."""
    if battery.balancing_soc is None:
        return battery
    ceiling = max((ceiling_in(window, battery) for window in state.begun()), default=battery.soc_max)
    return battery.model_copy(update={"soc_max": ceiling})


def later_ceilings(battery: Battery, state: State, horizon: Horizon, usual: Array) -> Array:
    """[scenario][stage]. After a window its ceiling lasts until the load can have used the extra charge."""
    now, begins = state.batteries[battery.name], horizon.edges_hours[:-1]
    ceilings = np.broadcast_to(usual, horizon.on_grid.shape)
    for window in state.limits_ahead:
        if (raised := tighter(ceiling_in(window, battery), now.soc_max)) > battery.soc_max:
            start, until = ((time - state.time) / HOUR - 1e-9 for time in (window.start, window.until))
            net_kw = (horizon.series.load_kw - horizon.series.pv_kw).clip(0, battery.discharge_limit_kw)
            used_kwh = (net_kw * horizon.hours * (begins >= until)).cumsum(axis=1)
            lasts = (begins >= start) & (used_kwh < (raised - battery.soc_max) * battery.capacity_kwh)
            ceilings = np.maximum(ceilings, raised * (lasts & (usual >= battery.soc_max)))
    return ceilings
