from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO

from gridhelm.dispatch.dqn.actions import decision_for
from gridhelm.dispatch.dqn.encoding import Encoding
from gridhelm.errors import InputError
from gridhelm_training.backtest.run import backtest
from gridhelm_training.demo import synthetic_history
from gridhelm_training.dqn.repair import Repair
from gridhelm_training.dqn.scaling import JOB_HOURS
from gridhelm_training.environment import ENVIRONMENT_ID, MicrogridEnv
from gridhelm_training.history import write_history
from gridhelm_training.past_jobs import PastJob
from tests.api.support import PLANT, as_toml
from tests.backtest.histories import sunny_rows, timeline
from tests.dispatch import oracle
from tests.dispatch.random_cases import Cases
from tests.dqn.support import (
    TOY_DAY_AT_BEST,
    TOY_DAY_WITHOUT_BATTERY,
    random_weights,
    settings,
    toy_timeline,
)
from tests.sites import battery, charge, generator, grid, load, site

RAMPED = site(grid(import_limit_kw=10, export_limit_kw=10), generator(ramp_up_kw_per_hour=20), battery())


@pytest.mark.parametrize("preset", ["default", "authors"])
def test_it_is_registered_and_passes_gymnasiums_checker(preset, tmp_path):
    files = {"site": tmp_path / "site.toml", "history": tmp_path / "history.csv"}
    files["site"].write_text(as_toml(PLANT))
    write_history(synthetic_history(PLANT, days=3), files["history"])
    env = gymnasium.make(ENVIRONMENT_ID, **files, settings=settings(preset))
    check_env(env.unwrapped)
    assert env.action_space.shape == (3,)


def test_a_step_of_the_authors_environment_solved_by_hand():
    """The engine and the grid give 10 kW each, so 30 of 50 kW are unserved."""
    env = MicrogridEnv(timeline(RAMPED, [(50, 0, 2, 1)] * 48), settings=settings("authors"))
    env.reset(seed=0)
    _, reward, *_, info = env.step(np.array([10 / env.encoding.unit_kw[0], 0]))
    assert (info["cost"], info["unbalance_kwh"]) == pytest.approx((10 * 0.3 + 10 * 2, 30))
    assert reward == pytest.approx(-(23 + 20 * 30) / 2000)


def test_an_episode_stops_at_a_gap():
    history = timeline(RAMPED, sunny_rows(20), steps=[*range(10), *range(34, 44)])
    env = MicrogridEnv(history, settings=settings("authors"))
    env.reset(seed=0)
    assert [env.step(np.zeros(2))[2] for _ in range(9)] == [False] * 8 + [True]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.zeros(2))
    with pytest.raises(InputError, match="no two steps in a row"):
        MicrogridEnv(timeline(RAMPED, sunny_rows(2), steps=[0, 5]))


def test_shaping_adds_the_same_to_the_return_whatever_the_actions():
    env = MicrogridEnv(timeline(RAMPED, sunny_rows(25) * [3, 1, 1, 1]), settings=settings(whole_days=True))
    plain, added = [], []
    for action in (np.array([-1.0, 1.0]), np.array([1.0, -1.0])):
        env.reset(seed=0)
        steps = [env.step(action) for _ in range(24)]
        weights = env.discount ** np.arange(24)
        plain.append(weights @ [info["plain_reward"] for *_, info in steps])
        added.append(weights @ [reward for _, reward, *_ in steps] - plain[-1])
    assert plain[0] != pytest.approx(plain[1])
    assert added[0] == pytest.approx(added[1])


@pytest.mark.parametrize("seed", range(30))
def test_both_repairs_leave_the_least_unbalance(seed):
    """One steps the plant, and the other works on a batch in training."""
    cases, rng = Cases(seed), np.random.default_rng(seed)
    of, now = cases.site, cases.state()
    encoding = Encoding.from_weights(of, random_weights(of, [now.readings], [1], seed))
    asked, repair = rng.uniform(-1, 1, (10, encoding.action_size)), Repair(encoding)
    limits = torch.tensor(repair.limits(now), dtype=torch.float32).expand(len(asked), -1)
    batch = repair(torch.tensor(asked, dtype=torch.float32), limits)[0].double().numpy()
    least = pytest.approx(oracle.least_misses(of, now)[0], abs=1e-3 * cases.size_kw)
    for action, repaired in zip(asked, batch, strict=True):
        for decision in (
            decision_for(encoding, now, action, repair=True),
            decision_for(encoding, now, repaired),
        ):
            assert abs(oracle.misses_of(of, now, decision)[0]) == least


def test_a_stable_baselines_agent_learns_and_is_backtested():
    history = toy_timeline()
    env = MicrogridEnv(history)
    agent = PPO("MlpPolicy", env, n_steps=256, learning_rate=3e-3, gamma=env.discount, seed=0).learn(1536)
    policy = env.policy(lambda observation: agent.predict(observation, deterministic=True)[0])
    found = backtest(history, {"ppo": policy}, [range(24, 48)])
    assert found.bound == pytest.approx(TOY_DAY_AT_BEST)
    assert found.results["ppo"].faults == 0
    assert found.results["ppo"].cost < (TOY_DAY_AT_BEST + TOY_DAY_WITHOUT_BATTERY) / 2


def day_of(of, load_kw=20, **events):
    """One episode, from midnight, with a reward of −cost."""
    history = replace(timeline(of, [(load_kw, 0, 0.1, 0)] * 25), **events)
    env = MicrogridEnv(history, settings=settings("authors", reward_scale=1, unbalance_penalty=None))
    return env, env.reset(seed=0)[0]


def test_a_job_is_observed_played_and_missed_by_hand():
    """25 kWh are owed in hours 1 and 2. It draws 10 kW in each, though asked for nothing, and misses 5."""
    env, idle = day_of(site(grid(), load(max_kw=10)), jobs=[PastJob("car", range(1, 3), 25)])
    steps = [env.step(np.array([-1.0])) for _ in range(3)]
    seen = [each[-2:] * [10 * JOB_HOURS, JOB_HOURS] for each in (idle, *(step[0] for step in steps))]
    np.testing.assert_allclose(seen, [(0, 0), (25, 2), (15, 1), (0, 0)], atol=1e-4)
    assert [step[1] for step in steps] == pytest.approx([-2, -3, -3 - 5 * 10])
    assert [step[4]["missed_kwh"] for step in steps] == pytest.approx([0, 0, 5])


def test_a_job_with_time_to_spare_draws_what_the_action_asks():
    env, _ = day_of(site(grid(), load(max_kw=10)), jobs=[PastJob("car", range(9), 25)])
    assert [env.step(np.array([entry]))[1] for entry in (-1, 0, 1)] == pytest.approx([-2, -2.5, -3])


def test_a_peak_is_billed_once_for_its_rise():
    env, first = day_of(site(grid(demand_charges=[charge(price_per_kw=10)])))
    drawn_kw = env.state.grid.peak_kw["peak"]
    (after, reward, *_, info), again = (env.step(np.zeros(0)) for _ in range(2))
    assert 0 < drawn_kw < 20
    assert (first[-3], after[-3]) == pytest.approx((drawn_kw / 10 - 1, 1))
    assert (info["demand_cost"], info["peak_kw"]) == (pytest.approx(10 * (20 - drawn_kw)), {"peak": 20})
    assert (reward, again[1]) == pytest.approx((-2 - info["demand_cost"], -2))


def test_an_announced_outage_is_seen_coming_and_leaves_the_load_unserved():
    env, first = day_of(site(grid(outages_announced=True)), grid_available=np.arange(25) != 2)
    steps = [env.step(np.zeros(0)) for _ in range(4)]
    seen = [each[-2:] * [0.5, 12] + [0.5, 12] for each in (first, *(step[0] for step in steps[:3]))]
    np.testing.assert_allclose(seen, [(1, 2), (1, 1), (0, 0), (1, 24)], atol=1e-4)
    assert [(step[4]["grid_available"], step[4]["unbalance_kwh"]) for step in steps[1:]] == [
        (True, 0),
        (False, 20),
        (True, 0),
    ]


def test_a_site_without_jobs_peaks_or_outages_sees_nothing_of_them():
    env, observation = day_of(RAMPED)
    assert len(observation) == len(["hour", "soc", "generator's power"])
    assert set(env.step(np.zeros(2))[4]) == {"cost", "unbalance_kwh", "plain_reward", "executed_action"}
