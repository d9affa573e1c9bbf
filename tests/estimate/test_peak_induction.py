"""The dynamic program against brute force, and its chain against the days that it was counted from."""

from functools import cache

import numpy as np
import pytest

from gridhelm.dispatch.estimate.peak_program.induction import CELLS, Day, DayKind, Storage, bills_ahead
from gridhelm.dispatch.estimate.peak_program.load_chain import LoadChain
from gridhelm.dispatch.estimate.peak_program.past import Days

STAGES, HOURS, NODES = 4, 6.0, 2
LEVELS_KW = np.arange(3, 16)
PRICE_PER_KW, WEAR_PER_KWH = 9.0, 0.03
STORAGE = Storage(CELLS * HOURS, 1.0, 1.0, WEAR_PER_KWH)
"""A whole kW moves a whole cell in a stage, so with whole loads the best powers are whole too."""


def random_day(rng):
    def whole(low, high):
        return rng.integers(low, high + 1, (STAGES, NODES)).astype(np.float32)

    moves = rng.dirichlet(np.ones(NODES), (STAGES, NODES)).astype(np.float32)
    bought = rng.uniform(0.05, 0.5, STAGES)
    kind = DayKind(
        LoadChain(whole(-4, 10), None, moves, None), bought, bought * rng.random(), whole(0, 5), whole(2, 5)
    )
    return Day(kind, rng.random((STAGES, 1)) < 0.7, rng.random(1) < 0.3, np.ones(1, int))


def by_brute_force(days):
    """The bill as a stage ends, by trying every whole power. A peak is paid for when it is set."""

    @cache
    def after(d, t, node, stored, peak_kw):
        if t == STAGES - 1:
            d, t, peak_kw = d + 1, -1, LEVELS_KW[0] if days[d].ends_period[0] else peak_kw
        if d == len(days):
            return 0.0
        # A day's last moves lead into it from the day before.
        chances = days[d].kind.chain.moves[t, node]
        return sum(chance * best(d, t + 1, each, stored, peak_kw) for each, chance in enumerate(chances))

    @cache
    def best(d, t, node, stored, peak_kw):
        kind, costs = days[d].kind, []
        for power_kw in range(-int(kind.discharge_kw[t, node]), int(kind.charge_kw[t, node]) + 1):
            if 0 <= stored + power_kw <= CELLS:
                grid_kw = int(kind.chain.net_kw[t, node]) + power_kw
                price = kind.import_price[t] if grid_kw > 0 else kind.export_price[t]
                new_kw = max(peak_kw, grid_kw) if days[d].in_window[t, 0] else peak_kw
                now = HOURS * (price * grid_kw + WEAR_PER_KWH * max(-power_kw, 0))
                costs.append(
                    now + PRICE_PER_KW * (new_kw - peak_kw) + after(d, t, node, stored + power_kw, new_kw)
                )
        return min(costs)

    return np.array(
        [
            [
                [[after(0, t, n, e, p) + PRICE_PER_KW * p for e in range(CELLS + 1)] for p in LEVELS_KW]
                for n in range(NODES)
            ]
            for t in range(STAGES)
        ]
    )


def solved(days, storage=STORAGE):
    return bills_ahead(storage, np.float32([PRICE_PER_KW]), LEVELS_KW[None].astype(np.float32), days)[:, :, 0]


@pytest.mark.parametrize("seed", range(8))
def test_the_bill_ahead_is_that_of_trying_every_power(seed):
    rng = np.random.default_rng(seed)
    days = [random_day(rng), random_day(rng)]
    found, expected = solved(days), by_brute_force(days)
    assert found - found[0, 0, 0, 0] == pytest.approx(expected - expected[0, 0, 0, 0], abs=2e-3)


@pytest.mark.parametrize("days_left", [1, 5, 20])
def test_a_rise_costs_its_price_times_the_chance_that_no_later_day_makes_it(days_left):
    """One day in ten draws 12 kW in its second stage, and no battery can help."""
    net_kw = np.float32([[2, 2], [2, 12], [2, 2], [2, 2]])
    moves = np.tile(np.float32([0.9, 0.1]), (STAGES, NODES, 1))
    kind = DayKind(LoadChain(net_kw, None, moves, None), *np.zeros((2, STAGES)), 0 * net_kw, 0 * net_kw)
    always, goes_on = np.ones((STAGES, 1), bool), np.zeros(1, bool)
    days = [Day(kind, always, goes_on, np.array([count])) for count in (1, days_left)]
    rises = np.diff(solved(days)[-1, 0, :, 0])
    assert rises[LEVELS_KW[1:] <= 12] == pytest.approx(PRICE_PER_KW * 0.9**days_left, rel=1e-4)
    assert rises[LEVELS_KW[1:] > 12] == pytest.approx(PRICE_PER_KW, rel=1e-4)


def counted(net_kw, weights=None):
    past = Days(np.arange(len(net_kw)), net_kw, 0 * net_kw)
    return LoadChain.counted(past, np.ones(len(net_kw)) if weights is None else weights)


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
