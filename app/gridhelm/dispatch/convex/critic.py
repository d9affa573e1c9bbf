"""V(x | z) = −Σₖ worthₖ(z)·storedₖ + w(z)·x + Σⱼ cⱼ(z)·relu(Aⱼ·x + bⱼ(z)) + peaks + jobs

The worths fall with k and every cⱼ is at least 0, so V is convex in x. With no weights it is the first
estimate on the forecaster that ships with the package, which serves a site from its first day.
"""

import math
from bisect import bisect_left
from functools import lru_cache, partial
from itertools import accumulate, pairwise

import numpy as np

from gridhelm.assets.battery import pool_shares
from gridhelm.assets.demand_charge import first_interval
from gridhelm.assets.kind import Fields
from gridhelm.dispatch.arrays import Array, Context, Inputs, Weights
from gridhelm.dispatch.convex.context import PRICE_UNIT, WORTH, ContextMaker, Extras, extras_of
from gridhelm.dispatch.convex.controls import control_vector, controls_after
from gridhelm.dispatch.convex.rows import add_value
from gridhelm.dispatch.convex.terms import LearnedTerms, PlainTerms, Terms
from gridhelm.dispatch.estimate.job_worth import JOB_SEGMENTS
from gridhelm.dispatch.estimate.peak_worth import SPANS
from gridhelm.dispatch.estimate.storage_worth import SEGMENTS
from gridhelm.dispatch.forecast import Forecast
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import NO_CAP, ImportCaps
from gridhelm.dispatch.planner import Plan, Planner
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import step_limits
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

LEAST_WORTH = 2e-4
"""In mean prices. A kWh that would be curtailed is stored, unless harm is foreseen."""


class ConvexCritic:
    def __init__(self, site: Site, weights: Weights) -> None:
        self._site = site
        self._make_context = ContextMaker(site, weights)
        self.terms = LearnedTerms(site, weights) if "hinges" in weights else PlainTerms(site, weights)
        self._usable_kwh = np.array([battery.usable_kwh for battery in site.batteries])
        self._capacity_kwh = np.array([battery.capacity_kwh for battery in site.batteries])
        self._segment_kwh = float(self._usable_kwh.sum()) / SEGMENTS
        self._pool_shares = np.array(pool_shares(site))
        self._planner = Planner(site, 1, partial(add_value, site, self.terms.hinges))

    def context(self, observation: Observation, state: State) -> Context:
        return self._make_context(observation, state)

    def forecast(self, observation: Observation) -> Forecast:
        return self._make_context.forecaster(observation)

    def plan(self, state: State, context: Context, solve_limits: SolveLimits) -> Plan:
        return self.plan_within(state, context, solve_limits, {})

    def plan_within(self, state: State, context: Context, solve_limits: SolveLimits, bounds: Inputs) -> Plan:
        terms, extras = self._read(context)
        inputs = self._control_inputs(state, context, terms, extras)
        if self._site.demand_charges:
            inputs |= self._peak_inputs(state, extras)
        if self._site.flexible_loads:
            inputs |= self._job_inputs(state, extras)
        return self._planner.plan(state, critic_inputs={**inputs, **bounds}, solve_limits=solve_limits)

    def mean_price(self, context: Context) -> float:
        return float(context[PRICE_UNIT])

    def value_per_kwh(
        self, state: State, context: Context, decision: Decision, after: State
    ) -> dict[str, float]:
        (terms, extras), batteries = self._read(context), len(self._usable_kwh)
        controls = np.array(control_vector(self._site, after), float)
        controls[:batteries] *= self._health(state)
        active = self.terms.hinges @ controls + terms.hinge_offsets > 0
        slopes = (terms.linear + (terms.hinge_weights * active) @ self.terms.hinges)[:batteries]
        # A full pool's last kWh lies below its level, and any other's next kWh above.
        segment = min(max(int(SEGMENTS * (self._pool_shares @ controls[:batteries])), 0), SEGMENTS - 1)
        worth = terms.worth_per_kwh[segment] + extras.shaving_per_kwh[segment]
        values = np.maximum(worth - slopes / self._usable_kwh, self._least_worth(context))
        return dict(zip((battery.name for battery in self._site.batteries), values.tolist(), strict=True))

    def import_caps_kw(self, state: State, context: Context, gain_per_kwh: float) -> ImportCaps:
        site, (_, extras) = self._site, self._read(context)
        intervals = first_interval(site, state)
        if not (active := [c for c, each in enumerate(intervals) if each.applies or each.more_apply]):
            return NO_CAP
        lowest_kw, span_kw = extras.lowest_kw.tolist(), extras.span_kw.tolist()
        rises = sorted(
            (lowest_kw[c] + span_kw[c] * span, price - below)
            for c in active
            for span, (below, price) in enumerate(pairwise([0.0, *extras.rise_price_per_kw[c].tolist()]))
        )
        edges_kw, dearer = zip(*rises, strict=True)
        last = bisect_left(list(accumulate(dearer)), gain_per_kwh * site.interval_minutes / 60)
        levels_kw = edges_kw[0], edges_kw[last] if last < len(edges_kw) else math.inf
        billed = [(intervals[c], site.demand_charges[c].billed_kw(state)) for c in active]
        return ImportCaps(
            *(min(each.ceiling_kw(max(level_kw, kw)) for each, kw in billed) for level_kw in levels_kw)
        )

    def _read(self, context: Context) -> tuple[Terms, Extras]:
        return self._read_bytes(np.asarray(context, np.float32).tobytes())

    @lru_cache(maxsize=4)  # noqa: B019  Bounded, and unlike an instance's own cache it can be pickled.
    def _read_bytes(self, content: bytes) -> tuple[Terms, Extras]:
        """One decision reads its context up to five times."""
        context = np.frombuffer(content, np.float32)
        return self.terms(context), extras_of(self._site, context)

    def _health(self, state: State) -> Array:
        """V counts energy, so a worn battery's fill counts for less."""
        return np.array([state.batteries[battery.name].state_of_health for battery in self._site.batteries])

    def _least_worth(self, context: Context) -> float:
        harm_is_foreseen = context[WORTH][-1] < -LEAST_WORTH
        return -math.inf if harm_is_foreseen else LEAST_WORTH * float(context[PRICE_UNIT])

    def _control_inputs(self, state: State, context: Context, terms: Terms, extras: Extras) -> Fields:
        batteries, health = len(self._usable_kwh), self._health(state)
        lines = np.array(controls_after(self._site, state)).reshape(-1, 2)
        lines[:batteries] *= health[:, None]
        constants, slopes = lines.T
        inputs: Fields = {
            "control_slope": slopes,
            "control_cost": terms.linear * slopes,
            "fixed_value": terms.linear @ constants,
            "hinge_weight": terms.hinge_weights,
            "hinge_offset": terms.hinge_offsets + self.terms.hinges @ constants,
        }
        if batteries:
            least_worth = self._least_worth(context)
            inputs["segment_worth"] = (terms.worth_per_kwh + extras.shaving_per_kwh) * self._segment_kwh
            inputs["pool_offset"] = self._pool_shares @ constants[:batteries]
            inputs["least_worth"] = max(least_worth, 0.0) * self._capacity_kwh * health
            inputs["idle_soc.upper"] = float(least_worth > 0)
        return inputs

    def _peak_inputs(self, state: State, extras: Extras) -> Fields:
        """In place of the tariff's price, which the answer's cost keeps."""
        billed_kw = [charge.billed_kw(state) for charge in self._site.demand_charges]
        widths_kw = extras.span_kw[:, None].repeat(1 + SPANS, axis=1)
        widths_kw[:, 0], widths_kw[:, -1] = np.maximum(extras.lowest_kw - billed_kw, 0), np.inf
        prices = np.zeros(widths_kw.shape)
        prices[:, 1:] = extras.rise_price_per_kw
        return {"peak_price": 0.0, "rise_price": prices.ravel(), "rise_kw.upper": widths_kw.ravel()}

    def _job_inputs(self, state: State, extras: Extras) -> Fields:
        limits, loads = step_limits(self._site, state), self._site.flexible_loads
        worth = np.zeros((len(loads), JOB_SEGMENTS))
        worth[[unit.name in state.flexible_loads for unit in loads]] = extras.job_per_kwh * limits.hours
        most_kw = np.array([-offer.running.low_kw for offer in limits.by_kind["flexible_loads"]])
        widths_kw = (most_kw / JOB_SEGMENTS)[:, None].repeat(JOB_SEGMENTS, axis=1)
        widths_kw[:, -1] = most_kw
        return {"served_worth": worth.ravel(), "served_kw.upper": widths_kw.ravel()}


def day_one_critic(site: Site) -> ConvexCritic:
    return ConvexCritic(site, {})
