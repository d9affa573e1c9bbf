"""An explanation's first sentence: what the decision chiefly does, and why.

A cause is named only where the answer shows it: a limit that is met, a price against a worth, or a worth
that no price ahead accounts for.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gridhelm.api.page.case import Case
from gridhelm.api.page.wording import listed
from gridhelm.assets.demand_charge import import_ceilings_kw
from gridhelm.assets.demand_response import reward_per_kwh
from gridhelm.assets.offer import TOLERANCE_KW
from gridhelm.assets.soc_targets import targets
from gridhelm.assets.words import kw, meets, percent
from gridhelm.plant.physics import drawn_kw
from gridhelm.plant.site import Battery

BY_THE_CRITIC = "as that is expected to cost least over the hours ahead"
PRICE_TOLERANCE = 0.02
PEAK_RISE = 0.1
"""A load ahead is called a peak if it is this much above the present import."""
BY_THE_RULE = "by the plain rule's order of merit"


class _Margin(NamedTuple):
    price: float
    words: str


def cause(case: Case) -> str:
    load, unbalance = kw(case.state.load_kw), kw(case.unbalance_kw)
    if case.unbalance_kw > 0:
        why = listed(list(_lost_supply(case))) or "all the supply together is too small"
        return f"Of a load of {load}, {unbalance} cannot be served, because {why}."
    if case.unbalance_kw < 0:
        why = listed([*_stuck_supply(case), "nothing can absorb more"])
        return f"The load of {load} is met with a surplus of {unbalance}, because {why}."
    return f"{next(_chief_actions(case))}. The load of {load} is met in full."


def _lost_supply(case: Case) -> Iterator[str]:
    site, state = case.site, case.state
    if site.grid and not case.on_grid:
        yield "the grid is down"
    elif site.grid and case.limits.grid.high_kw < site.grid.import_limit_kw:
        yield f"import is capped at {kw(case.limits.grid.high_kw)}"
    out = [name for name, now in state.generators.items() if not now.available]
    out += [name for name, now in state.batteries.items() if not now.available]
    if out:
        yield f"{listed(out)} {'is' if len(out) == 1 else 'are'} out of service"
    for generator, offer in zip(site.generators, case.limits.generators, strict=True):
        if generator.name not in out and not offer.may_run:
            yield f"{generator.name} may not run"
        elif generator.name not in out and offer.running.high_kw < generator.max_kw - TOLERANCE_KW:
            yield f"{generator.name} can reach only {kw(offer.running.high_kw)}"
    for battery, span in zip(site.batteries, case.limits.batteries, strict=True):
        if battery.name not in out and span.high_kw < battery.discharge_limit_kw - TOLERANCE_KW:
            yield f"{battery.name} can give {f'only {kw(span.high_kw)}' if span.high_kw > 0 else 'nothing'}"


def _stuck_supply(case: Case) -> Iterator[str]:
    if case.site.grid and not case.on_grid:
        yield "the grid is down"
    if case.decision.pv_kw > 0 and not case.site.pv.curtailable:
        yield "the PV cannot be curtailed"
    for name, point in case.decision.generators.items():
        if point.power_kw > 0:
            yield f"{name} can go no lower than {kw(point.power_kw)}"


def _chief_actions(case: Case) -> Iterator[str]:
    """The most telling first. There is always one."""
    answer, powers_kw = case.answer, case.decision.battery_kw
    running = [name for name, point in answer.generators.items() if point.on]
    if started := [name for name in running if not case.state.generators[name].on]:
        yield f"{listed(started)} {'starts' if len(started) == 1 else 'start'} {_why_generate(case, started)}"
    usable = [battery for battery in case.site.batteries if case.state.batteries[battery.name].available]
    battery = max(usable, key=lambda each: abs(powers_kw[each.name]), default=None)
    if battery and (power_kw := powers_kw[battery.name]) > TOLERANCE_KW:
        yield f"{battery.name} discharges {kw(power_kw)} {_why_discharge(case, battery)}"
    if battery and power_kw < -TOLERANCE_KW:
        yield f"{battery.name} charges {kw(power_kw)} {_why_charge(case, battery)}"
    if battery and (why := _why_kept(case, battery)):
        yield f"{battery.name} rests {why}"
    if case.state.flexible_loads:
        yield _jobs(case)
    for kind in case.limits.kinds:
        yield from kind.causes(case)
    if answer.curtailed_kw:
        costs = case.on_grid and min(case.state.import_price, case.state.export_price) < 0
        why = "the price is below zero" if costs else "nothing can take more"
        yield f"{kw(answer.curtailed_kw)} of PV is curtailed because {why}"
    if battery:
        yield f"{battery.name} rests {_why_rest(case, battery)}"
    if running:
        yield f"{listed(running)} {'runs' if len(running) == 1 else 'run'} {_why_generate(case, running)}"
    if answer.grid_kw > TOLERANCE_KW:
        yield f"The grid gives {kw(answer.grid_kw)} because the load is that much more than the PV used"
    yield "Nothing need be bought or generated, because PV covers the load"


def _why_generate(case: Case, names: list[str]) -> str:
    offers = [offer for offer in case.limits.generators if offer.name in names]
    if any(case.state.generators[name].run_at_kw for name in names):
        return "because a run is asked for, as for a test"
    if not any(offer.may_stop for offer in offers):
        return "because a stop is not allowed in this step"
    others_kw = case.limits.pv.high_kw + sum(span.high_kw for span in case.limits.batteries)
    if case.site.grid is None and others_kw < case.state.load_kw:
        return "because PV and storage cannot cover the load"
    return _grid_gives_no_more(case) or _by_whom(case)


def _why_discharge(case: Case, battery: Battery) -> str:
    worth, margin = case.answer.batteries[battery.name].value_per_kwh, _margin(case)
    if margin and worth is not None and margin.price > battery.ask_per_kwh(worth):
        return f"because {margin.words}, more than its stored energy is worth"
    return _grid_gives_no_more(case) or _by_whom(case)


def _why_charge(case: Case, battery: Battery) -> str:
    worth, state = case.answer.batteries[battery.name].value_per_kwh, case.state
    soc, power_kw = state.batteries[battery.name].soc, case.decision.battery_kw[battery.name]
    target = next((each for each in targets(case.site, battery, state) if each.soc > soc), None)
    offer = next(each for each in case.limits.by_kind["batteries"] if each.name == battery.name)
    if target and meets(power_kw, offer.running.high_kw):
        by = f"by {case.words.when(target.start)}" if target.start > state.time else "as soon as it can"
        if override := _override_on(case, battery, begun=False):
            return f"to reach {percent(target.soc)} {by}, for the override {override}"
        return f"to reach the {'scheduled' if target.recurs else 'announced'} {percent(target.soc)} {by}"
    if case.decision.pv_kw - state.load_kw - drawn_kw(case.site, case.decision) >= -power_kw - TOLERANCE_KW:
        return "to store PV that the load does not need"
    if case.on_grid and soc < (battery.backup_soc or 0.0):
        return f"because it is below its backup of {percent(battery.backup_soc or 0.0)}"
    if purpose := _purpose_beyond_prices(case, battery):
        return f"to be ready for {purpose}"
    if (margin := _margin(case)) and worth is not None and margin.price < battery.bid_per_kwh(worth):
        return f"because {margin.words}, less than stored energy is worth"
    return _by_whom(case)


def _why_kept(case: Case, battery: Battery) -> str | None:
    """A reason to rest that the prices do not show."""
    span = case.limits.batteries[case.site.batteries.index(battery)]
    if meets(span.high_kw, 0.0):
        override = _override_on(case, battery, begun=True)
        return override and f"because of the override {override}"
    purpose = _purpose_beyond_prices(case, battery) if case.answer.grid_kw > TOLERANCE_KW else None
    return purpose and f"because its charge is kept for {purpose}"


def _why_rest(case: Case, battery: Battery) -> str:
    worth, margin = case.answer.batteries[battery.name].value_per_kwh, _margin(case)
    span = case.limits.batteries[case.site.batteries.index(battery)]
    exports = case.answer.grid_kw < -TOLERANCE_KW
    if meets(span.low_kw if exports else span.high_kw, 0.0):
        return f"because it can {'take' if exports else 'give'} no more"
    if margin and worth is not None:
        if exports and margin.price >= battery.bid_per_kwh(worth):
            return f"because {margin.words}, more than storing would"
        if not exports and margin.price <= battery.ask_per_kwh(worth):
            return f"because {margin.words}, and its stored energy is worth more"
    return _by_whom(case)


def _override_on(case: Case, battery: Battery, *, begun: bool) -> str | None:
    named = (each for each in case.answer.overrides if battery.name in each.get("batteries", ()))
    return next((each["name"] for each in named if not begun or each["from"] <= case.state.time), None)


def _purpose_beyond_prices(case: Case, battery: Battery) -> str | None:
    """What a battery fills or holds back for, where no price ahead would pay for that."""
    state, worth = case.state, case.answer.batteries[battery.name].value_per_kwh
    if worth is None or not case.on_grid:
        return None
    highest = max([state.import_price, *(max(row.import_price, row.export_price) for row in case.plan)])
    is_worth_more = battery.ask_per_kwh(worth) > highest + PRICE_TOLERANCE * abs(highest)
    round_trip = battery.ask_per_kwh(state.import_price / battery.charge_efficiency)
    buys_at_no_gain = case.decision.battery_kw[battery.name] < -TOLERANCE_KW and round_trip >= highest
    waits_at_no_gain = battery.ask_per_kwh(worth) > highest and any(
        row.batteries[battery.name].power_kw > TOLERANCE_KW
        and row.load_kw - row.pv_kw > (1 + PEAK_RISE) * case.answer.grid_kw
        for row in case.plan
    )
    if not (is_worth_more or buys_at_no_gain or waits_at_no_gain):
        return None
    for window in sorted(state.limits_ahead, key=lambda each: each.start):
        if window.start > state.time and window.grid.get("available") is False:
            return f"the outage announced for {case.words.when(window.start)}"
        if window.start > state.time and "import_limit_kw" in window.grid:
            return f"the import cap from {case.words.when(window.start)}"
        if window.start > state.time and window.grid.get("reward_per_kwh"):
            return f"the demand response from {case.words.when(window.start)}"
    # Without a plan, a dearer hour may be ahead.
    is_for_peak = case.site.demand_charges and case.plan
    return "a peak in the load, which would raise the demand charge" if is_for_peak else None


def _margin(case: Case) -> _Margin | None:
    """The power that a battery competes with: the grid's, or the dearest that a generator could spare."""
    state, prices = case.state, case.marginal_prices()
    generated = {
        offer.name: prices[offer.name]
        for offer in case.limits.generators
        if case.answer.generators[offer.name].power_kw > offer.running.low_kw + TOLERANCE_KW
    }
    if case.answer.grid_kw < -TOLERANCE_KW:
        return _Margin(state.export_price, f"export earns {case.words.price(state.export_price)}")
    if generated and (not case.on_grid or meets(case.answer.grid_kw, case.limits.grid.high_kw)):
        name = max(generated, key=generated.__getitem__)
        return _Margin(generated[name], f"power from {name} costs {case.words.price(generated[name])}")
    if reward := reward_per_kwh(case.site, state, case.answer.grid_kw):
        price = state.import_price + reward
        return _Margin(price, f"the grid costs {case.words.price(price)} with the reward that is lost")
    if case.on_grid:
        return _Margin(state.import_price, f"the grid costs {case.words.price(state.import_price)}")
    return None


def _jobs(case: Case) -> str:
    jobs_kw = sum(case.decision.flexible_kw.values())
    if meets(jobs_kw, 0.0):
        behind = any(point.short_kwh for point in case.answer.flexible_loads.values())
        if not any(job.deadline for job in case.state.flexible_loads.values()):
            return "The jobs have no deadline, and wait for cheaper energy"
        return f"The jobs wait because {'they can get no power' if behind else 'their deadlines leave time'}"
    offers = case.limits.by_kind["flexible_loads"]
    due_kw = -sum(offer.need.due_kw or 0.0 for offer in offers if offer.need)
    if jobs_kw <= due_kw + TOLERANCE_KW:
        return f"The jobs draw {kw(jobs_kw)} because their deadlines leave no time to wait"
    held = _grid_gives_no_more(case)
    return f"The jobs draw {kw(jobs_kw)}{f', and no more, {held}' if held else f' {_by_whom(case)}'}"


def _grid_gives_no_more(case: Case) -> str | None:
    if not case.on_grid:
        return "because the grid is down" if case.site.grid else None
    if meets(case.answer.grid_kw, case.limits.grid.high_kw):
        return f"because the grid can give no more than {kw(case.answer.grid_kw)}"
    for name, ceiling_kw in import_ceilings_kw(case.site, case.state).items():
        if case.answer.grid_kw >= ceiling_kw - TOLERANCE_KW > 0:
            return f"because more import would raise the demand charge {name}"
    return None


def _by_whom(case: Case) -> str:
    return BY_THE_RULE if case.answer.status == "fallback" else BY_THE_CRITIC
