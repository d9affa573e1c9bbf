"""On tiny sites in whole kW, the MIP's schedule is one that the plant allows, and no other costs less."""

import itertools
import math
import random
from functools import cache

import numpy as np
import pytest

from gridhelm.dispatch.planner import Outlook, Planner
from gridhelm.plant.site import Pv
from gridhelm.plant.state import State
from tests import sites
from tests.dispatch import oracle

STEPS = 3


def tiny_case(seed):
    rng = random.Random(seed)
    units = [
        sites.generator(
            f"g{i}",
            max_kw=3,
            min_kw=rng.randint(0, 3),
            cost_b=rng.randint(0, 5),
            cost_c=rng.randint(0, 3),
            start_cost=rng.randint(0, 4),
            ramp_up_kw_per_hour=rng.choice([None, 1, 2]),
            ramp_down_kw_per_hour=rng.choice([None, 1, 2]),
            min_up_minutes=rng.choice([0, 90, 180]),
            min_down_minutes=rng.choice([0, 120]),
            must_run=rng.random() < 0.1,
        )
        for i in range(rng.randint(1, 2))
    ]
    site = sites.site(
        *units,
        sites.battery(capacity_kwh=2, charge_limit_kw=1, discharge_limit_kw=2, wear_cost_per_kwh=seed % 2),
        sites.grid(import_limit_kw=rng.randint(0, 2), export_limit_kw=rng.randint(0, 1)),
        Pv(curtailable=rng.random() < 0.5),
    )
    now = {
        g.name: sites.running(rng.randint(int(g.min_kw), 3), minutes_in_state=rng.choice([60, 600]))
        if rng.random() < 0.5
        else {"minutes_in_state": rng.choice([60, 600])}
        for g in units
    }
    rows = [
        (rng.randint(0, 6), rng.choice([0, 2]), rng.randint(-2, 8), rng.randint(-2, 4)) for _ in range(STEPS)
    ]
    return site, sites.state(site, ess={"soc": rng.choice([0, 0.5, 1])}, **now), rows


def whole_kw(span):
    return range(round(span[0]), round(span[1]) + 1)


def state_after(site, state, powers_kw):
    """`powers_kw` names the battery and the generators that run."""
    generators = {}
    for name, was in state.generators.items():
        on = name in powers_kw
        minutes = min(600, 60 + was.minutes_in_state * (on == was.on))
        generators[name] = {"on": on, "power_kw": powers_kw.get(name, 0), "minutes_in_state": minutes}
    soc = round(state.batteries["ess"].soc - powers_kw["ess"] / 2, 9)
    return sites.state(site, ess={"soc": soc}, **generators)


def controls(site, state):
    stored = whole_kw(oracle.battery_range(site, site.batteries[0], state.batteries["ess"]))
    for commitment in oracle.commitments(site, state):
        choices = {
            g.name: whole_kw(span) for g, span in zip(site.generators, commitment, strict=True) if span
        }
        choices["ess"] = stored
        yield from (dict(zip(choices, each, strict=True)) for each in itertools.product(*choices.values()))


def least_cost(site, start, rows):
    @cache
    def from_step(t, state_json):
        if t == len(rows):
            return 0.0
        state, best = State.model_validate_json(state_json).with_readings(rows[t]), math.inf
        allowed_kw = math.inf if t else oracle.least_misses(site, state)[0]
        flows = [whole_kw(oracle.grid_range(site, state)), whole_kw(oracle.pv_range(site, state))]
        for powers_kw in controls(site, state):
            later = from_step(t + 1, state_after(site, state, powers_kw).model_dump_json())
            for grid_kw, pv_kw in itertools.product(*flows):
                unbalance_kw = state.load_kw - grid_kw - pv_kw - sum(powers_kw.values())
                if abs(unbalance_kw) <= allowed_kw:
                    decision = sites.decision(site, grid_kw, pv_kw, **powers_kw)
                    best = min(best, later + oracle.cost_of(site, state, decision, unbalance_kw))
        return best

    return from_step(0, start.model_dump_json())


def replayed_cost(site, state, rows, values):
    cost = 0.0
    for t, row in enumerate(rows):
        at = {name: value[:, t] for name, value in values.items()}
        powers_kw = {g.name: at["power_kw"][i] for i, g in enumerate(site.generators) if at["on"][i] > 0.5}
        powers_kw["ess"] = at["discharge_kw"][0] - at["charge_kw"][0]
        decision = sites.decision(site, at["import_kw"][0] - at["export_kw"][0], at["pv_kw"][0], **powers_kw)
        state = state.with_readings(row)
        cost += oracle.cost_of(site, state, decision, oracle.misses_of(site, state, decision)[0])
        state = state_after(site, state, powers_kw)
    return cost


@pytest.mark.parametrize("steps", [1, STEPS])
@pytest.mark.parametrize("seed", range(20))
def test_the_mip_is_as_good_as_brute_force(seed, steps):
    site, state, rows = tiny_case(seed)
    planner, rows = Planner(site, steps, break_ties=False), rows[:steps]
    plan = planner.plan(state.with_readings(rows[0]), Outlook.of_steps(site, np.array(rows, float)[1:]))
    names = ("on", "power_kw", "charge_kw", "discharge_kw", "import_kw", "export_kw", "pv_kw")
    values = {name: plan.values[planner.model.columns[name]].reshape(-1, steps) for name in names}
    assert replayed_cost(site, state, rows, values) == pytest.approx(plan.objective, abs=1e-6)
    assert plan.objective == pytest.approx(least_cost(site, state, rows), abs=1e-4)
