"""What a site really did while it sent its readings, to stand beside what gridhelm would have done."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import sqlalchemy as sa

from gridhelm.assets.battery import power_to_reach_kw
from gridhelm.assets.grid import link_span
from gridhelm.plant.decision import Decision, GeneratorSetPoint
from gridhelm.plant.physics import step
from gridhelm.plant.site import Site
from gridhelm.plant.state import State, cold_state
from gridhelm.runtime.saving.ordered import read_call
from gridhelm.storage.database import open_database
from gridhelm.storage.periods import local_days
from gridhelm.storage.pieces import pieces
from gridhelm.storage.tables import MS_PER_MINUTE, to_ms
from gridhelm_training.backtest.owner import MEASURED
from gridhelm_training.backtest.results import Backtest, sum_up
from gridhelm_training.backtest.run import by_stretch
from gridhelm_training.backtest.steps import step_table
from gridhelm_training.closed_loop import Step
from gridhelm_training.timeline import Timeline

METER = ""
"""No asset has this name."""


@dataclass
class _Read:
    """Of one step."""

    first: State
    """As its first call read it."""
    kw_ms: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    known_ms: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By generator, and for the METER."""

    def mean_kw(self, name: str) -> float | None:
        return self.kw_ms[name] / self.known_ms[name] if name in self.known_ms else None


def with_measured(found: Backtest, url: sa.URL, timeline: Timeline, stretches: list[range]) -> Backtest:
    """Each step is billed on its mean powers, as a policy's is. Its unserved load is not known."""
    with open_database(url) as engine, engine.connect() as connection:
        read = {rows: _read(connection, timeline, rows) for rows in stretches}
    tables = [step_table(timeline, _steps(timeline, run, read)) for run in timeline.runs(stretches)]
    metered = sum(
        METER in each.known_ms for rows, own in read.items() for row, each in own.items() if row in rows
    )
    notes = []
    if timeline.site.grid and (share := 1 - metered / sum(map(len, stretches))):
        notes.append(
            f"The site sent no grid.power_kw in {100 * share:.3g}% of the steps. There, '{MEASURED}' has the "
            "grid power that the load, PV, jobs, generators and the change of SOC leave."
        )
    return replace(
        found,
        results=found.results | {MEASURED: sum_up(timeline.site, tables, None, "the site's own readings")},
        steps=found.steps | {MEASURED: list(by_stretch(pd.concat(tables), stretches))},
        notes=[*found.notes, *notes],
    )


def _read(connection: sa.Connection, timeline: Timeline, rows: range) -> dict[int, _Read]:
    """By row. The step after the last is among them, as it shows where the batteries ended."""
    site, read = timeline.site, dict[int, _Read]()
    (since_ms, until_ms), step_ms = map(to_ms, timeline.period(rows)), site.step_minutes * MS_PER_MINUTE
    for day in local_days(site.zone, since_ms, until_ms + step_ms):
        for piece in pieces(connection, site.name, day.since_ms, day.until_ms):
            if piece.call_ms < piece.since_ms:
                continue  # Its readings are those of an earlier step.
            state, held_ms = read_call(piece)[0], piece.until_ms - piece.since_ms
            own = read.setdefault(rows.start + (piece.since_ms - since_ms) // step_ms, _Read(state))
            powers_kw = {name: unit.on * unit.power_kw for name, unit in state.generators.items()}
            for name, power_kw in (powers_kw | {METER: piece.metered_kw}).items():
                if power_kw is not None:
                    own.kw_ms[name] += power_kw * held_ms
                    own.known_ms[name] += held_ms
    return read


def _steps(timeline: Timeline, run: list[range], read: dict[range, dict[int, _Read]]) -> Iterator[Step]:
    site = timeline.site
    state = cold_state(site, timeline.time(run[0].start))
    for rows in run:
        for row in rows:
            state, own = timeline.enter(state, row, rows.stop), read[rows].get(row)
            if own:
                known = {name: own.first.batteries.get(name, now) for name, now in state.batteries.items()}
                state = state.model_copy(update={"batteries": known})
                state = _with_temperatures(state, own.first)
            if own and row == rows.start:
                known_on = {
                    name: own.first.generators.get(name, now) for name, now in state.generators.items()
                }
                state = state.model_copy(update={"generators": known_on})
            powers_kw = np.nan_to_num(timeline.heat.power_kw[:, row]).tolist() if timeline.heat else []
            heat_kw = dict(zip(state.heat_stores, powers_kw, strict=True))
            decision = _done(site, state, own, read[rows].get(row + 1), heat_kw)
            outcome = step(site, state, decision)
            costs = outcome.costs.model_copy(update={"unbalance": 0.0})
            yield Step(row, state, decision, replace(outcome, costs=costs, unbalance_kw=0.0, faults=[]), 0.0)
            state = outcome.after


def _with_temperatures(state: State, read: State) -> State:
    known = {name: now for name, now in read.heat_stores.items() if now.temperature_c is not None}
    units = {name: known.get(name, now) for name, now in state.heat_stores.items()}
    return state.model_copy(update={"heat_stores": units})


def _done(
    site: Site, state: State, own: _Read | None, following: _Read | None, heat_kw: dict[str, float]
) -> Decision:
    """The powers that lead from one step's readings to the next one's."""
    hours, later = site.step_hours, following.first if following else state
    battery_kw = {
        unit.name: power_to_reach_kw(unit, now, later.batteries.get(unit.name, now).soc, hours)
        for unit in site.batteries
        if (now := state.batteries[unit.name])
    }
    generator_kw = {name: (own and own.mean_kw(name)) or 0.0 for name in state.generators}
    flexible_kw, ratings_kw = {}, {unit.name: unit.max_kw for unit in site.flexible_loads}
    for name, job in state.flexible_loads.items():
        # A job that the site no longer names has got what it could.
        still = later.flexible_loads.get(name)
        left_kwh = still.energy_kwh if still and not job.has_ended(state.end(site)) else 0.0
        flexible_kw[name] = min(max(0.0, job.energy_kwh - left_kwh) / hours, ratings_kw[name])
    rest_kw = (
        state.load_kw
        + sum((flexible_kw | heat_kw).values())
        - sum(battery_kw.values())
        - sum(generator_kw.values())
    )
    grid_kw = own.mean_kw(METER) if own else None
    if grid_kw is None:
        grid_kw = link_span(site, state).clip(rest_kw - state.pv_kw)
    return Decision(
        generators={name: GeneratorSetPoint(on=kw > 0, power_kw=kw) for name, kw in generator_kw.items()},
        battery_kw=battery_kw,
        flexible_kw=flexible_kw,
        heat_kw=heat_kw,
        grid_kw=grid_kw,
        pv_kw=min(max(rest_kw - grid_kw, 0.0), state.pv_kw) if site.pv.curtailable else state.pv_kw,
    )
