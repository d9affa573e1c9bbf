from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from gridhelm.assets.peaks import Peaks
from gridhelm.dispatch.order import GridBand, Order
from gridhelm.errors import InputError
from gridhelm.plant.limits import step_limits
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.state import SERIES
from gridhelm.plant.telemetry import ANY_POWER, read_state
from gridhelm.runtime.recent_days import RecentDays
from gridhelm.storage.calls import Readings
from gridhelm.storage.tables import MS_PER_MINUTE, to_ms
from gridhelm_training.backtest.policies import named_policies
from gridhelm_training.backtest.run import Trial, backtest
from gridhelm_training.baselines import charge_on_arrival_policy, myopic_policy, self_consumption_policy
from gridhelm_training.closed_loop import OrderedDecision, drive, play
from gridhelm_training.ems import REALISTIC, Ems
from gridhelm_training.simulation import request_for
from gridhelm_training.timeline import Timeline
from tests.backtest.histories import START, billed, car, eventful, timeline
from tests.sites import battery, decision, generator, grid, site

HOME = site(grid(), battery())
GARAGE = site(grid(), battery(), flexible_loads=[car()])


def hours(count):
    return START + timedelta(hours=count)


def banded(low_kw, high_kw):
    band = GridBand(low_kw=low_kw, high_kw=high_kw, curtail_below_kw=-100)
    order = Order(battery_kw={"ess": 0}, modes={}, grid_band=band, follower=None)
    return lambda state, _: OrderedDecision(
        **dict(decision(HOME, grid_kw=state.load_kw - state.pv_kw, pv_kw=state.pv_kw)), order=order
    )


@pytest.mark.parametrize(
    ("visits", "expected"),
    [
        ([(1.4, 4.6, 5)], [(1, 5, 5)]),
        ([(1.1, 1.2, 1)], [(1, 2, 1)]),
        ([(1.6, 3.4, 17)], [(2, 4, 17)]),
        ([(1, 2, 50)], [(1, 2, 50)]),
        ([(0, 5, 10), (3, 6, 7)], [(0, 3, 10), (3, 6, 7)]),
        ([(1.0, 1.3, 3), (1.4, 1.9, 4)], [(1, 2, 7)]),
        ([(1, 3, 20), (2, 4, 20)], [(1, 5, 40)]),
        ([(-2, 2, 5), (3, 4, 0), (6, 11, 5), (11, 14, 5)], []),
    ],
)
def test_jobs_go_to_the_nearest_steps_at_which_their_energy_still_fits(visits, expected):
    index = pd.DatetimeIndex([hours(hour) for hour in (*range(8), 10, 11)])
    jobs = [("car", hours(start), hours(deadline), kwh) for start, deadline, kwh in visits]
    frames = (
        pd.DataFrame(0.0, index, SERIES),
        pd.DataFrame(jobs, columns=["name", "start", "deadline", "energy_kwh"]),
    )
    placed = Timeline.from_history(GARAGE, *frames).jobs
    assert [(job.rows.start, job.rows.stop, job.energy_kwh) for job in placed] == expected


def test_a_job_is_unknown_until_it_arrives_and_one_that_outlasts_the_stretch_is_left_out():
    history = timeline(GARAGE, [(0, 0, 1, 0)] * 6, jobs=[("car", range(1, 3), 25), ("car", range(4, 6), 5)])
    steps = list(drive(charge_on_arrival_policy(GARAGE), history, range(5)))
    owed_kwh = [[job.energy_kwh for job in each.state.flexible_loads.values()] for each in steps]
    assert owed_kwh == [[], [25], [15], [], []]
    assert [each.missed_kwh for each in steps] == [0, 0, 5, 0, 0]
    assert steps[2].outcome.costs.total == 10 + 5 * GARAGE.unbalance_cost_per_kwh


@pytest.mark.parametrize(("make", "ess_kw"), [(self_consumption_policy, 13), (charge_on_arrival_policy, 3)])
def test_only_the_inverters_own_rule_empties_the_battery_into_the_car(make, ess_kw):
    history = timeline(GARAGE, [(0, 40, 1, 0), (3, 0, 1, 0), (3, 0, 1, 0)], jobs=[("car", range(1, 3), 10)])
    taken = list(drive(make(GARAGE), history, range(3)))[1]
    assert (taken.decision.battery_kw, taken.decision.flexible_kw) == ({"ess": ess_kw}, {"car": 10})


@pytest.mark.parametrize(("announced", "warned_rows"), [(False, []), (True, list(range(7, 32)))])
def test_an_outage_is_announced_a_day_before_only_where_the_site_says_so(announced, warned_rows):
    plant = site(grid(outages_announced=announced))
    steps = list(
        drive(myopic_policy(plant), timeline(plant, [(5, 0, 1, 0)] * 34, outages=[30, 31]), range(34))
    )
    assert [each.row for each in steps if each.unbalance_kwh] == [30, 31]
    assert [each.row for each in steps if each.state.limits_ahead] == warned_rows
    assert {(w.start, w.until) for each in steps for w in each.state.limits_ahead} <= {(hours(30), hours(32))}


def test_the_plant_stands_still_through_a_gap_in_a_billing_period():
    history = timeline(billed(battery()), [(0, 20, 1, 0), (30, 0, 1, 0), (30, 0, 1, 0)], [0, 5, 31 * 24])
    steps = list(play(self_consumption_policy(history.site), history, history.stretches()))
    assert [each.state.time for each in steps] == [hours(0), hours(5), hours(31 * 24)]
    assert [each.outcome.costs.demand for each in steps] == [0, 10 * 10, 10 * 30]


def test_stale_readings_are_the_last_calls_and_the_past_is_what_was_sent():
    seen = []

    def watch(state, observation):
        seen.append(
            (observation.timestamp, state.load_kw, observation.past[-1, 0], state.batteries["ess"].soc)
        )
        return decision(HOME, ess=-1.2, grid_kw=state.load_kw + 1.2)

    history = timeline(HOME, [(10, 0, 1, 0), (20, 0, 1, 0), (40, 0, 1, 0)])
    steps = list(drive(watch, history, range(1, 3), Ems(2, stale=True, whole_percent_soc=True)))
    assert seen == [
        (hours(1), 10, 10, 0),
        (hours(1.5), 20, 10, 0.01),
        (hours(2), 20, 15, 0.01),
        (hours(2.5), 40, 15, 0.02),
    ]
    assert [each.decision.grid_kw for each in steps] == pytest.approx([21.2, 21.2, 41.2, 41.2])


@pytest.mark.parametrize("calls_per_step", [1, 4, 150])
def test_a_steps_earlier_readings_are_those_that_the_service_would_keep(calls_per_step):
    service, kept, given = RecentDays(HOME.step_minutes * MS_PER_MINUTE), [], []

    def watch(state, observation):
        nonlocal service
        for rows, found in ((kept, service.earlier_in_step(to_ms(state.time))), (given, observation.earlier)):
            rows.append([] if found is None else found[:, 0].tolist())
        service = service.after(to_ms(state.time), Readings(dict(zip(SERIES, observation.now, strict=True))))
        return decision(HOME, grid_kw=state.load_kw)

    list(drive(watch, timeline(HOME, [(10, 0, 1, 0)]), range(1), Ems(calls_per_step, noise=0.1)))
    assert len(given[-1]) == min(calls_per_step, 60) - 1
    assert given == [pytest.approx(each) for each in kept]


def test_noise_has_its_stated_size_and_reaches_no_bill():
    sent_kw = []

    def watch(state, observation):
        sent_kw.append(state.load_kw)
        return banded(-100, 100)(state, observation)

    steps = list(drive(watch, timeline(HOME, [(50, 0, 2, 0)] * 10), range(10), Ems(60, noise=0.04)))
    assert (np.mean(sent_kw), np.std(sent_kw)) == pytest.approx((50, 2), abs=0.25)
    assert sum(each.outcome.costs.total for each in steps) == pytest.approx(1000)


def test_a_band_meets_what_stale_set_points_miss_and_is_one_order():
    history = timeline(HOME, [(0, 0, 1, 0), (0, 30, 1, 0), (30, 0, 1, 0), (0, 0, 1, 0)])
    stale = Ems(stale=True)
    trials = {"band": Trial(banded(0, 0), stale), "set-points": Trial(self_consumption_policy(HOME), stale)}
    band, set_points = backtest(history, trials, bound=False).results.values()
    assert (band.cost, band.orders_per_day) == (0, 24 / 4)
    assert (set_points.cost, set_points.orders_per_day) == (60, None)


def test_the_plants_own_control_starts_a_unit_that_a_stale_order_left_off():
    island = site(generator("a", grid_forming=False, min_kw=5, start_cost=7))
    history = timeline(island, [(0, 0, 0, 0), (50, 0, 0, 0)])
    trial = Trial(myopic_policy(island), Ems(2, stale=True))
    result = backtest(history, {"late": trial}, bound=False).results["late"]
    assert (result.takeovers, result.starts, result.unbalance_kwh, result.cost) == (1, 1, 0, 7 + 15)


def test_calls_so_close_that_one_would_count_for_the_next_step_are_refused():
    history = timeline(site(grid(), step_minutes=5), [(1, 0, 1, 0)])
    with pytest.raises(InputError, match="more than 5 s apart"):
        next(drive(myopic_policy(history.site), history, range(1), Ems(60)))


@pytest.mark.parametrize("seed", range(6))
def test_no_policy_has_a_fault_through_peaks_jobs_gaps_and_outages(seed):
    history = eventful(seed)
    found = backtest(history, named_policies(history.site, [], ems=REALISTIC), bound=False)
    assert len(found.results) == 6 + bool(history.site.demand_charges)
    assert {name: result.faults for name, result in found.results.items() if result.faults} == {}
    for result in found.results.values():
        assert sum(sum(parts.values()) for parts in result.months.values()) == pytest.approx(
            result.bill + result.costs.penalties
        )


@pytest.mark.parametrize("seed", range(6))
def test_what_simulate_sends_tells_the_service_the_state_that_a_backtests_policy_gets(seed):
    history = eventful(seed)
    plant = history.site
    rule = self_consumption_policy(plant)

    def compare(state, observation):
        body = request_for(plant, state, observation).model_dump_json(exclude_unset=True)
        read = read_state(plant, DispatchRequest.model_validate_json(body), ANY_POWER)
        assert step_limits(plant, read).offers == step_limits(plant, state).offers
        assert (read.limits_ahead, read.grid.interval_kwh) == (state.limits_ahead, state.grid.interval_kwh)
        assert [Peaks.of(c, read.grid).own_kw for c in plant.demand_charges] == [
            Peaks.of(c, state.grid).own_kw for c in plant.demand_charges
        ]
        return rule(state, observation)

    assert len(list(play(compare, history, history.stretches(), REALISTIC))) == 3 * len(history)
