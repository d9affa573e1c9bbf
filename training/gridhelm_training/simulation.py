"""Playing a history against a running service, as an EMS would, on a simulated plant."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

from gridhelm.assets.flexible_load import JobReading
from gridhelm.assets.peaks import Peaks
from gridhelm.client import Answer, Client, DispatchRequest
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import GridBand, Order
from gridhelm.plant.clock import step_start
from gridhelm.plant.decision import Decision, GeneratorSetPoint
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES, State
from gridhelm_training.closed_loop import OrderedDecision, play
from gridhelm_training.ems import EXACT, Ems
from gridhelm_training.order_count import OrderCount
from gridhelm_training.timeline import Timeline


@dataclass
class Tally:
    """Cost, unbalance and faults are the simulated plant's own, whatever the service says."""

    cost: float = 0.0
    unbalance_kwh: float = 0.0
    statuses: Counter[str] = field(default_factory=Counter)
    warnings: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    missed_kwh: float = 0.0
    orders_per_day: float = 0.0
    starts: int = 0
    takeovers: int = 0


def simulate(
    client: Client, timeline: Timeline, stretches: list[range], ems: Ems = EXACT, *, dry_run: bool
) -> Tally:
    """Local control follows each answer until the next call."""
    site, tally = timeline.site, Tally()
    orders, steps = OrderCount(site), sum(map(len, stretches))

    def ask(state: State, observation: Observation) -> Decision:
        answer = client.dispatch(request_for(site, state, observation), dry_run=dry_run)
        tally.statuses[answer.status] += 1
        # A history is played long after its time, so the service always remarks on the clock.
        tally.warnings.update({warning.code for warning in answer.warnings} - {"clock_skew"})
        return decision_of(answer)

    calls = play(ask, timeline, stretches, ems)
    for taken in tqdm(calls, total=steps * ems.calls_per_step, unit="call", disable=None):
        tally.cost += taken.outcome.costs.total
        tally.unbalance_kwh += taken.unbalance_kwh
        tally.missed_kwh += taken.missed_kwh
        tally.orders_per_day += bool(taken.order and orders.is_new(taken.order)) * site.steps_per_day / steps
        tally.starts += taken.starts
        tally.takeovers += taken.taken_over
        tally.faults += [f"{taken.state.time.isoformat()}: {fault}" for fault in taken.outcome.faults]
        tally.seconds.append(taken.seconds)
    return tally


def meets_stored_decisions(client: Client, timeline: Timeline, stretches: list[range]) -> bool:
    periods = map(timeline.period, stretches)
    return any(next(client.decisions(timeline.site.name, *period), None) for period in periods)


def request_for(site: Site, state: State, observation: Observation) -> DispatchRequest:
    measured = {"on", "power_kw", "minutes_in_state"}
    fields: dict[str, Any] = {
        **dict(zip(SERIES, state.readings, strict=True)),
        "import_price": state.import_price - site.fee_at(state.time),
        "generators": {name: now.model_dump(include=measured) for name, now in state.generators.items()},
        "batteries": {name: {"soc": now.soc} for name, now in state.batteries.items()},
    }
    optional = {
        "grid": _grid(site, state),
        "flexible_loads": {
            name: job.model_dump(include=JobReading.__annotations__.keys() & dict(job), exclude_none=True)
            for name, job in state.flexible_loads.items()
        },
        "heat_stores": {
            name: now.model_dump(include={"temperature_c", "power_kw", "minutes_in_state"})
            for name, now in state.heat_stores.items()
        },
        "limits_ahead": [
            {"from": w.start, "until": w.until, "grid": w.grid}
            for w in state.limits_ahead
            if w.schedule_row is None
        ],
        "forecast": _forecast(site, observation),
    }
    fields |= {name: value for name, value in optional.items() if value}
    return DispatchRequest(
        site=site.name, timestamp=observation.timestamp, outdoor_c=state.outdoor_c, **fields
    )


def _grid(site: Site, state: State) -> dict[str, object]:
    sent: dict[str, object] = {} if state.grid.available else {"available": False}
    if site.demand_charges:
        sent["peak_kw"] = {c.name: Peaks.of(c, state.grid).own_kw for c in site.demand_charges}
        sent["interval_kwh"] = state.grid.interval_kwh
    return sent


def _forecast(site: Site, observation: Observation) -> list[dict[str, object]]:
    """Prices that are published by then, without their fees, and the history's forecast of load and PV."""
    start, step = step_start(site, observation.timestamp), site.step_length
    sent = observation.ahead.copy()
    if site.grid:
        fees = site.grid.step_fees(site.zone, site.step_minutes, (start + step).timestamp(), len(sent))
        sent[:, SERIES.index("import_price")] -= fees
    return [
        {"timestamp": start + ahead * step, **known}
        for ahead, values in enumerate(sent.tolist(), start=1)
        if (known := {name: each for name, each in zip(SERIES, values, strict=True) if not math.isnan(each)})
    ]


def decision_of(answer: Answer) -> OrderedDecision:
    battery_kw = {name: order.power_kw for name, order in answer.batteries.items()}
    band = answer.grid_band and GridBand(**dict(answer.grid_band))
    return OrderedDecision(
        generators={name: GeneratorSetPoint(**dict(order)) for name, order in answer.generators.items()},
        battery_kw=battery_kw,
        flexible_kw={name: order.power_kw for name, order in answer.flexible_loads.items() if order.power_kw},
        heat_kw={name: order.power_kw for name, order in answer.heat_stores.items()},
        grid_kw=answer.grid_kw,
        pv_kw=answer.pv_kw,
        order=Order(battery_kw=battery_kw, modes={}, grid_band=band, follower=answer.follower),
    )
