"""Answers on random sites, carried out as the manual says. GRIDHELM_TEST_CASES=100000 is the long run."""

import math
import os
from datetime import timedelta
from itertools import product

import pytest

from gridhelm.assets import kinds_of
from gridhelm.assets.kind import Decided
from gridhelm.dispatch.convex.critic import day_one_critic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.limits import step_limits
from tests.dispatch.manual_control import by_band, by_mode, joint_range_kw
from tests.dispatch.random_cases import RealCases

SITES = int(os.environ.get("GRIDHELM_TEST_CASES", "800")) // 80
STATES_PER_SITE = 4
NEAR_KW = 2e-3
FACTORS = (0, 0.5, 1, 1.3, 4)


class Followed:
    """One answer, and the state as it was sent."""

    def __init__(self, site, state, dispatch):
        decision, now = dispatch.decision, state.in_force()
        # Where the link is overloaded, only the inverter itself can keep to a window.
        self.site, self.state, self.dispatch = site, now if dispatch.outcome.unbalance_kw else state, dispatch
        limits = step_limits(site, now)
        case = Decided(site, now, limits, decision, dispatch.outcome.after, 0.0, dispatch.standing.notes)
        loads = {k: v for kind in kinds_of(site) for k, v in kind.answer(case).items()}.get(
            "flexible_loads", {}
        )
        self.set_points_kw = sum(each.set_point_kw for each in loads.values())
        self.load_kw = state.load_kw + sum((decision.flexible_kw | decision.heat_kw).values())
        self.made_kw = sum(each.power_kw for each in decision.generators.values())
        self.held_kw, self.band = sum(decision.battery_kw.values()), dispatch.order.grid_band
        self.has_forced_load = any(
            not each.may_stop
            for key in ("flexible_loads", "heat_stores")
            for each in limits.by_kind.get(key, ())
        )
        self.export_kw, self.import_kw = (
            min(getattr(site.grid, name), math.inf if (live := getattr(now.grid, name)) is None else live)
            for name in ("export_limit_kw", "import_limit_kw")
        )

    def at(self, load_kw, pv_kw):
        return by_band(self.site, self.state, self.band, self.held_kw, load_kw, pv_kw, self.made_kw)

    def check_at_the_readings(self):
        decision, found = self.dispatch.decision, self.at(self.load_kw, self.state.pv_kw)
        grid_kw = decision.grid_kw + self.dispatch.outcome.unbalance_kw
        assert found.battery_kw == pytest.approx(self.held_kw, abs=NEAR_KW)
        # In a surplus, a shared inverter that takes its full power from the bus cannot curtail further.
        if self.dispatch.outcome.unbalance_kw >= 0 or not self.site.pv.inverter_kw:
            assert found[1:] == pytest.approx((decision.pv_kw, grid_kw), abs=NEAR_KW)

    def check_set_points(self):
        """Only a load that must run may ask for more than the supply has."""
        if not self.has_forced_load and self.dispatch.outcome.unbalance_kw <= 0:
            found = self.at(self.state.load_kw + self.set_points_kw, self.state.pv_kw)
            assert found.grid_kw <= self.import_kw + NEAR_KW

    def check_mode(self):
        (mode,) = self.dispatch.order.modes.values()
        net_kw = self.load_kw - self.dispatch.decision.pv_kw - self.made_kw
        assert by_mode(self.site, self.state, mode, self.held_kw, net_kw) == pytest.approx(
            self.held_kw, abs=NEAR_KW
        )
        if mode in ("self_consume", "cover_load"):
            assert self.band.high_kw <= NEAR_KW
        if mode in ("self_consume", "charge_surplus"):
            assert self.band.low_kw >= -NEAR_KW

    def check_limits(self, load_kw, pv_kw):
        found, ((least_kw, most_kw), _) = (
            self.at(load_kw, pv_kw),
            joint_range_kw(self.site, self.state, pv_kw),
        )
        if found.grid_kw > self.import_kw + NEAR_KW:
            assert found.battery_kw == pytest.approx(most_kw, abs=NEAR_KW)
        if found.grid_kw < -self.export_kw - NEAR_KW:
            assert found.battery_kw == pytest.approx(least_kw, abs=NEAR_KW)
            assert found.pv_kw <= NEAR_KW or not self.site.pv.curtailable

    def check_rules(self, load_kw, pv_kw):
        found, grid = self.at(load_kw, pv_kw), self.site.grid
        own_kw = found.pv_kw + self.made_kw + max(0, -self.state.load_kw)
        assert grid.allow_grid_charging or -found.battery_kw <= own_kw + NEAR_KW
        assert grid.allow_battery_export or -found.grid_kw <= own_kw + NEAR_KW

    def check_windows(self, load_kw, pv_kw):
        """A window that has begun gives way only where the link is at a limit."""
        (battery,), found = self.site.batteries, self.at(load_kw, pv_kw)
        now, hours = self.state.batteries[battery.name], self.state.hours_left(self.site)
        if not NEAR_KW - self.export_kw < found.grid_kw < self.import_kw - NEAR_KW:
            return
        share = battery.charge_efficiency if found.battery_kw < 0 else 1 / battery.discharge_efficiency
        soc = now.soc - found.battery_kw * share * hours / (battery.capacity_kwh * now.state_of_health)
        decided_soc = self.dispatch.outcome.after.batteries[battery.name].soc
        for window in self.state.limits_ahead:
            limits = window.batteries.get(battery.name, {}) if window.holds_at(self.state.time) else {}
            assert -found.battery_kw <= limits.get("charge_limit_kw", math.inf) + NEAR_KW
            assert soc <= max(now.soc, limits.get("soc_max", 1)) + 1e-4
            # One edge cannot both forbid grid charging and keep a target. The rule wins.
            if self.site.grid.allow_grid_charging or self.held_kw >= 0:
                assert soc >= min(now.soc, decided_soc, limits.get("soc_min", 0)) - 1e-4

    def check(self):
        band, sent_pv_kw = self.band, self.state.pv_kw
        assert -self.export_kw <= band.low_kw <= band.high_kw <= self.import_kw
        self.check_at_the_readings()
        self.check_set_points()
        if len(self.site.batteries) == 1:
            self.check_mode()
        for load_factor, pv_factor in product(FACTORS, repeat=2):
            load_kw = self.load_kw + (load_factor - 1) * max(self.load_kw, 0) + 10 * (load_factor > 2)
            pv_kw = pv_factor * sent_pv_kw + 10 * (pv_factor > 2)
            self.check_limits(load_kw, pv_kw)
            # No band can keep a rule if load and PV both fall. The manual leaves that to the inverter.
            if self.site.batteries and max(load_factor, pv_factor) >= 1:
                self.check_rules(load_kw, pv_kw)
            if len(self.site.batteries) == 1:
                self.check_windows(load_kw, pv_kw)


def answers(seed):
    """Of the fallback rule, the look-ahead, and its standing order under new readings and new limits."""
    cases = next(
        each for more in range(99) if (each := RealCases(f"{seed} {more}", tame=True, heat=True)).site.grid
    )
    site, rng = cases.site, cases.rng
    dispatcher = Dispatcher(site, day_one_critic(site))
    for _ in range(STATES_PER_SITE):
        state, standing = cases.state(), None
        yield site, state, dispatcher.decide_by_rule(state.in_force(), "a test")
        for change in (
            {},
            {"load_kw": state.load_kw * rng.uniform(0.9, 1.1), "time": state.time + timedelta(seconds=0.5)},
            {"grid": state.grid.model_copy(update={"import_limit_kw": 30, "export_limit_kw": 5})},
        ):
            state = state.model_copy(update=change)
            now = state.in_force()
            dispatch = dispatcher.decide(now, dispatcher.grounds(Observation.alone(site, now), now, standing))
            standing = dispatch.standing
            yield site, state, dispatch


@pytest.mark.parametrize("seed", range(SITES))
def test_following_an_answer_gives_the_decision_and_breaks_no_limit(seed):
    for site, state, dispatch in answers(seed):
        assert (dispatch.order.grid_band is not None) == state.in_force().grid.available
        if dispatch.order.grid_band:
            Followed(site, state, dispatch).check()
