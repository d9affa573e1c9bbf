"""What the learner reaches, against exact dynamic programming and on histories that it never saw."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.solver import UNTIL_PROVED
from gridhelm_training.backtest.what_if import with_forecasts
from gridhelm_training.baselines import myopic_policy, perfect_foresight_bound
from gridhelm_training.closed_loop import model_policy, score
from gridhelm_training.learner import TrainingJob
from gridhelm_training.learners import choose_learner
from gridhelm_training.timeline import Timeline
from gridhelm_training.validation import hold_out
from tests.backtest.histories import sunny_rows, timeline
from tests.sites import CURTAILABLE, battery, generator, grid, site

PRICES, LOADS_KW, LEVELS_KWH = (0.1, 0.25, 0.5), (10, 30), np.arange(0, 101, 10)
PRICE_MOVES = np.array([[0.7, 0.25, 0.05], [0.2, 0.6, 0.2], [0.05, 0.35, 0.6]])
LOAD_MOVES = np.array([[0.8, 0.2], [0.3, 0.7]])
MARKOV_SITE = site(
    grid(export_limit_kw=0), battery(charge_limit_kw=20, discharge_limit_kw=20, wear_cost_per_kwh=0.02)
)
DAY_AHEAD_SITE = site(grid(day_ahead_prices=True), CURTAILABLE, battery(charge_efficiency=0.9))


def learn(history, seed=0, workers=1, **changes):
    job = TrainingJob(history, *hold_out(history), seed, workers, progress=False)
    return choose_learner("convex", "quick", changes)(job).weights


def cost(weights, history, first_row=0):
    policy = model_policy(Dispatcher(history.site, ConvexCritic(history.site, weights)))
    return score(policy, history, [range(first_row, len(history))]).cost


def markov_path(hours, seed):
    rng, path = np.random.default_rng(seed), [(0, 0)]
    for _ in range(hours - 1):
        path.append((rng.choice(3, p=PRICE_MOVES[path[-1][0]]), rng.choice(2, p=LOAD_MOVES[path[-1][1]])))
    return path, timeline(MARKOV_SITE, [(LOADS_KW[load], 0, PRICES[price], 0) for price, load in path])


def cost_by_value_iteration(path):
    """Every limit and load is a multiple of 10 kWh, so the best policy keeps to those levels."""
    step_costs = np.full((3, 2, 11, 11), np.inf)  # [price][load][level][next level]
    for price, load, level, to in product(range(3), range(2), range(11), range(11)):
        charge_kwh = LEVELS_KWH[to] - LEVELS_KWH[level]
        if abs(charge_kwh) <= 20 and LOADS_KW[load] + charge_kwh >= 0:
            bought = PRICES[price] * (LOADS_KW[load] + charge_kwh)
            step_costs[price, load, level, to] = bought + 0.02 * max(-charge_kwh, 0)
    values = np.zeros((3, 2, 11))
    for _ in range(500):
        totals = step_costs + np.einsum("pq,lm,qms->pls", PRICE_MOVES, LOAD_MOVES, values)[:, :, None]
        values = totals.min(axis=3)
    level, total = 0, 0.0
    for price, load in path:
        to = totals[price, load, level].argmin()
        level, total = to, total + step_costs[price, load, level, to]
    return total


def test_on_a_markov_site_the_policy_is_within_five_percent_of_value_iteration():
    weights = learn(markov_path(3000, seed=0)[1], rounds=0, forecast_starts=1500)
    path, unseen = markov_path(400, seed=1)
    best = cost_by_value_iteration(path)
    assert score(myopic_policy(MARKOV_SITE), unseen, [range(400)]).cost > 1.25 * best
    assert cost(weights, unseen) < 1.05 * best


def test_a_seed_gives_the_same_weights_on_any_number_of_workers():
    of = site(grid(), CURTAILABLE, battery(), generator(min_kw=20, start_cost=2))
    history, tiny = timeline(of, sunny_rows(24 * 9)), {"forecast_updates": 20, "updates_per_round": 20}
    one, two, other = (learn(history, *each, **tiny) for each in [(5, 1), (5, 2), (6, 1)])
    assert all(np.array_equal(one[name], two[name]) for name in one)
    assert not all(np.array_equal(one[name], other[name]) for name in one)


def weather_rows(days, seed):
    """Each day has its own cloud and its own hour of high prices."""
    rng, hour = np.random.default_rng(seed), np.arange(24 * days) % 24
    pv_kw = np.maximum(0, -np.cos(hour * np.pi / 12)) * rng.uniform(0, 70, days).repeat(24)
    price = 0.12 + 0.15 * (hour > 5) + 0.3 * (np.abs(hour - rng.integers(7, 22, days).repeat(24)) < 2)
    return np.column_stack([rng.uniform(10, 20, 24 * days), pv_kw, price, 0.1 * price])


@pytest.fixture(scope="module")
def day_ahead_weights():
    return learn(timeline(DAY_AHEAD_SITE, weather_rows(60, seed=0)))


class Unpublished(Timeline):
    def observation(self, row):
        observation = super().observation(row)
        return replace(observation, ahead=np.full_like(observation.ahead, np.nan))


def regret_share(weights, history):
    """Of the myopic rule's regret, after a first week that fills the profile."""
    rows = [range(24 * 7, len(history))]
    bound = perfect_foresight_bound(history, rows, UNTIL_PROVED)
    myopic = score(myopic_policy(history.site), history, rows).cost
    return (cost(weights, history, rows[0].start) - bound) / (myopic - bound)


@pytest.mark.parametrize("level", [0.4, 2.5])
def test_published_prices_are_followed_at_levels_that_training_never_saw(day_ahead_weights, level):
    unseen = timeline(DAY_AHEAD_SITE, weather_rows(14, seed=1) * [1, 1, level, level])
    assert regret_share(day_ahead_weights, unseen) < 0.3


def test_without_published_prices_the_policy_still_beats_the_myopic_rule(day_ahead_weights):
    unseen = timeline(DAY_AHEAD_SITE, weather_rows(14, seed=1))
    assert regret_share(day_ahead_weights, Unpublished(**vars(unseen))) < 0.5


def test_a_good_pv_forecast_lowers_the_cost(day_ahead_weights):
    unseen = timeline(DAY_AHEAD_SITE, weather_rows(14, seed=1))
    told = with_forecasts(unseen, {"pv_kw": 0.05}, seed=0)
    assert regret_share(day_ahead_weights, told) < 0.8 * regret_share(day_ahead_weights, unseen)


def test_the_network_fills_a_slow_store_for_dear_days_that_lie_beyond_the_horizon():
    """Three cheap days can store 720 kWh for the four dear ones. The prior begins only when it sees those."""
    slow = battery(capacity_kwh=720, charge_limit_kw=10, discharge_limit_kw=10, wear_cost_per_kwh=0.02)
    prices = np.tile(np.repeat([0.1, 0.3], [3 * 24, 4 * 24]), 6)
    rows = np.column_stack([20 + 0 * prices, 0 * prices, prices, 0 * prices])
    history = timeline(site(grid(export_limit_kw=0, day_ahead_prices=True), slow), rows)
    weights = learn(history, rounds=2, steps_per_round=100, forecast_updates=20, updates_per_round=300)
    plain = {name: each for name, each in weights.items() if not name.startswith("worth.")}
    with_network, without = (cost(each, history, 5 * 7 * 24) for each in (weights, plain))
    best = 20 * prices[: 7 * 24].sum() - 720 * (0.3 - 0.1 - 0.02)
    assert with_network - best < 0.5 * (without - best)
