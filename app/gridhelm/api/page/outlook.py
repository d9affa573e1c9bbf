"""In words: the order that a decision leaves standing, and the peaks, jobs and limits ahead of it."""

from collections.abc import Iterator
from datetime import timedelta

from gridhelm.api.page.case import Case, listed
from gridhelm.assets.demand_charge import metered
from gridhelm.assets.words import by_sign, kw, kwh, meets, percent
from gridhelm.dispatch.order import GridBand, Mode
from gridhelm.plant.limits_ahead import Limit

MODES: dict[Mode, str] = {
    "self_consume": "covers the load and stores any surplus",
    "hold": "keeps its charge",
    "charge_surplus": "stores any surplus, and keeps its charge",
    "cover_load": "covers the load, and stores no surplus",
    "charge": "charges at its set-point",
    "discharge": "discharges at its set-point",
}
LIMITS = {
    "import_limit_kw": "imports at most",
    "export_limit_kw": "exports at most",
    "max_kw": "gives at most",
    "charge_limit_kw": "charges at most",
    "discharge_limit_kw": "discharges at most",
    "soc_min": "is to hold at least",
    "soc_max": "holds at most",
    "state_of_health": "has a state of health of",
    "available": "is out",
}


def standing_order(case: Case) -> Iterator[str]:
    answer = case.answer
    if answer.grid_band:
        yield from _band(case, answer.grid_band)
    if answer.follower:
        yield f"Off the grid, {answer.follower} takes up what load and PV do."
    for name, point in answer.batteries.items():
        if point.mode:
            yield f"By mode ({point.mode}), {name} {MODES[point.mode]}."


def peaks(case: Case) -> Iterator[str]:
    site, state = case.site, case.state
    if not site.demand_charges:
        return
    reached_kw = metered(site, state, max(case.answer.grid_kw, 0.0), case.answer.valid_until).reached_kw
    for charge in site.demand_charges:
        peak_kw, billed_kw = state.grid.peak_kw.get(charge.name, 0.0), charge.billed_kw(state)
        start, end = charge.period_of(site.zone, state.time)
        under_floor = f", under the floor of {kw(billed_kw)}" if peak_kw < billed_kw else ""
        words = (
            f"{charge.name}: {kw(peak_kw)} so far{under_floor}, which bills "
            f"{case.money(charge.price_per_kw * billed_kw)}. The period ends at {case.when(end)}, "
            f"and {(state.time - start) / (end - start):.0%} of it has passed."
        )
        if charge.name in reached_kw and not meets(reached_kw[charge.name], peak_kw):
            words += f" This decision takes the peak to {kw(reached_kw[charge.name])}."
        if not charge.applies(site.zone, site.start_of(state.time, site.interval_minutes)):
            words += " Import at this time does not count."
        yield words


def jobs(case: Case) -> Iterator[str]:
    """The nearest deadline first."""
    for name, job in sorted(case.state.flexible_loads.items(), key=lambda each: each[1].deadline):
        point, hours = case.answer.flexible_loads[name], (job.deadline - case.state.time) / timedelta(hours=1)
        now = f"draws {kw(point.set_point_kw)}" if point.power_kw else "waits"
        short = f", and will be {kwh(point.short_kwh)} short" if point.short_kwh else ""
        owed = f"{kwh(job.energy_kwh)} by {case.when(job.deadline)}, in {hours:,.1f} hours"
        yield f"{name}: {owed}. It {now}{short}."


def limits_ahead(case: Case) -> Iterator[str]:
    for window in sorted(case.state.limits_ahead, key=lambda each: each.start):
        limits = [_limit(limit) for limit in window.announced() if limit.value is not True]
        if limits and window.until > case.state.time:
            start = "now" if window.holds_at(case.state.time) else case.when(window.start)
            yield f"From {start} until {case.when(window.until)}, {listed(limits)}."


def _band(case: Case, band: GridBand) -> Iterator[str]:
    low, high, link = _flow(band.low_kw), _flow(band.high_kw), case.limits.grid
    if case.answer.batteries and meets(band.low_kw, band.high_kw):
        yield f"Move the batteries to hold the grid at {low}."
    elif case.answer.batteries:
        total_kw = sum(case.decision.battery_kw.values())
        held = by_sign(total_kw, f"discharging {kw(total_kw)}", f"charging {kw(total_kw)}", "at rest")
        yield (
            f"Keep the batteries {held} while the grid is between {low} and {high}. "
            "Beyond that, move them to hold it at the edge."
        )
    if case.site.pv.curtailable and meets(band.curtail_below_kw, link.high_kw) and link.high_kw > 0:
        yield "Curtail PV as far as the grid can replace it."
    elif case.site.pv.curtailable and band.curtail_below_kw > 0:
        yield f"Curtail PV to keep up {_flow(band.curtail_below_kw)}."
    elif case.site.pv.curtailable:
        yield f"Curtail PV to keep export within {kw(band.curtail_below_kw)}."


def _flow(grid_kw: float) -> str:
    return by_sign(grid_kw, f"{kw(grid_kw)} of import", f"{kw(grid_kw)} of export", "0 kW")


def _limit(limit: Limit) -> str:
    words = f"{limit.unit or 'the grid'} {LIMITS[limit.field]}"
    if limit.field == "available":
        return words
    return f"{words} {kw(limit.value) if limit.field.endswith('_kw') else percent(limit.value)}"
