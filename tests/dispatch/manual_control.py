"""A site's local control, written from docs/integration.md alone. It shares no code with the product's."""

import math
from typing import NamedTuple

import numpy as np

from tests.dispatch.oracle import battery_range


class Instant(NamedTuple):
    battery_kw: float
    pv_kw: float
    grid_kw: float


def own_range_kw(site, state, battery):
    """The inverter knows its live limits and whether it is in service, but no other limit of a window."""
    now, there = state.batteries[battery.name], state.in_force().batteries[battery.name].available
    now = now.model_copy(update={"available": there})
    return battery_range(site, battery, now, state.hours_left(site))


def joint_range_kw(site, state, pv_kw):
    """Of all batteries, and the PV that then gets through the inverter."""
    ranges, shared = np.zeros((2, 2)), site.pv.inverter_kw or math.inf
    for battery in site.batteries:
        ranges[int(battery.shares_pv_inverter)] += own_range_kw(site, state, battery)
    apart, behind = ranges
    pv_kw = min(pv_kw, shared - behind[0])
    return apart + np.clip([-shared - pv_kw, shared - pv_kw], *behind), pv_kw


def by_band(site, state, band, held_kw, load_kw, pv_kw, made_kw):
    """`load_kw` holds the flexible loads, and `made_kw` is the generators' power."""
    (least_kw, most_kw), pv_kw = joint_range_kw(site, state, pv_kw)
    net_kw = load_kw - pv_kw - made_kw
    battery_kw = np.clip(np.clip(held_kw, net_kw - band.high_kw, net_kw - band.low_kw), least_kw, most_kw)
    curtailed_kw = np.clip(band.curtail_below_kw - (net_kw - battery_kw), 0, pv_kw) * site.pv.curtailable
    return Instant(battery_kw, pv_kw - curtailed_kw, net_kw - battery_kw + curtailed_kw)


def by_mode(site, state, mode, held_kw, net_kw):
    """The power of a site's only battery."""
    (least_kw, most_kw), _ = joint_range_kw(site, state, state.pv_kw)
    wanted_kw = {
        "self_consume": net_kw,
        "charge_surplus": min(net_kw, 0),
        "cover_load": max(net_kw, 0),
        "hold": 0,
        "charge": min(held_kw, 0),
        "discharge": max(held_kw, 0),
    }
    return np.clip(wanted_kw[mode], least_kw, most_kw)
