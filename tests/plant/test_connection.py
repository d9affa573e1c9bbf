import pytest

from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.plant.physics import step
from gridhelm.plant.site import Pv
from tests.dispatch.critics import dispatch
from tests.sites import battery, charge, decision, generator, grid, powers, site, state

HYBRID = site(grid(), Pv(inverter_kw=5), battery(shares_pv_inverter=True, charge_limit_kw=3))


@pytest.mark.parametrize(
    ("plant", "flows", "broken"),
    [
        (HYBRID, {"pv_kw": 4, "ess": 2, "grid_kw": -6}, "shared_inverter"),
        (
            site(grid(allow_grid_charging=False), battery()),
            {"pv_kw": 4, "ess": -5, "grid_kw": 1},
            "no_grid_charging",
        ),
        (
            site(grid(allow_battery_export=False), battery()),
            {"pv_kw": 4, "ess": 1, "grid_kw": -5},
            "no_battery_export",
        ),
    ],
)
def test_the_check_names_a_joint_limit_that_is_passed(plant, flows, broken):
    outcome = step(plant, state(plant, pv_kw=4, ess={"soc": 0.5}), decision(plant, **flows))
    assert outcome.faults == [f"the limit {broken} is passed by 1.0000 kW"]


def test_a_hybrid_inverter_stores_what_it_would_clip_and_needs_no_cap_for_the_rest():
    now = state(HYBRID, load_kw=9, pv_kw=10, import_price=1, ess={"soc": 0.5})
    found = dispatch(HYBRID, now)
    assert (
        powers(found.decision)
        == powers(merit_order_decision(HYBRID, now))
        == {"pv_kw": 8, "ess": -3, "grid_kw": 4}
    )
    assert (found.outcome.curtailed_kw, found.pv_limit_kw) == (2, None)


@pytest.mark.parametrize(
    ("load_kw", "available", "given_kw"), [(60, True, 10), (125, True, 25), (40, False, 40)]
)
def test_only_an_overload_or_an_outage_uses_the_backup(load_kw, available, given_kw):
    plant = site(grid(), battery(backup_soc=0.5))
    now = state(plant, load_kw=load_kw, import_price=5, grid={"available": available}, ess={"soc": 0.6})
    for found in (dispatch(plant, now).decision, merit_order_decision(plant, now)):
        assert found.battery_kw["ess"] == pytest.approx(given_kw)


def test_a_used_backup_is_refilled_at_once_but_sets_no_peak():
    plant = site(grid(demand_charges=[charge()]), battery(backup_soc=0.5))
    now = state(plant, load_kw=10, import_price=0.3, grid={"peak_kw": {"peak": 30}}, ess={"soc": 0.1})
    for found in (dispatch(plant, now).decision, merit_order_decision(plant, now)):
        assert powers(found) == pytest.approx({"grid_kw": 30, "ess": -20})


@pytest.mark.parametrize(
    ("live", "flows", "cost"), [({}, {"gen": 50}, 30), ({"fuel_price": 4}, {"grid_kw": 50}, 50)]
)
def test_todays_fuel_price_replaces_the_site_files(live, flows, cost):
    plant = site(grid(export_limit_kw=0), generator(cost_b=0.3, fuel_price=2))
    found = dispatch(plant, state(plant, load_kw=50, import_price=1, gen=live))
    assert (powers(found.decision), found.outcome.costs.total) == (flows, pytest.approx(cost))
