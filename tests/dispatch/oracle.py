"""The rules of one step, worked out by enumeration. It shares no arithmetic with the product."""

import itertools
import math

OFF = None


def generator_options(site, unit, now, hours=None):
    """Each is OFF or a range of kW."""
    hours = hours or site.step_minutes / 60
    cap = unit.max_kw if now.max_kw is None else min(unit.max_kw, now.max_kw)
    if not now.available or cap < unit.min_kw or cap == 0:
        return [OFF]
    up = math.inf if unit.ramp_up_kw_per_hour is None else unit.ramp_up_kw_per_hour * hours
    down = math.inf if unit.ramp_down_kw_per_hour is None else unit.ramp_down_kw_per_hour * hours
    if not now.on:
        if now.minutes_in_state < unit.min_down_minutes:
            return [OFF]
        return [(unit.min_kw, min(cap, max(unit.min_kw, up)))] + [OFF] * (not unit.must_run)
    if now.power_kw - down > cap:
        reach = (cap, cap)
    elif now.power_kw + up < unit.min_kw:
        reach = (unit.min_kw, unit.min_kw)
    else:
        reach = (max(unit.min_kw, now.power_kw - down), min(cap, now.power_kw + up))
    free = not unit.must_run and now.minutes_in_state >= unit.min_up_minutes
    return [reach] + [OFF] * (free and now.power_kw <= max(unit.min_kw, down) + 1e-6)


def standby_options(unit, now, hours, options):
    """Of those options, what is left to a unit that may run only in outages while the grid is up."""
    down = math.inf if unit.ramp_down_kw_per_hour is None else unit.ramp_down_kw_per_hour * hours
    stop_kw = max(unit.min_kw, down)
    is_free = now.minutes_in_state >= unit.min_up_minutes and now.power_kw <= stop_kw + 1e-6
    if options[0] is OFF or not now.on or is_free:
        return [OFF]
    low, high = options[0]
    return [(low, max(low, min(high, stop_kw)))]


def battery_range(site, unit, now, hours=None):
    if not now.available:
        return 0.0, 0.0
    hours, kwh = hours or site.step_minutes / 60, unit.capacity_kwh * now.state_of_health
    floor, ceiling = max(_given(unit.soc_min, now.soc_min)), min(_given(unit.soc_max, now.soc_max))
    fill_kw = (ceiling - now.soc) * kwh / unit.charge_efficiency / hours
    drain_kw = (now.soc - floor) * kwh * unit.discharge_efficiency / hours
    return (
        -max(0.0, min(_given(unit.charge_limit_kw, now.charge_limit_kw, fill_kw))),
        max(0.0, min(_given(unit.discharge_limit_kw, now.discharge_limit_kw, drain_kw))),
    )


def grid_range(site, state):
    if not (site.grid and state.grid.available):
        return 0.0, 0.0
    return (
        -min(_given(site.grid.export_limit_kw, state.grid.export_limit_kw)),
        min(_given(site.grid.import_limit_kw, state.grid.import_limit_kw)),
    )


def pv_range(site, state):
    return (0.0 if site.pv.curtailable else state.pv_kw), state.pv_kw


def commitments(site, state):
    """Every allowed choice of one option for each generator."""
    every = list(
        itertools.product(*(generator_options(site, g, state.generators[g.name]) for g in site.generators))
    )
    if site.grid and state.grid.available:
        return every
    if any(b.grid_forming and state.batteries[b.name].available for b in site.batteries):
        return every
    formed = [each for each in every if any(g.grid_forming for g, _ in _running(site, each))]
    return formed or every


def least_misses(site, state):
    """The least unbalance, and the least miss of the reserve at that unbalance, in kW."""
    found = [_misses(site, state, commitment) for commitment in commitments(site, state)]
    least = min(unbalance for unbalance, _ in found)
    return least, min(miss for unbalance, miss in found if unbalance <= least + 1e-7)


def misses_of(site, state, decision):
    """A decision's signed unbalance and its miss of the reserve. Asserts that it keeps every limit."""
    points = [decision.generators[g.name] for g in site.generators]
    matches = [
        each
        for each in commitments(site, state)
        if all(point.on == (option is not OFF) for point, option in zip(points, each, strict=True))
    ]
    assert matches, "these generators may not be on and off together"
    flows = [(decision.grid_kw, grid_range(site, state))]
    flows += [
        (decision.battery_kw[b.name], battery_range(site, b, state.batteries[b.name])) for b in site.batteries
    ]
    flows += [(point.power_kw, option or (0, 0)) for point, option in zip(points, matches[0], strict=True)]
    for power_kw, (low, high) in [*flows, (decision.pv_kw, pv_range(site, state))]:
        assert low - 1e-6 <= power_kw <= high + 1e-6
    firm_kw = sum(power_kw for power_kw, _ in flows)
    spare_kw = _firm_rating(site, state, matches[0]) - firm_kw
    return state.load_kw - firm_kw - decision.pv_kw, max(0.0, site.reserve_kw - spare_kw)


def cost_of(site, state, decision, unbalance_kw):
    hourly = site.unbalance_cost_per_kwh * abs(unbalance_kw)
    hourly += state.import_price * max(decision.grid_kw, 0) - state.export_price * max(-decision.grid_kw, 0)
    hourly += sum(b.wear_cost_per_kwh * max(decision.battery_kw[b.name], 0) for b in site.batteries)
    starts = 0.0
    for unit in site.generators:
        if (point := decision.generators[unit.name]).on:
            hourly += unit.cost_a * point.power_kw**2 + unit.cost_b * point.power_kw + unit.cost_c
            starts += 0 if state.generators[unit.name].on else unit.start_cost
    return starts + hourly * site.step_minutes / 60


def _misses(site, state, commitment):
    ranges = [grid_range(site, state), *(option for _, option in _running(site, commitment))]
    ranges += [battery_range(site, b, state.batteries[b.name]) for b in site.batteries]
    low, high = (sum(ends) for ends in zip(*ranges, strict=True))
    pv_low, pv_high = pv_range(site, state)
    unbalance_kw = max(0.0, state.load_kw - high - pv_high, low + pv_low - state.load_kw)
    # PV is no reserve, so the most is spare when PV carries all that it can.
    firm_kw = min(high, max(low, state.load_kw - pv_high))
    return unbalance_kw, max(0.0, site.reserve_kw - _firm_rating(site, state, commitment) + firm_kw)


def _firm_rating(site, state, commitment):
    return (
        grid_range(site, state)[1]
        + sum(battery_range(site, b, state.batteries[b.name])[1] for b in site.batteries)
        + sum(min(_given(g.max_kw, state.generators[g.name].max_kw)) for g, _ in _running(site, commitment))
    )


def _running(site, commitment):
    return [(g, option) for g, option in zip(site.generators, commitment, strict=True) if option is not OFF]


def _given(*limits):
    return [limit for limit in limits if limit is not None]
