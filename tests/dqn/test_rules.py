"""MIP-DQN under the connection's rules, backups, windows, live prices and part steps."""

import os

import numpy as np
import pytest
import torch

from gridhelm.dispatch.dispatcher import Dispatcher, Grounds
from gridhelm.dispatch.dqn import search
from gridhelm.dispatch.dqn.action_set import ActionSet
from gridhelm.dispatch.dqn.actions import decision_for
from gridhelm.dispatch.dqn.critic import DqnCritic
from gridhelm.dispatch.dqn.encoding import Encoding
from gridhelm.dispatch.solver import UNTIL_PROVED
from gridhelm.plant.physics import step
from gridhelm.plant.site import Pv
from gridhelm_training.dqn.repair import Repair
from tests.dispatch.random_cases import RealCases
from tests.dispatch.ranked_oracle import RankedStep
from tests.dqn.support import NO_CONTEXT, linear_weights, random_weights
from tests.sites import at, battery, generator, grid, powers, running, site, state

CASES = int(os.environ.get("GRIDHELM_TEST_CASES", "800")) // 32
HALF = {"soc": 0.5}
RULES = {
    "no grid charging": (site(grid(allow_grid_charging=False), battery()), {}, -1, -30),
    "no battery export": (site(grid(allow_battery_export=False), battery()), {}, 1, 20),
    "shared inverter": (site(grid(), Pv(inverter_kw=35), battery(shares_pv_inverter=True)), {}, 1, 5),
    "backup": (site(grid(), battery(backup_soc=0.4)), {}, 1, 10),
    "backup, refilled": (site(grid(), battery(backup_soc=0.7)), {}, 1, -20),
    "backup, in an outage": (
        site(grid(), Pv(curtailable=True), battery(backup_soc=0.7)),
        {"grid": {"available": False}},
        1,
        20,
    ),
    "a quarter of a step": (site(grid(), battery(soc_min=0.45)), {"time": at(0.75)}, 1, 20),
    "a live limit": (site(grid(), battery()), {"ess": HALF | {"discharge_limit_kw": 7}}, 1, 7),
}


@pytest.mark.parametrize(("of", "keys", "wish", "battery_kw"), RULES.values(), ids=RULES)
def test_a_critic_that_wants_all_or_nothing_stops_at_the_rule(of, keys, wish, battery_kw):
    """The load is 20 kW and the PV 30 kW. The MIP, the environment and the batch in training agree."""
    now = state(of, **{"load_kw": 20, "pv_kw": 30, "import_price": 0.2, "ess": HALF} | keys)
    critic = DqnCritic(of, linear_weights(of, now, [wish]))
    solved = critic.plan(now, NO_CONTEXT, UNTIL_PROVED).decision
    assert solved.battery_kw == pytest.approx({"ess": battery_kw})
    assert Dispatcher(of, critic).decide(now, Grounds(NO_CONTEXT)).status == "optimal"
    played = decision_for(critic.encoding, now, np.array([wish], float), repair=True)
    assert powers(played) == pytest.approx(powers(solved))
    repair = Repair(critic.encoding)
    batch, _ = repair(torch.tensor([[wish]]).float(), torch.tensor(repair.limits(now)).float()[None])
    assert batch.item() * critic.encoding.unit_kw[0] == pytest.approx(battery_kw, abs=1e-3)


@pytest.mark.parametrize(("fuel_price", "engine_kw"), [(None, 60), (2.3, 60), (2.4, 0)])
def test_todays_fuel_price_is_set_against_q(fuel_price, engine_kw):
    """Q gains 0.1 a kW from the engine. At 0.3 litres a kWh, 0.33 more a litre cancels that."""
    of = site(grid(export_limit_kw=0), generator(fuel_price=2))
    now = state(of, load_kw=60, import_price=0.7, gen=running(30, fuel_price=fuel_price))
    critic = DqnCritic(of, linear_weights(of, now, [0.1 * 100]))
    decision = critic.plan(now, NO_CONTEXT, UNTIL_PROVED).decision
    assert decision.generators["gen"].power_kw == pytest.approx(engine_kw, abs=1e-4)


def random_case(seed, *, jobs):
    cases = RealCases(seed, tame=True)
    link = cases.site.grid and cases.site.grid.model_copy(update={"demand_charges": []})
    cases.site = cases.site if jobs else cases.site.model_copy(update={"grid": link, "flexible_loads": []})
    return cases, random_weights(cases.site, [cases.readings() for _ in range(20)], [8, 6], seed)


@pytest.mark.parametrize("seed", range(CASES))
def test_any_action_becomes_a_decision_that_keeps_every_limit(seed):
    cases, weights = random_case(seed, jobs=True)
    of, encoding, rng = cases.site, Encoding.from_weights(cases.site, weights), np.random.default_rng(seed)
    for now in (cases.state() for _ in range(4)):
        for action in rng.uniform(-1.2, 1.2, (5, encoding.action_size)).clip(-1, 1):
            faults = step(of, now, decision_for(encoding, now, action)).faults
            assert all(fault.startswith(("avoidable unbalance", "the loads' set-points")) for fault in faults)
            repaired = decision_for(encoding, now, action, repair=True)
            assert step(of, now, repaired).faults == []
    least_kw = RankedStep(of, now).best()["unbalance"]
    assert RankedStep(of, now).best(repaired)["unbalance"] == pytest.approx(least_kw, abs=1e-3)


@pytest.mark.parametrize("seed", range(CASES))
def test_the_search_keeps_the_optimum_of_the_plain_mip(seed, monkeypatch):
    cases, weights = random_case(seed, jobs=False)
    of, states = cases.site, [cases.state() for _ in range(3)]
    critic, plans = DqnCritic(of, weights), []
    for now in states:
        plans.append(critic.plan(now, NO_CONTEXT, UNTIL_PROVED))
        assert step(of, now, plans[-1].decision).faults == []
    monkeypatch.setattr(search, "MOST_ROUNDS", 1)
    monkeypatch.setattr(ActionSet, "narrowed", lambda _, boxes: (boxes, np.ones(len(boxes.low), bool)))
    for now, plan in zip(states, plans, strict=True):
        assert critic.plan(now, NO_CONTEXT, UNTIL_PROVED).objective == pytest.approx(plan.objective, abs=1e-4)
