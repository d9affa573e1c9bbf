"""Limits on the sum of several units: a shared inverter, and the rules of the grid connection.

shared inverter:    −inverter ≤ PV used + the batteries that share it ≤ inverter
no grid charging:   PV used + generators + batteries ≥ 0
no battery export:  PV used + generators + grid ≥ 0

The last two never add to the least unbalance: where either binds, the supply is at most 0 kW, and so no
more than the load. A load below 0 is power made behind the meter, and counts with the PV.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from gridhelm.assets.offer import Offer, Span
from gridhelm.plant.site import Site

INVERTER, NO_GRID_CHARGING, NO_BATTERY_EXPORT = "shared_inverter", "no_grid_charging", "no_battery_export"


class Rule(NamedTuple):
    name: str
    joins: Callable[[str, int], bool]
    """By a kind's key and a unit's position in it."""
    span: Span
    words: str

    @property
    def counts_negative_load(self) -> bool:
        return self.name != INVERTER


class JointLimit(NamedTuple):
    name: str
    members: list[int]
    """Positions in `Limits.offers`."""
    span: Span
    words: str


def rules(site: Site) -> list[Rule]:
    found, from_zero = [], Span(0.0, math.inf)
    if (size_kw := site.pv.inverter_kw) and any(b.shares_pv_inverter for b in site.batteries):

        def shares(key: str, unit: int) -> bool:
            return key == "pv" or (key == "batteries" and site.batteries[unit].shares_pv_inverter)

        words = "The inverter that PV and battery share is at its limit."
        found.append(Rule(INVERTER, shares, Span(-size_kw, size_kw), words))
    if site.grid and site.batteries and not site.grid.allow_grid_charging:
        words = "The batteries may take no more than the site's own production."
        found.append(Rule(NO_GRID_CHARGING, _own_production_and("batteries"), from_zero, words))
    if site.grid and site.batteries and not site.grid.allow_battery_export:
        words = "No more than the site's own production may be exported."
        found.append(Rule(NO_BATTERY_EXPORT, _own_production_and("grid"), from_zero, words))
    return found


def joint_limits(site: Site, load_kw: float, offers: dict[str, list[Offer]]) -> list[JointLimit]:
    found = []
    for rule in rules(site):
        places = ((key, unit) for key, own in offers.items() for unit in range(len(own)))
        members = [position for position, place in enumerate(places) if rule.joins(*place)]
        low_kw = rule.span.low_kw + min(load_kw, 0.0) * rule.counts_negative_load
        found.append(JointLimit(rule.name, members, Span(low_kw, rule.span.high_kw), rule.words))
    return found


def _own_production_and(other: str) -> Callable[[str, int], bool]:
    return lambda key, _: key in ("pv", "generators", other)
