"""The band and the modes that go with some flows, for a decision or for a row of a plan.

The edges first follow from what the batteries should do. Then they are moved until following them keeps
every limit and rule, and gives these very flows while load and PV stay as they are.
"""

import math
from typing import NamedTuple

from gridhelm.assets.offer import TOLERANCE_KW, Span
from gridhelm.dispatch.order import GridBand, ImportCaps, Mode
from gridhelm.plant.site import Battery, Site


class Use(NamedTuple):
    """Of one battery."""

    power_kw: float
    covers: bool
    stores: bool
    """Whether it gains by covering more load, and by storing more surplus."""
    is_free: bool = True
    """False if it is out of service, or has to charge."""


class Side(NamedTuple):
    """Of the batteries together, for giving more or for taking more."""

    is_at_limit: bool
    is_barred: bool
    """By a limit that their inverter may not know of, such as a target or an override."""


class Flows(NamedTuple):
    grid_kw: float
    uses: list[Use]
    load_kw: float
    """What is served, with the flexible loads."""
    pv_kw: float
    curtailed_kw: float
    import_price: float
    export_price: float
    link: Span
    caps: ImportCaps
    giving: Side
    taking: Side
    runs_low: bool = False
    """Whether what is stored is needed for a peak or an outage, and so must not follow the load."""

    @property
    def battery_kw(self) -> float:
        return sum(each.power_kw for each in self.uses)

    @property
    def highest_kw(self) -> float:
        return max(self.grid_kw, min(self.link.high_kw, self.caps.worthwhile_kw))

    @property
    def charges(self) -> bool:
        return self.battery_kw < -TOLERANCE_KW

    @property
    def discharges(self) -> bool:
        return self.battery_kw > TOLERANCE_KW


def gains(
    site: Site, battery: Battery, worth_per_kwh: float | None, import_price: float, export_price: float
) -> tuple[bool, bool]:
    """Whether it gains by covering load, and by storing surplus. With no worth known, it does both."""
    if worth_per_kwh is None:
        return True, True
    surplus_price = max(export_price, 0.0) if site.pv.curtailable else export_price
    return battery.ask_per_kwh(worth_per_kwh) < import_price, battery.bid_per_kwh(
        worth_per_kwh
    ) > surplus_price


def wanted_edges(flows: Flows) -> Span:
    grid_kw, free_kw, link = flows.grid_kw, flows.caps.free_kw, Span(flows.link.low_kw, flows.highest_kw)
    if flows.charges or flows.discharges:
        if grid_kw >= free_kw - TOLERANCE_KW:
            # They hold the peak. If the load has dropped since it was read, they must not set a new one.
            high_kw = max(grid_kw, free_kw)
            return Span(high_kw if high_kw - free_kw <= TOLERANCE_KW else free_kw, high_kw)
        for edge_kw in (0.0, *link):
            if abs(grid_kw - edge_kw) <= TOLERANCE_KW:
                # Their power is only what load and PV left, so it must not be held when those move.
                return Span(edge_kw, edge_kw)
    # A battery that covers load must not export when the load drops, nor one that stores surplus import.
    covers = grid_kw < 0 if flows.charges else any(each.covers for each in flows.uses)
    stores = grid_kw > 0 if flows.discharges else any(each.stores for each in flows.uses)
    # Where the worth jumps, the flows themselves show on which side of the price it lies.
    covers &= grid_kw <= TOLERANCE_KW or flows.giving.is_at_limit
    stores &= grid_kw >= -TOLERANCE_KW or flows.taking.is_at_limit
    return Span(0.0 if stores else link.low_kw, 0.0 if covers else link.high_kw)


def guarded(site: Site, flows: Flows, edges: Span) -> Span:
    """Each later step wins over the earlier ones."""
    assert site.grid is not None
    (low_kw, high_kw), link = edges, flows.link
    if flows.runs_low and high_kw <= TOLERANCE_KW:
        high_kw = flows.highest_kw
    if flows.giving.is_barred:
        high_kw = link.high_kw
    if flows.taking.is_barred:
        low_kw = link.low_kw
    # The batteries charge from the grid once it gives more than the load, and export once they do.
    load_kw, uncurtailed_kw = max(flows.load_kw, 0.0), flows.grid_kw - flows.curtailed_kw
    if not site.grid.allow_grid_charging:
        low_kw, high_kw = min(low_kw, 0.0), min(high_kw, load_kw) if flows.charges else high_kw
    if not site.grid.allow_battery_export:
        high_kw = max(high_kw, 0.0)
        if flows.discharges:
            low_kw = max(low_kw, min(0.0, uncurtailed_kw + flows.battery_kw - load_kw))
    if flows.grid_kw > high_kw + TOLERANCE_KW and (flows.curtailed_kw or not flows.giving.is_at_limit):
        high_kw = flows.grid_kw
    if uncurtailed_kw < low_kw - TOLERANCE_KW and not flows.taking.is_at_limit:
        low_kw = uncurtailed_kw
    return Span(link.clip(min(low_kw, high_kw)), link.clip(high_kw))


def band(site: Site, flows: Flows, edges: Span) -> GridBand:
    return GridBand(
        low_kw=edges.low_kw, high_kw=edges.high_kw, curtail_below_kw=_curtail_below_kw(site, flows, edges)
    )


def _curtail_below_kw(site: Site, flows: Flows, edges: Span) -> float:
    """By the prices, as far as the flows agree with them."""
    assert site.grid is not None
    floors_kw = [flows.link.low_kw]
    if site.pv.curtailable:
        floors_kw += [0.0] * (flows.export_price < 0) + [flows.highest_kw] * (flows.import_price < 0)
    # With no PV in use and no export, any floor above the grid gives these flows.
    is_free = flows.pv_kw <= TOLERANCE_KW and flows.grid_kw >= -TOLERANCE_KW
    most_kw = min(math.inf if is_free else flows.grid_kw, edges.high_kw) + TOLERANCE_KW
    floor_kw = max((kw for kw in floors_kw if kw <= most_kw), default=flows.link.low_kw)
    if flows.curtailed_kw and floor_kw < flows.grid_kw - TOLERANCE_KW:
        floor_kw = flows.grid_kw
    # To import in place of PV would charge the batteries from the grid as soon as the load falls.
    may_charge = flows.charges or not flows.taking.is_at_limit
    return min(floor_kw, 0.0) if may_charge and not site.grid.allow_grid_charging else floor_kw


def modes(grid_kw: float, edges: Span, uses: list[Use]) -> list[Mode]:
    """Where the band follows the load or the surplus, so do the batteries that gain by it, or else all."""
    free = [each for each in uses if each.is_free]
    all_cover, all_store = (not any(each.covers for each in free)), not any(each.stores for each in free)
    at_zero, found = abs(grid_kw) <= TOLERANCE_KW, list[Mode]()
    for power_kw, covers, stores, is_free in uses:
        charges, discharges = power_kw < -TOLERANCE_KW, power_kw > TOLERANCE_KW
        covers = edges.high_kw <= TOLERANCE_KW and (covers or all_cover or (discharges and at_zero))
        stores = edges.low_kw >= -TOLERANCE_KW and (stores or all_store or (charges and at_zero))
        if (
            not is_free
            or (charges and (grid_kw > TOLERANCE_KW or not stores))
            or (discharges and (grid_kw < -TOLERANCE_KW or not covers))
        ):
            found.append(fixed_mode(power_kw))
        elif covers:
            found.append("self_consume" if stores else "cover_load")
        else:
            found.append("charge_surplus" if stores else "hold")
    return found


def fixed_mode(power_kw: float) -> Mode:
    return "hold" if abs(power_kw) <= TOLERANCE_KW else "discharge" if power_kw > 0 else "charge"
