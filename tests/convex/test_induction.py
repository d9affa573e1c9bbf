"""The dynamic program against brute force, and its chain against the days that it was counted from."""

from functools import cache

import numpy as np
import pytest

from gridhelm.dispatch.prior.induction import Day, Plant, backward
from gridhelm.dispatch.prior.load_chain import LoadChain

STAGES, HOURS, NODES, CELLS = 4, 6.0, 2, 8
LEVELS_KW = np.arange(3, 16)
PRICE_PER_KW, WEAR_PER_KWH = 9.0, 0.03
PLANT = Plant(CELLS * HOURS, CELLS, 1.0, 1.0, WEAR_PER_KWH, generator_kw=0.0, generator_price=0.0)
"""A whole kW moves a whole cell in a stage, so with whole loads the best powers are whole too."""


def random_day(rng):
    def whole(low, high):
        return rng.integers(low, high + 1, (STAGES, NODES)).astype(np.float32)

    moves = rng.dirichlet(np.ones(NODES), (STAGES, NODES)).astype(np.float32)
    bought = rng.uniform(0.05, 0.5, STAGES)
    return Day(whole(-4, 10), whole(0, 5), whole(2, 5), whole(0, 0), moves, bought, bought * rng.random())


def by_brute_force(day, in_window):
    """The bill as each stage ends, by trying every whole power: [stage][stored][node][peak]."""

    @cache
    def after(t, node, stored, peak_kw):
        if t == STAGES - 1:
            return PRICE_PER_KW * peak_kw
        return sum(
            chance * best(t + 1, each, stored, peak_kw) for each, chance in enumerate(day.moves[t, node])
        )

    @cache
    def best(t, node, stored, peak_kw):
        costs = []
        for power_kw in range(-int(day.discharge_kw[t, node]), int(day.charge_kw[t, node]) + 1):
            if 0 <= stored + power_kw <= CELLS:
                grid_kw = int(day.net_kw[t, node]) + power_kw
                price = day.import_price[t] if grid_kw > 0 else day.export_price[t]
                now = HOURS * (price * grid_kw + WEAR_PER_KWH * max(-power_kw, 0))
                new_kw = max(peak_kw, grid_kw) if in_window[t] else peak_kw
                costs.append(now + after(t, node, stored + power_kw, new_kw))
        return min(costs)

    shape = (STAGES, CELLS + 1, NODES, len(LEVELS_KW))
    return np.reshape([after(t, n, e, LEVELS_KW[p]) for t, e, n, p in np.ndindex(shape)], shape)


def excess_over_brute_force(day, in_window):
    caps_kw = np.where(in_window[:, None], LEVELS_KW, LEVELS_KW[-1]).astype(np.float32)[:, None, None]
    bills = np.tile(np.float32(PRICE_PER_KW * LEVELS_KW), (CELLS + 1, NODES, 1, 1))
    found = backward(PLANT, day, caps_kw, np.float32([[PRICE_PER_KW]]), in_window, bills)
    return found[1:, :, :, 0] - by_brute_force(day, in_window)


@pytest.mark.parametrize("seed", range(8))
def test_the_bill_ahead_is_that_of_trying_every_power(seed):
    """Whole levels of the peak leave dents in the convex cost, which the program may pass over."""
    rng = np.random.default_rng(seed)
    day = random_day(rng)
    assert excess_over_brute_force(day, np.zeros(STAGES, bool)) == pytest.approx(0, abs=2e-3)
    excess = excess_over_brute_force(day, rng.random(STAGES) < 0.7)
    assert -2e-3 < excess.min() <= excess.max() < PRICE_PER_KW / 2
    assert (excess < 2e-3).mean() > 0.9


def counted(net_kw, weights=None):
    return LoadChain.counted(net_kw, 0 * net_kw, np.ones(len(net_kw)) if weights is None else weights)


def expected_kw(chain, stage, latest_kw, stages_later):
    chances = chain.shares(stage, np.full(24, latest_kw, np.float32))
    for each in range(stage, stage + stages_later):
        chances = chances @ chain.moves[each]
    return chances @ chain.net_kw[stage + stages_later]


def test_a_chain_knows_that_a_heavy_morning_means_a_heavy_afternoon():
    chain = counted(np.tile([[20.0], [80.0]], (20, 24)))
    assert expected_kw(chain, 9, 80, 6) == pytest.approx(80, rel=0.05)
    assert expected_kw(chain, 9, 20, 6) == pytest.approx(20, rel=0.05)


def test_a_chain_reads_nothing_into_a_spike_that_says_nothing():
    chain = counted(np.random.default_rng(0).choice([20.0, 80.0], (400, 24)))
    assert [expected_kw(chain, 9, kw, 2) for kw in (20, 80)] == pytest.approx([50, 50], abs=3)


@pytest.mark.parametrize(("levels_kw", "scatter"), [([20, 20], 0), ([10, 30], 10 / 500**0.5)])
def test_a_chain_knows_how_far_its_days_scatter(levels_kw, scatter):
    days_kw = np.tile(levels_kw, 20)[:, None] * np.ones(24)
    assert counted(days_kw).scatter == pytest.approx(scatter, abs=0.01)


def test_days_count_by_their_weights():
    net_kw = np.tile([[10.0], [10.0], [10.0]], (10, 24))
    net_kw[:, 12] = [20, 60, 500] * 10
    assert expected_kw(counted(net_kw, np.tile([3.0, 1, 0], 10)), 11, 10, 1) == pytest.approx(30, rel=0.05)


@pytest.mark.parametrize("size_kw", [0, 1e-3, 1, 1e6])
@pytest.mark.parametrize("spread", [0, 1])
def test_any_days_give_chances_that_add_up_to_one(size_kw, spread):
    chain = counted(size_kw * (1 + spread * np.random.default_rng(0).standard_cauchy((3, 96)).clip(-9, 9)))
    assert chain.moves.min() >= 0
    assert chain.moves.sum(axis=2) == pytest.approx(1, abs=1e-5)
    assert chain.shares(50, np.full(96, 1e7, np.float32)).sum() == pytest.approx(1)
