"""Awkward readings and failing parts. Most cases must hold for the solver and for the plain rule alike."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.solver import NoSolutionError, SolveLimits
from tests.dispatch.critics import FlatCritic, at_worth, dispatch
from tests.dispatch.random_cases import Cases
from tests.sites import CURTAILABLE, battery, decision, generator, grid, powers, running, site, state

LOSSY = battery(soc_min=0.2, soc_max=0.8, charge_efficiency=0.95, discharge_efficiency=0.95)
NO_WORTH = at_worth(0)


@pytest.fixture(params=["optimal", "fallback"])
def decide(request):
    def by_solver_or_rule(plant, *, worth=0.0, pv_capped=False, **now):
        if request.param == "optimal":
            found = dispatch(plant, state(plant, **now), worth, pv_capped=pv_capped)
        else:
            found = Dispatcher(plant, None).decide_by_rule(state(plant, **now), "asked", pv_capped=pv_capped)
        assert found.status == request.param
        return found

    return by_solver_or_rule


def codes(found):
    return {notice.code for notice in found.warnings} - {"fallback"}


@pytest.mark.parametrize(
    ("soc", "readings", "worth"), [(0.14, {"load_kw": 50, "import_price": 9}, 0), (1.0, {"pv_kw": 50}, 9)]
)
def test_a_soc_out_of_range_is_used_as_it_is_and_moves_no_further_out(decide, soc, readings, worth):
    found = decide(site(grid(), LOSSY), worth=worth, ess={"soc": soc}, **readings)
    assert (found.outcome.after.batteries["ess"].soc, found.outcome.unbalance_kw) == (soc, 0)


def test_a_soc_below_its_floor_may_move_back(decide):
    found = decide(site(LOSSY), pv_kw=2, ess={"soc": 0.14})
    assert found.outcome.after.batteries["ess"].soc == pytest.approx(0.159)


@pytest.mark.parametrize("plant", [site(), site(grid(), generator(), LOSSY, CURTAILABLE)])
def test_when_everything_is_zero_nothing_moves(decide, plant):
    found = decide(plant)
    assert (powers(found.decision), found.outcome.costs.total) == ({}, 0)


@pytest.mark.parametrize(("measured_kw", "load_kw", "set_kw"), [(103, 500, 100), (5, 0, 40)])
def test_a_generator_measured_outside_its_range_is_set_inside_it(decide, measured_kw, load_kw, set_kw):
    unit = generator(min_kw=40, min_up_minutes=60, ramp_up_kw_per_hour=10, ramp_down_kw_per_hour=1)
    found = decide(site(grid(), unit), load_kw=load_kw, gen=running(measured_kw, minutes_in_state=1))
    assert found.decision.generators["gen"].power_kw == set_kw


def test_no_import_with_export_when_export_pays_more(decide):
    found = decide(site(grid()), load_kw=10, import_price=-0.05, export_price=0.1)
    assert (powers(found.decision), found.outcome.costs.total) == ({"grid_kw": 10}, -0.5)


def test_a_negative_price_burns_no_energy_in_a_full_battery():
    plant = site(grid(), LOSSY)
    found = dispatch(plant, state(plant, load_kw=10, import_price=-1, export_price=-1, ess={"soc": 0.8}))
    assert (powers(found.decision), found.outcome.costs.total) == ({"grid_kw": 10}, -10)


@pytest.mark.parametrize("worth", [0, -1])
def test_at_no_price_no_battery_charges_another_and_no_engine_starts(decide, worth):
    plant = site(grid(export_limit_kw=0), generator(cost_b=0), LOSSY, battery("other"))
    assert powers(decide(plant, worth=worth, ess={"soc": 0.8}, other={"soc": 0.1}).decision) == {}


def test_a_load_above_all_supply_gets_all_of_it(decide):
    found = decide(site(grid(), generator(), battery()), worth=1e6, load_kw=400, pv_kw=20, ess={"soc": 1})
    assert (found.outcome.unbalance_kw, codes(found)) == (130, {"unserved_load"})


def test_a_surplus_is_curtailed_where_it_can_be_and_reported_where_not(decide):
    assets, now = (grid(export_limit_kw=0), LOSSY), {"load_kw": 10, "pv_kw": 50, "ess": {"soc": 0.8}}
    fixed, curtailed = decide(site(*assets), **now), decide(site(*assets, CURTAILABLE), **now)
    assert (fixed.outcome.unbalance_kw, fixed.pv_limit_kw, codes(fixed)) == (-40, None, {"surplus"})
    assert (curtailed.outcome.curtailed_kw, curtailed.pv_limit_kw, codes(curtailed)) == (40, 10, set())


def test_in_an_outage_with_a_trip_and_a_derated_battery_the_rest_takes_over(decide):
    found = decide(
        site(grid(), generator("tripped", min_up_minutes=180), generator("spare"), LOSSY),
        load_kw=60,
        grid={"available": False},
        tripped=running(80, minutes_in_state=5, available=False),
        ess={"soc": 0.8, "discharge_limit_kw": 5},
    )
    assert powers(found.decision) == {"ess": 5, "spare": 55}


def test_an_engine_stays_on_where_the_battery_cannot_form_the_grid(decide):
    plant = site(generator(min_kw=10), battery(grid_forming=False), CURTAILABLE)
    now = {"load_kw": 30, "pv_kw": 90, "ess": {"soc": 1}}
    assert powers(decide(plant, worth=1, **now).decision) == {"gen": 10, "pv_kw": 20}
    assert codes(decide(plant, gen={"available": False}, **now)) == {"no_grid_former"}


@pytest.mark.parametrize(("reserve_kw", "runs", "miss_kw"), [(20, False, 0), (21, True, 0), (150, True, 30)])
def test_the_reserve_is_held_or_its_miss_reported(decide, reserve_kw, runs, miss_kw):
    found = decide(site(grid(), generator(cost_c=5), reserve_kw=reserve_kw), load_kw=80)
    assert (found.decision.generators["gen"].on, found.outcome.reserve_miss_kw) == (runs, miss_kw)
    assert codes(found) == ({"reserve_miss"} if miss_kw else set())


def test_curtailed_pv_is_no_reserve(decide):
    plant = site(generator(min_kw=5), battery(), CURTAILABLE, reserve_kw=80)
    found = decide(plant, worth=1, load_kw=10, pv_kw=500, ess={"soc": 1})
    assert powers(found.decision) == {"gen": 5, "pv_kw": 5}


@pytest.mark.parametrize(("reserve_kw", "export_kw"), [(0, 0), (130, 30)])
def test_paying_to_export_is_avoided_as_far_as_the_reserve_allows(decide, reserve_kw, export_kw):
    plant = site(grid(), CURTAILABLE, reserve_kw=reserve_kw)
    assert decide(plant, pv_kw=80, export_price=-1).decision.grid_kw == -export_kw


@pytest.mark.parametrize("now", [running(50, max_kw=39), {"power_kw": 0.2}])
def test_an_engine_capped_below_its_minimum_or_stopped_with_meter_noise_is_off(decide, now):
    found = decide(site(grid(), generator(min_kw=40)), load_kw=50, gen=now)
    assert powers(found.decision) == {"grid_kw": 50}


@pytest.mark.parametrize("assets", [(), (grid(export_limit_kw=0),), (generator(),)])
def test_a_pv_cap_lifts_call_after_call_up_to_what_can_be_used(decide, assets):
    plant, caps_kw = site(CURTAILABLE, *assets), [0.0]
    for _ in range(20):
        caps_kw.append(
            decide(plant, load_kw=60, pv_kw=caps_kw[-1], import_price=1, pv_capped=True).pv_limit_kw
        )
    assert caps_kw == sorted(caps_kw)
    assert caps_kw[1] < 10
    assert caps_kw[-2:] == [60, 60]


def test_a_pv_cap_falls_at_once(decide):
    assert decide(site(CURTAILABLE), load_kw=20, pv_kw=60, pv_capped=True).pv_limit_kw == 20


def test_an_answer_depends_on_no_earlier_request_and_no_thread():
    cases = Cases(1)
    dispatcher = Dispatcher(cases.site, FlatCritic(cases.site))
    states = [cases.state() for _ in range(20)]

    def answer(now):
        dispatcher.decide(now.model_copy(update={"load_kw": 1e6}), NO_WORTH)
        return dispatcher.decide(now, NO_WORTH).decision

    with ThreadPoolExecutor(4) as threads:
        backwards = list(threads.map(answer, states[::-1]))
    assert backwards[::-1] == [dispatcher.decide(now, NO_WORTH).decision for now in states]


def crash(plan):
    raise RuntimeError("a bug")


def give_up(plan):
    raise NoSolutionError("Time limit reached")


def break_a_limit(plan):
    return replace(plan, decision=decision(site(generator()), grid_kw=150))


@pytest.mark.parametrize(
    ("spoil", "reason"), [(crash, "solver failed"), (give_up, "Time limit"), (break_a_limit, "grid at 150")]
)
def test_the_rule_answers_for_a_failing_solver(spoil, reason):
    class Spoiled(FlatCritic):
        def plan(self, *arguments):
            return spoil(super().plan(*arguments))

    plant = site(grid(), generator())
    found = Dispatcher(plant, Spoiled(plant)).decide(state(plant, load_kw=150, import_price=1), NO_WORTH)
    assert (found.status, powers(found.decision)) == ("fallback", {"gen": 100, "grid_kw": 50})
    assert reason in found.warnings[-1].message


def test_a_deadline_that_has_passed_still_gets_a_balanced_answer():
    plant = site(grid(), generator(min_kw=60))
    late = SolveLimits(deadline=time.monotonic())
    found = Dispatcher(plant, FlatCritic(plant)).decide(state(plant, load_kw=150), NO_WORTH, late)
    assert (found.status, found.outcome.unbalance_kw) == ("fallback", 0)
