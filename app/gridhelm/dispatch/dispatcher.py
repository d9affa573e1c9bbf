"""From a state to a decision that has passed the check, whatever the solver does."""

import logging
import math
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from gridhelm.assets import kinds_of
from gridhelm.assets.demand_charge import import_ceilings_kw
from gridhelm.assets.words import kw
from gridhelm.dispatch.arrays import Context, Notes
from gridhelm.dispatch.convex.critic import ConvexCritic, day_one_critic
from gridhelm.dispatch.critic import Critic
from gridhelm.dispatch.foresight import foreseen, unserved_ahead
from gridhelm.dispatch.local_control import follow
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import Order
from gridhelm.dispatch.ordering import Stakes, gain_of_importing, order_for, reachable
from gridhelm.dispatch.planner import Plan
from gridhelm.dispatch.solver import UNTIL_PROVED, NoSolutionError, SolveLimits
from gridhelm.dispatch.standing import (
    Course,
    Standing,
    Status,
    batteries_kept,
    generators_kept,
    holds_its_course,
    news_checksum,
)
from gridhelm.plant.decision import Decision, Notice, Outcome
from gridhelm.plant.giving_way import given_way_warnings
from gridhelm.plant.limits import ROUNDING_KW, step_limits
from gridhelm.plant.physics import points_of, step
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

PV_LIFT_SHARE_OF_READING = 0.25
PV_LIFT_SHARE_OF_SUPPLY = 0.05

logger = logging.getLogger(__name__)


class UnsafeDecisionError(Exception):
    """Even the plain rule failed the check. No set-point may go out."""


@dataclass(frozen=True, slots=True)
class Grounds:
    """All that a decision rests on besides the state, and so all that a replay needs."""

    context: Context = field(default_factory=dict)
    """The critic's. It is empty where the standing order holds with no new look-ahead."""
    standing: Standing | None = None
    notes: Notes = field(default_factory=dict)
    """What the kinds have learned up to these readings."""
    news: int = 0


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
    standing: Standing
    """For the next call."""
    look_ahead: Plan | None = None
    """The solution that decided, if it was one."""
    solve_ms: float = 0.0


@dataclass(frozen=True)
class Dispatcher:
    """It keeps no state, so threads may share it. Without a critic the merit-order rule decides."""

    site: Site
    critic: Critic | None
    origin: str = ""
    """Names the model and the site file. If either changes, a standing order is looked at again."""

    def grounds(self, observation: Observation, state: State, standing: Standing | None = None) -> Grounds:
        """`standing` is what the last call left."""
        site, notes = self.site, dict[str, list[float]]()
        standing = standing if standing and standing.fits(site, state) else None
        last, noted = (standing.decision, standing.notes) if standing else (None, {})
        minutes = (state.time - standing.valid_from).total_seconds() / 60 if standing else 0.0
        for kind in kinds_of(site):
            notes |= kind.learn(site, state, last, noted, minutes)
        if self.critic is None:
            return Grounds(notes=notes)
        news = news_checksum(site, observation, state, self._origin_checksum)
        if standing and standing.course and standing.course.news == news:
            followed = follow(site, state, standing.decision, standing.course.order)
            if holds_its_course(site, state, standing, followed, step(site, state, followed)):
                return Grounds({}, standing, notes, news)
        return Grounds(self.critic.context(observation, state, notes), standing, notes, news)

    def look_ahead(
        self, observation: Observation, state: State, grounds: Grounds, dispatch: Dispatch
    ) -> Plan:
        """The one that decided, or else one that begins with the decision, for a plan."""
        if dispatch.look_ahead:
            return dispatch.look_ahead
        critic = self.planning_critic
        context = grounds.context if critic is self.critic else {}
        context = context or critic.context(observation, state, grounds.notes)
        return critic.plan(state, context, UNTIL_PROVED, dispatch.decision)

    @cached_property
    def _origin_checksum(self) -> int:
        return zlib.crc32(self.origin.encode())

    @cached_property
    def planning_critic(self) -> ConvexCritic:
        return self.critic if isinstance(self.critic, ConvexCritic) else day_one_critic(self.site)

    def decide(
        self,
        state: State,
        grounds: Grounds,
        solve_limits: SolveLimits = UNTIL_PROVED,
        *,
        pv_capped: bool = False,
    ) -> Dispatch:
        started = time.perf_counter()
        dispatch = self._solve(state, grounds, solve_limits)
        if pv_capped and self._may_lift_cap(dispatch):
            dispatch = _with_lifted_cap(
                dispatch, self._solve(self._with_more_pv(state), grounds, solve_limits)
            )
        return replace(dispatch, solve_ms=1e3 * (time.perf_counter() - started))

    def decide_by_rule(self, state: State, reason: str, *, pv_capped: bool = False) -> Dispatch:
        """Takes well under a millisecond on a usual site, and calls no solver."""
        dispatch = self._by_rule(state, reason)
        if pv_capped and self._may_lift_cap(dispatch):
            dispatch = _with_lifted_cap(dispatch, self._by_rule(self._with_more_pv(state), reason))
        return dispatch

    def _solve(self, state: State, grounds: Grounds, solve_limits: SolveLimits) -> Dispatch:
        if self.critic is None:
            return self._by_rule(state, "no model fits the site")
        try:
            if grounds.standing and not grounds.context:
                dispatch = self._as_it_stands(state, grounds.standing, grounds.notes)
            else:
                dispatch = self._by_critic(self.critic, state, grounds, solve_limits)
        except NoSolutionError as error:
            return self._by_rule(state, f"the solver found no decision ({error})")
        except Exception:
            logger.exception("the solver failed for site %s", self.site.name)
            return self._by_rule(state, "the solver failed")
        if faults := dispatch.outcome.faults:
            return self._by_rule(state, f"the solver's decision failed the check ({faults[0]})")
        return dispatch

    def _by_critic(
        self, critic: Critic, state: State, grounds: Grounds, solve_limits: SolveLimits
    ) -> Dispatch:
        site, context, standing = self.site, grounds.context, grounds.standing
        best = plan = critic.plan(state, context, solve_limits)
        values = critic.value_per_kwh(state, context, best)
        status: Status = "optimal" if best.proved else "time_limit"
        if not isinstance(critic, ConvexCritic):
            decision, order = reachable(site, state, plan.decision, values, Stakes(peak_kw=None))
            return self._dispatch(state, decision, step(site, state, decision), status, values, order)
        if standing:
            plan = self._unless_clearly_better(critic, state, context, solve_limits, best, standing)
        outcome, peak_kw = step(site, state, plan.decision), 0.0
        if site.demand_charges and import_ceilings_kw(site, state):
            gain_per_kwh = gain_of_importing(site, state, plan.decision, values)
            peak_kw = critic.worthwhile_peak_kw(state, context, plan, gain_per_kwh)
        stakes = Stakes(
            peak_kw=peak_kw if peak_kw < math.inf else None,
            risk_per_kwh=critic.risk_of_drawing(state, context, outcome.after),
        )
        decision, order = reachable(
            site, state, plan.decision, values, stakes, standing.order if standing else None
        )
        outcome = outcome if decision is plan.decision else step(site, state, decision)
        notes = {**grounds.notes, **foreseen(site, state, critic.planner, plan)}
        course = Course.of(site, state, grounds.news, outcome.after, order, stakes)
        dispatch = self._dispatch(state, decision, outcome, status, values, order, notes, course)
        return replace(dispatch, look_ahead=plan) if decision is plan.decision else dispatch

    def _as_it_stands(self, state: State, standing: Standing, notes: Notes) -> Dispatch:
        """The decision is what the look-ahead's order makes of these readings."""
        site, course, values = self.site, standing.course, standing.value_per_kwh
        assert course is not None
        decision = follow(site, state, standing.decision, course.order)
        # The band itself has moved the batteries, so their new powers are no reason to write another.
        moved = standing.order.model_copy(update={"battery_kw": decision.battery_kw})
        order = order_for(site, state, decision, values, course.stakes, moved)
        outcome, notes = step(site, state, decision), {**standing.notes, **notes}
        return self._dispatch(state, decision, outcome, standing.status, values, order, notes, course)

    def _unless_clearly_better(
        self,
        critic: ConvexCritic,
        state: State,
        context: Context,
        solve_limits: SolveLimits,
        best: Plan,
        standing: Standing,
    ) -> Plan:
        """The generators as they are, then the batteries as ordered, if that loses little and is as safe."""
        for keep in (generators_kept, partial(batteries_kept, mean_price=float(context["price"][0]))):
            if found := keep(self.site, state, best.decision, standing):
                bounds, gain = found
                with suppress(NoSolutionError):
                    kept = critic.planner.within(best, bounds, solve_limits)
                    if kept.objective <= best.objective + gain and self._is_as_safe(state, kept, best):
                        best = kept
        return best

    def _is_as_safe(self, state: State, kept: Plan, best: Plan) -> bool:
        outcome = step(self.site, state, kept.decision)
        miss_kw = outcome.reserve_miss_kw and step(self.site, state, best.decision).reserve_miss_kw
        return not outcome.faults and outcome.reserve_miss_kw <= miss_kw + ROUNDING_KW

    def _by_rule(self, state: State, reason: str) -> Dispatch:
        decision = merit_order_decision(self.site, state)
        outcome = step(self.site, state, decision)
        if outcome.faults:
            raise UnsafeDecisionError("; ".join(outcome.faults))
        order = order_for(self.site, state, decision, {})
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
        notes: Notes | None = None,
        course: Course | None = None,
    ) -> Dispatch:
        # What an inverter clips by itself needs no cap.
        capped = (
            outcome.curtailed_kw and decision.pv_kw < step_limits(self.site, state).pv.high_kw - ROUNDING_KW
        )
        pv_limit_kw = decision.pv_kw if capped else None
        standing = Standing(
            valid_from=state.time,
            valid_until=outcome.after.time,
            status=status,
            decision=decision,
            order=order,
            value_per_kwh=values,
            notes=notes or {},
            course=course,
        )
        warnings = [*self._warnings(state, outcome), *unserved_ahead(self.site, standing.notes)]
        if (limits := step_limits(self.site, state)).given_way:
            warnings += given_way_warnings(self.site, limits, points_of(self.site, limits, decision))
        return Dispatch(decision, outcome, status, values, pv_limit_kw, warnings, order, standing)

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
