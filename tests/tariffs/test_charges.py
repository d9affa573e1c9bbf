"""Tiers, means of days, ratchets and holidays: in the plant, the bound and the look-ahead."""

import random
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from gridhelm.assets.demand_charge import charges_at
from gridhelm.assets.peaks import Peaks
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.solver import UNTIL_PROVED
from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.plant.site_file import parse_site
from gridhelm_training.baselines import myopic_policy, perfect_foresight_bound
from gridhelm_training.closed_loop import score
from tests.backtest.histories import timeline
from tests.dispatch.worlds import World, hourly
from tests.sites import battery, charge, grid, site, state

TIERS = [{"up_to_kw": 20, "price": 100}, {"up_to_kw": 50, "price": 400}, {"price": 900}]
TOP = 'name = "a"\ntimezone = "UTC"\nstep_minutes = 60\nunbalance_cost_per_kwh = 9\n'
TOP += "[grid]\nimport_limit_kw = 9\nexport_limit_kw = 0\n"


def billed(*units, **keys):
    return site(grid(demand_charges=[charge(**keys)]), *units, unbalance_cost_per_kwh=1e4)


def least(history):
    return perfect_foresight_bound(history, history.stretches(), UNTIL_PROVED)


@pytest.mark.parametrize("seed", range(12))
def test_the_steps_and_the_bound_add_up_to_the_bills_of_months(seed):
    """With nothing to control. The bills are worked out from the tariff's text."""
    rng = random.Random(seed)
    count, share, floor_kw = rng.choice([1, 3]), rng.choice([0, 0.8]), rng.choice([0, 25])
    keys = {"mean_of_days": count, "ratchet_share": share, "ratchet_months": 2, "floor_kw": floor_kw}
    plant = billed(**keys, **({"tiers": TIERS} if seed % 2 else {}))
    start = datetime(2027, 1, 1, tzinfo=UTC)
    hours = sorted(24 * day + hour for day in rng.sample(range(150), 16) for hour in (7, 8))
    loads_kw = [rng.uniform(0, 100) * rng.choice([0.3, 1]) for _ in hours]
    by_month = {month: {} for month in range(1, 6)}
    for hour, load_kw in zip(hours, loads_kw, strict=True):
        time = start + timedelta(hours=hour)
        by_month[time.month][time.day] = max(load_kw, by_month[time.month].get(time.day, 0))
    own_kw = [sum(sorted(days.values())[-count:]) / count for days in by_month.values()]

    def price(kw):
        return (100 if kw <= 20 else 400 if kw <= 50 else 900) if seed % 2 else 10 * kw

    expected = sum(
        price(max(kw, floor_kw, *(share * each for each in own_kw[max(0, m - 2) : m]))) - price(floor_kw)
        for m, kw in enumerate(own_kw)
        if kw
    )
    history = timeline(plant, [(kw, 0, 0, 0) for kw in loads_kw], hours, start=start)
    assert score(myopic_policy(plant), history, history.stretches()).cost == pytest.approx(expected)
    assert least(history) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("dear", "cost"), [(2, 40 + 20 * 2), (60, 50 + 10 * 60 + 300)])
def test_the_bound_takes_a_higher_tier_only_where_it_pays(dear, cost):
    """60 kWh are needed in the dear hour, and one cheap hour comes before it. The battery takes 50 kW."""
    plant = billed(battery(), tiers=[{"up_to_kw": 40, "price": 100}, {"price": 400}])
    history = timeline(plant, [(0, 0, 1, 0), (60, 0, dear, 0)])
    assert least(history) == pytest.approx(cost)


@pytest.mark.parametrize(
    ("days_kw", "keys", "free_kw"),
    [
        ([0, 60, 40, 30], {}, 30),
        ([35, 60, 40, 30], {}, 35),
        ([0, 0, 0, 0], {"tiers": TIERS}, 19.8),
        ([0, 30, 0, 0], {"tiers": TIERS}, (3 * 19.8 - 30) / 2),
        ([0, 70, 0, 0], {"tiers": TIERS}, (3 * 49.5 - 70) / 2),
    ],
)
def test_the_rule_keeps_to_what_every_later_day_may_reach_for_nothing(days_kw, keys, free_kw):
    plant = billed(battery(), mean_of_days=3, **keys)
    meter = {"peak_kw": {"peak": sum(sorted(days_kw)[1:]) / 3}, "day_peaks_kw": {"peak": days_kw}}
    now = state(plant, load_kw=45, ess={"soc": 0.5}, grid=meter)
    assert merit_order_decision(plant, now).grid_kw == pytest.approx(free_kw)


def test_a_sent_mean_stands_for_the_days_that_were_not_seen():
    told = Peaks.empty(charge(mean_of_days=3)).closed(6).told(5)
    assert told.counted_days_kw == (6, 4.5, 4.5, 4.5)
    assert told.closed(9).peak_kw == 6


@pytest.mark.parametrize(("dear", "day", "highest_kw"), [(0.12, 1, 19.8), (2, 1, 49.5), (2, 29, 19.8)])
def test_a_higher_tier_is_taken_if_the_days_that_are_left_pay_for_it(dear, day, highest_kw):
    """The battery can move 30 kWh more a day under the higher tier, which costs 300 more."""
    plant = billed(battery(), tiers=TIERS, mean_of_days=3)
    world = World(plant, 10, 0, hourly(dear, (1, 2, 0.1)))
    meter = {"peak_kw": {"peak": 19.8}, "day_peaks_kw": {"peak": [0, 19.8, 19.8, 19.8]}}
    run = world.play(world.state(24 * day, ess={"soc": 0.3}, grid=meter), 3)
    assert run.kw("grid_kw").max() == pytest.approx(highest_kw, rel=0.01)


def test_a_peak_that_a_ratchet_would_bill_for_months_is_not_made():
    """A kW more earns 5 on this last day. It costs 2 now, and 1.8 in each of eleven months."""

    def highest_kw(**keys):
        world = World(billed(battery(), price_per_kw=2, **keys), 20, 0, hourly(5.1, (1, 2, 0.1)))
        meter = {"peak_kw": {"peak": 20}, "month_peaks_kw": {"peak": [20] * 12}}
        return world.decide(world.state(24 * 30 + 1, grid=meter)).decision.grid_kw

    assert (highest_kw(), highest_kw(ratchet_share=0.9)) == pytest.approx((70, 20 / 0.9))


def test_a_utilitys_holidays_are_sundays_for_prices_and_demand():
    plant = parse_site(
        TOP + 'holidays = [2027-07-05, "2027-12-24"]\ntariff = [{fee = 1, days = "Mon-Fri"}]\n'
        'demand_charges = [{name = "day", price_per_kw = 1, weekdays_only = true}]'
    )
    assert Site.model_validate_json(plant.model_dump_json()).grid.holidays == [
        date(2027, 7, 5),
        date(2027, 12, 24),
    ]
    noons = [datetime(2027, *day, 12, tzinfo=UTC) for day in [(7, 4), (7, 5), (7, 6), (12, 24)]]
    expected = [False, False, True, False]
    assert [plant.demand_charges[0].applies(plant, each) for each in noons] == expected
    assert charges_at(plant, np.array([each.timestamp() for each in noons])).applies.tolist() == [expected]
    assert [plant.fee_at(each) for each in noons] == expected


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("", r"demand_charges\[0\]: give either price_per_kw or tiers"),
        ("price_per_kw = 1\ntiers = [{price = 1}]", "either price_per_kw or tiers"),
        ("tiers = [{price = 1}, {price = 2}]", "tiers: only the last tier may leave out up_to_kw"),
        ("tiers = [{up_to_kw = 5, price = 1}, {up_to_kw = 2, price = 2}]", "2 follows 5"),
        ("tiers = [{up_to_kw = 5, price = 83}, {price = 64}]", "whole price"),
        ("tiers = [{upto_kw = 5, price = 83}]", "did you mean 'up_to_kw'"),
        ("price_per_kw = 1\nhours = [14, 16, 21, 23]", r"hours: write hours .* \[\[14, 16\], \[21, 23\]\]"),
        ('price_per_kw = 1\nperiod = "day"\nmean_of_days = 3', "mean_of_days needs a period"),
        ('price_per_kw = 1\nperiod = "year"\nratchet_share = 0.8', "ratchet_share needs"),
        ("price_per_kw = 1\nratchet_share = 80", "ratchet_share: should be less than or equal to 1"),
    ],
)
def test_a_bad_charge_is_refused_with_its_key_and_cause(keys, cause):
    with pytest.raises(InputError, match=cause):
        parse_site(f'{TOP}[[grid.demand_charges]]\nname = "a"\n{keys}')


def test_a_holiday_that_is_no_date_is_refused():
    with pytest.raises(InputError, match=r"grid\.holidays: '24\.12\.2027' is not a date such as"):
        parse_site(TOP + 'holidays = ["24.12.2027"]')
