"""From a state to a decision that has passed the check, whatever the solver does."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gridhelm.assets.demand_charge import import_ceilings_kw
from gridhelm.assets.words import kw
from gridhelm.dispatch.arrays import Context
from gridhelm.dispatch.band import gain_of_importing, is_running_low, order_for
from gridhelm.dispatch.critic import Critic, SteadyCritic
from gridhelm.dispatch.forecast import Forecast, Forecaster
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import NO_CAP, ImportCaps, Order
from gridhelm.dispatch.planner import Plan
from gridhelm.dispatch.solver import UNTIL_PROVED, NoSolutionError, SolveLimits
from gridhelm.dispatch.standing import (
    Standing,
    batteries_kept,
    generators_kept,
    split_standing,
    with_standing,
    with_standing_band,
)
from gridhelm.plant.decision import Decision, Notice, Outcome
from gridhelm.plant.limits import ROUNDING_KW, step_limits
from gridhelm.plant.physics import step
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

Status = Literal["optimal", "time_limit", "fallback"]

PV_LIFT_SHARE_OF_READING = 0.25
PV_LIFT_SHARE_OF_SUPPLY = 0.05

logger = logging.getLogger(__name__)


class UnsafeDecisionError(Exception):
    """Even the plain rule failed the check. No set-point may go out."""


@dataclass(frozen=True, slots=True)
class Dispatch:
    decision: Decision
    outcome: Outcome
    status: Status
    value_per_kwh: dict[str, float]
    """By battery; empty when no critic decided."""
    pv_limit_kw: float | None
    warnings: list[Notice]
    order: Order
    solve_ms: float = 0.0


@dataclass(frozen=True)
class Dispatcher:
    """Holds no state, so threads may share it. Without a critic the merit-order rule decides."""

    site: Site
    critic: Critic | None

    def context(self, observation: Observation, state: State, standing: Order | None = None) -> Context:
        """All that a replay needs besides the request. `standing` is the order that the last call left."""
        if self.critic is None:
            return np.zeros(0, np.float32)
        return with_standing(self.critic.context(observation, state), self.site, state, standing)

    def forecast(self, observation: Observation) -> Forecast:
        """The critic's own, or else the one that needs no training."""
        return (self._steady.forecast if self._steady else Forecaster(self.site))(observation)

    @cached_property
    def _steady(self) -> SteadyCritic | None:
        return self.critic if isinstance(self.critic, SteadyCritic) else None

    def decide(
        self,
        state: State,
        context: Context,
        solve_limits: SolveLimits = UNTIL_PROVED,
        *,
        pv_capped: bool = False,
    ) -> Dispatch:
        started = time.perf_counter()
        dispatch = self._solve(state, context, solve_limits)
        if pv_capped and self._may_lift_cap(dispatch):
            dispatch = _with_lifted_cap(
                dispatch, self._solve(self._with_more_pv(state), context, solve_limits)
            )
        return replace(dispatch, solve_ms=1e3 * (time.perf_counter() - started))

    def decide_by_rule(self, state: State, reason: str, *, pv_capped: bool = False) -> Dispatch:
        """Takes well under a millisecond on a usual site, and calls no solver."""
        dispatch = self._by_rule(state, reason)
        if pv_capped and self._may_lift_cap(dispatch):
            dispatch = _with_lifted_cap(dispatch, self._by_rule(self._with_more_pv(state), reason))
        return dispatch

    def _solve(self, state: State, context: Context, solve_limits: SolveLimits) -> Dispatch:
        if self.critic is None:
            return self._by_rule(state, "no model fits the site")
        context, standing = split_standing(context, self.site)
        try:
            plan = self.critic.plan(state, context, solve_limits)
            if standing and self._steady:
                plan = self._unless_clearly_better(self._steady, state, context, solve_limits, plan, standing)
            outcome = step(self.site, state, plan.decision)
            values = self.critic.value_per_kwh(state, context, plan.decision, outcome.after)
            order = self._order(state, context, plan.decision, values, standing)
        except NoSolutionError as error:
            return self._by_rule(state, f"the solver found no decision ({error})")
        except Exception:
            logger.exception("the solver failed for site %s", self.site.name)
            return self._by_rule(state, "the solver failed")
        if outcome.faults:
            return self._by_rule(state, f"the solver's decision failed the check ({outcome.faults[0]})")
        status: Status = "optimal" if plan.proved else "time_limit"
        return self._dispatch(state, plan.decision, outcome, status, values, order)

    def _unless_clearly_better(
        self,
        critic: SteadyCritic,
        state: State,
        context: Context,
        solve_limits: SolveLimits,
        best: Plan,
        standing: Standing,
    ) -> Plan:
        """The generators as they are, then the batteries as ordered, if that loses little and is as safe."""
        site, held = self.site, dict[str, ArrayLike]()
        for keep in (generators_kept, partial(batteries_kept, mean_price=critic.mean_price(context))):
            if found := keep(site, state, best.decision, standing):
                bounds, gain = found
                with suppress(NoSolutionError):
                    kept = critic.plan_within(state, context, solve_limits, {**held, **bounds})
                    if kept.objective <= best.objective + gain and self._is_as_safe(state, kept, best):
                        best, held = kept, {**held, **bounds}
        return best

    def _is_as_safe(self, state: State, kept: Plan, best: Plan) -> bool:
        outcome = step(self.site, state, kept.decision)
        miss_kw = outcome.reserve_miss_kw and step(self.site, state, best.decision).reserve_miss_kw
        return not outcome.faults and outcome.reserve_miss_kw <= miss_kw + ROUNDING_KW

    def _order(
        self,
        state: State,
        context: Context,
        decision: Decision,
        values: dict[str, float],
        standing: Standing | None,
    ) -> Order:
        caps_kw = NO_CAP
        if self._steady and self.site.demand_charges:
            gain = gain_of_importing(self.site, state, decision, values)
            caps_kw = self._steady.import_caps_kw(state, context, gain)
        order = order_for(self.site, state, decision, values, caps_kw)
        if standing is None:
            return order
        running_low = is_running_low(self.site, state, decision)
        return with_standing_band(order, standing.order, decision, caps_kw, running_low=running_low)

    def _by_rule(self, state: State, reason: str) -> Dispatch:
        decision = merit_order_decision(self.site, state)
        outcome = step(self.site, state, decision)
        if outcome.faults:
            raise UnsafeDecisionError("; ".join(outcome.faults))
        ceilings_kw = import_ceilings_kw(self.site, state) if self.site.demand_charges else {}
        free_kw = min(ceilings_kw.values(), default=math.inf)
        order = order_for(self.site, state, decision, {}, ImportCaps(free_kw, free_kw))
        dispatch = self._dispatch(state, decision, outcome, "fallback", {}, order)
        dispatch.warnings.append(Notice(code="fallback", message=f"A merit-order rule decided: {reason}."))
        return dispatch

    def _dispatch(
        self,
        state: State,
        decision: Decision,
        outcome: Outcome,
        status: Status,
        values: dict[str, float],
        order: Order,
    ) -> Dispatch:
        # What an inverter clips by itself needs no cap.
        capped = (
            outcome.curtailed_kw and decision.pv_kw < step_limits(self.site, state).pv.high_kw - ROUNDING_KW
        )
        pv_limit_kw = decision.pv_kw if capped else None
        return Dispatch(decision, outcome, status, values, pv_limit_kw, self._warnings(state, outcome), order)

    def _warnings(self, state: State, outcome: Outcome) -> list[Notice]:
        found = {}
        if outcome.unbalance_kw > 0:
            found["unserved_load"] = f"{kw(outcome.unbalance_kw)} of load cannot be served."
        if outcome.unbalance_kw < 0:
            found["surplus"] = f"{kw(-outcome.unbalance_kw)} of surplus cannot be absorbed."
        if outcome.reserve_miss_kw:
            found["reserve_miss"] = f"The reserve is missed by {kw(outcome.reserve_miss_kw)}."
        if self.site.grid is None or not state.grid.available:
            limits = step_limits(self.site, state)
            if not limits.bus_is_formed and not limits.forming_generators:
                found["no_grid_former"] = "Off the grid, and no grid-forming unit can be in service."
        return [Notice(code=code, message=message) for code, message in found.items()]

    def _may_lift_cap(self, dispatch: Dispatch) -> bool:
        return self.site.pv.curtailable and dispatch.pv_limit_kw is None

    def _with_more_pv(self, state: State) -> State:
        """A capped inverter hides what is available, so ask how much of one notch more would be used."""
        size_kw = max(
            self.site.supply_kw, state.load_kw, self.site.grid.export_limit_kw if self.site.grid else 0
        )
        notch_kw = max(PV_LIFT_SHARE_OF_READING * state.pv_kw, PV_LIFT_SHARE_OF_SUPPLY * size_kw)
        return state.model_copy(update={"pv_kw": state.pv_kw + notch_kw})


def _with_lifted_cap(dispatch: Dispatch, with_more_pv: Dispatch) -> Dispatch:
    return replace(dispatch, pv_limit_kw=max(dispatch.decision.pv_kw, with_more_pv.decision.pv_kw))
