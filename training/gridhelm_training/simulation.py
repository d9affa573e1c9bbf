"""Playing a history against a running service, as an EMS would, on a simulated plant."""

import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from tqdm import tqdm

from gridhelm.client import Answer, Client, DispatchRequest
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.decision import Decision, GeneratorSetPoint
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES, State
from gridhelm_training.closed_loop import drive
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


def simulate(client: Client, timeline: Timeline, stretches: list[range], *, dry_run: bool) -> Tally:
    """After each gap the plant starts cold."""
    site, tally = timeline.site, Tally()

    def ask(state: State, observation: Observation) -> Decision:
        answer = client.dispatch(request_for(site, state, observation), dry_run=dry_run)
        tally.statuses[answer.status] += 1
        tally.warnings.update({warning.code for warning in answer.warnings})
        return decision_of(answer)

    steps = (taken for rows in stretches for taken in drive(ask, timeline, rows))
    for taken in tqdm(steps, total=sum(map(len, stretches)), unit="step", disable=None):
        tally.cost += taken.outcome.costs.total
        tally.unbalance_kwh += abs(taken.outcome.unbalance_kw) * site.step_hours
        tally.faults += [f"{timeline.time(taken.row).isoformat()}: {fault}" for fault in taken.outcome.faults]
        tally.seconds.append(taken.seconds)
    return tally


def meets_stored_decisions(client: Client, timeline: Timeline, stretches: list[range]) -> bool:
    periods = map(timeline.period, stretches)
    return any(next(client.decisions(timeline.site.name, *period), None) for period in periods)


def request_for(site: Site, state: State, observation: Observation) -> DispatchRequest:
    measured = {"on", "power_kw", "minutes_in_state"}
    fields: dict[str, Any] = {
        **dict(zip(SERIES, state.readings, strict=True)),
        "generators": {name: now.model_dump(include=measured) for name, now in state.generators.items()},
        "batteries": {name: {"soc": now.soc} for name, now in state.batteries.items()},
    }
    if forecast := _forecast(site, observation):
        fields["forecast"] = forecast
    return DispatchRequest(site=site.name, timestamp=observation.timestamp, **fields)


def _forecast(site: Site, observation: Observation) -> list[dict[str, object]]:
    """Prices that are published by then."""
    step = timedelta(minutes=site.step_minutes)
    return [
        {"timestamp": observation.timestamp + ahead * step, **known}
        for ahead, values in enumerate(observation.ahead.tolist(), start=1)
        if (known := {name: each for name, each in zip(SERIES, values, strict=True) if not math.isnan(each)})
    ]


def decision_of(answer: Answer) -> Decision:
    return Decision(
        generators={name: GeneratorSetPoint(**dict(order)) for name, order in answer.generators.items()},
        battery_kw={name: order.power_kw for name, order in answer.batteries.items()},
        grid_kw=answer.grid_kw,
        pv_kw=answer.pv_kw,
    )
