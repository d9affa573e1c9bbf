"""One step of the plant: the accounts, the next state, and the check that every decision must pass."""

from collections.abc import Iterator

from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.decision import Costs, Decision, Outcome
from gridhelm.plant.limits import IDLE, Limits, Span, step_limits
from gridhelm.plant.site import Battery, Site
from gridhelm.plant.state import BatteryState, GeneratorState, State

TOLERANCE_KW = 1e-4
NEGLIGIBLE_KW = 1e-6


def step(site: Site, state: State, decision: Decision) -> Outcome:
    """Carry a decision out as it is given, and list what is wrong with it."""
    limits = step_limits(site, state)
    generated_kw = sum(point.power_kw for point in decision.generators.values())
    supply_kw = generated_kw + sum(decision.battery_kw.values()) + decision.pv_kw + decision.grid_kw
    unbalance_kw = _denoised(state.load_kw - supply_kw)
    faults = list(_broken_limits(site, limits, decision))
    if unbalance_kw and not abs(unbalance_kw) <= least_unbalance_kw(limits, state.load_kw) + TOLERANCE_KW:
        faults.append(f"avoidable unbalance of {unbalance_kw:.4f} kW")
    return Outcome(
        after=_state_after(site, state, decision),
        costs=_costs(site, state, decision, unbalance_kw),
        unbalance_kw=unbalance_kw,
        curtailed_kw=_denoised(state.pv_kw - decision.pv_kw),
        reserve_miss_kw=_denoised(max(0.0, site.reserve_kw - spare_kw(site, limits, decision)))
        if site.reserve_kw
        else 0.0,
        faults=faults,
    )


def spare_kw(site: Site, limits: Limits, decision: Decision) -> float:
    """Upward power left on the grid link, running generators and batteries."""
    spare = limits.grid.high_kw - decision.grid_kw
    spare += sum(span.high_kw for span in limits.batteries) - sum(decision.battery_kw.values())
    for generator, allowed in zip(site.generators, limits.generators, strict=True):
        point = decision.generators[generator.name]
        spare += allowed.cap_kw - point.power_kw if point.on else 0.0
    return spare


def _denoised(power_kw: float) -> float:
    return 0.0 if abs(power_kw) < NEGLIGIBLE_KW else power_kw


def _broken_limits(site: Site, limits: Limits, decision: Decision) -> Iterator[str]:
    powers: list[tuple[str, float, Span]] = [
        ("grid", decision.grid_kw, limits.grid),
        ("pv", decision.pv_kw, limits.pv),
    ]
    for battery, span in zip(site.batteries, limits.batteries, strict=True):
        powers.append((battery.name, decision.battery_kw[battery.name], span))
    for generator, allowed in zip(site.generators, limits.generators, strict=True):
        point = decision.generators[generator.name]
        if not (allowed.may_run if point.on else allowed.may_stop):
            yield f"{generator.name} may not be {'on' if point.on else 'off'}"
        powers.append((generator.name, point.power_kw, allowed.running if point.on else IDLE))
    for name, power_kw, (low_kw, high_kw) in powers:
        if not low_kw - TOLERANCE_KW <= power_kw <= high_kw + TOLERANCE_KW:
            yield f"{name} at {power_kw:.4f} kW is outside {low_kw:.4f} to {high_kw:.4f} kW"
    formers = [decision.generators[site.generators[i].name].on for i in limits.forming_generators]
    if formers and not any(formers):
        yield "no grid-forming unit is in service"


def _costs(site: Site, state: State, decision: Decision, unbalance_kw: float) -> Costs:
    hours = site.step_hours
    running = [g for g in site.generators if decision.generators[g.name].on]
    price = state.import_price if decision.grid_kw > 0 else state.export_price
    return Costs(
        fuel=hours * sum(g.fuel_cost_per_hour(decision.generators[g.name].power_kw) for g in running),
        starts=sum(g.start_cost for g in running if not state.generators[g.name].on),
        grid=hours * price * decision.grid_kw,
        wear=hours * sum(b.wear_cost_per_kwh * max(decision.battery_kw[b.name], 0.0) for b in site.batteries),
        unbalance=hours * site.unbalance_cost_per_kwh * abs(unbalance_kw),
    )


def _state_after(site: Site, state: State, decision: Decision) -> State:
    generators: dict[str, GeneratorState] = {}
    for name, was in state.generators.items():
        point = decision.generators[name]
        minutes = site.step_minutes + (was.minutes_in_state if point.on == was.on else 0.0)
        generators[name] = was.model_copy(
            update={"on": point.on, "power_kw": point.power_kw, "minutes_in_state": minutes}
        )
    batteries = {
        b.name: _battery_after(b, state.batteries[b.name], decision.battery_kw[b.name], site.step_hours)
        for b in site.batteries
    }
    return state.model_copy(update={"generators": generators, "batteries": batteries})


def _battery_after(battery: Battery, was: BatteryState, power_kw: float, hours: float) -> BatteryState:
    drawn_kw = (
        power_kw / battery.discharge_efficiency if power_kw > 0 else power_kw * battery.charge_efficiency
    )
    soc = was.soc - drawn_kw * hours / (battery.capacity_kwh * was.state_of_health)
    return was.model_copy(update={"soc": min(max(round(soc, 12), 0.0), 1.0)})
