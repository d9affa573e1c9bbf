"""The default way to decide: the formulation over scenarios, with a convex critic for what they miss."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gridhelm.assets.demand_charge import first_interval
from gridhelm.assets.kind import Fields
from gridhelm.assets.peaks import peaks_of
from gridhelm.dispatch.arrays import Array, Context, Notes, Weights
from gridhelm.dispatch.convex.context import ContextMaker, outlook_of
from gridhelm.dispatch.convex.learned import EndWorth
from gridhelm.dispatch.convex.rows import END_PARTS, add_critic
from gridhelm.dispatch.lookahead.rounding import rounded_down
from gridhelm.dispatch.lookahead.scenarios import MOST_HOURS, dimensions, window_stages
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.planner import Plan, Planner
from gridhelm.dispatch.solver import InfeasibleError, SolveLimits
from gridhelm.plant.decision import Decision
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

MOST_NODES = 40
"""Of the search over the first step's switches. Each solves the whole look-ahead again."""


class ConvexCritic:
    """With no weights it is the prior alone, on the forecaster that ships with the package."""

    def __init__(self, site: Site, weights: Weights) -> None:
        self._site, self._make_context = site, ContextMaker(site, weights)
        self.end_worth = EndWorth(site, weights)
        stages = 1 + dimensions(site)[1] + window_stages(site)
        self.planner = Planner(site, stages, partial(add_critic, site), hours_ahead=MOST_HOURS)
        self._peak_prices = np.array([charge.slot_price_per_kw for charge in site.demand_charges])

    def context(self, observation: Observation, state: State, noted: Notes) -> Context:
        return self._make_context(observation, state, noted)

    def plan(
        self, state: State, context: Context, solve_limits: SolveLimits, fixed: Decision | None = None
    ) -> Plan:
        """`fixed` is a first step that has already been decided."""
        outlook = outlook_of(self._site, context)
        inputs = self._inputs(state, context, len(outlook.hours))
        solve_limits = replace(solve_limits, most_nodes=min(MOST_NODES, solve_limits.most_nodes))
        problem = partial(self.planner.problem, state, outlook, inputs, fixed)
        try:
            plan = self.planner.solve(problem(), solve_limits)
        except InfeasibleError:
            # The balance can force a first step that later stages rule out, such as a start before a window.
            plan = self.planner.solve(self.planner.elastic(problem()), solve_limits)
        return rounded_down(self.planner, plan, solve_limits)

    def value_per_kwh(self, state: State, context: Context, plan: Plan) -> dict[str, float]:
        slopes = self.planner.future_slopes(plan, "soc", "soc_balance")
        sizes_kwh = {
            b.name: b.capacity_kwh * state.batteries[b.name].state_of_health for b in self._site.batteries
        }
        return {
            name: 0.0 - slope / size_kwh
            for (name, size_kwh), slope in zip(sizes_kwh.items(), slopes, strict=True)
        }

    def risk_of_drawing(self, state: State, context: Context, after: State) -> float:
        """How much more a kWh would be worth if the batteries gave their full power until the step's end."""
        batteries, cell_kwh = self._site.batteries, float(context["cell_kwh"][0])
        if not cell_kwh:
            return 0.0
        now_kwh, then_kwh = (
            context["counted_kwh"] @ [at.batteries[b.name].soc - b.soc_min for b in batteries]
            for at in (state, after)
        )
        lowest_kwh = now_kwh - sum(b.discharge_limit_kw for b in batteries) * state.hours_left(self._site)
        middles = np.arange(len(context["risk_per_kwh"])) + 0.5
        low, high = np.interp(np.array([lowest_kwh, then_kwh]) / cell_kwh, middles, context["risk_per_kwh"])
        return float(low - high)

    def worthwhile_peak_kw(self, state: State, context: Context, plan: Plan, gain_per_kwh: float) -> float:
        """The level up to which a higher peak now costs less than an import that gains so much a kWh.

        In a scenario that reaches a level later anyway, a rise to it now costs nothing.
        """
        site, intervals = self._site, first_interval(self._site, state)
        active = [c for c, each in enumerate(intervals) if each.applies or each.more_apply]
        billed_kw = np.array([each.reached_kw for each in peaks_of(site, state)])[active]
        starts_kw = billed_kw[:, None] + np.pad(
            context["span_kw"][active, 0, :-1].cumsum(axis=1), [(0, 0), (1, 0)]
        )
        peaks_kw = plan.by_scenario[:, self.planner.model.columns["period_peak_kw"][active, 0, 0]]
        levels_kw = np.sort(np.append(starts_kw, peaks_kw))
        shares = (context["price_shares"][active, 0][:, :, None] * (starts_kw[:, :, None] <= levels_kw)).max(
            axis=1
        )
        prices = self._peak_prices[active] @ (shares * (peaks_kw[:, :, None] <= levels_kw).mean(axis=0))
        too_dear = prices >= gain_per_kwh * site.interval_minutes / 60
        return float(levels_kw[too_dear.argmax()]) if too_dear.any() else math.inf

    def _inputs(self, state: State, context: Context, stages: int) -> Fields:
        site, is_last = self._site, np.arange(self.planner.steps) == stages
        inputs: Fields = {"is_last": is_last}
        if site.batteries:
            inputs |= self._storage_inputs(state, context)
        if site.flexible_loads:
            inputs["job_kwh.cost"] = context["end_prices"][END_PARTS:, None] * is_last
        if site.demand_charges:
            prices = self._peak_prices[:, None, None] * context["price_shares"]
            inputs |= {"rise_kw.upper": context["span_kw"][..., None], "rise_kw.cost": prices[..., None]}
        return inputs

    def _storage_inputs(self, state: State, context: Context) -> Fields:
        """A battery that is out now is not counted on after the horizon."""
        facts = [
            (
                b.soc_min,
                b.soc_max,
                b.wear_cost_per_kwh,
                b.capacity_kwh * now.state_of_health * b.discharge_efficiency,
            )
            for b in self._site.batteries
            for now in [state.batteries[b.name]]
        ]
        soc_min, soc_max, wear, given_kwh = np.array(facts).T[:, :, None]
        prices, cell_kwh = self.end_worth(state, context), float(context["cell_kwh"][0])
        widths: Array = ((soc_max - soc_min) / END_PARTS).repeat(END_PARTS, axis=1)
        widths[:, :1] += soc_min
        widths[:, -1] = 1
        missing_kwh = np.full(len(context["risk_per_kwh"]), cell_kwh)
        room_kwh = missing_kwh.sum() + context["counted_kwh"] @ soc_min[:, 0]
        # A SOC below its range is missing from the lowest cell.
        missing_kwh[0] = room_kwh
        return {
            "end_soc.upper": widths[:, :, None],
            "end_soc.cost": -(np.maximum(prices - wear, prices / 1000) * given_kwh)[:, :, None],
            "counted_kwh": context["counted_kwh"],
            "room_kwh": room_kwh,
            "missing_kwh.upper": missing_kwh[:, None],
            "missing_kwh.cost": context["risk_per_kwh"][:, None],
        }


def day_one_critic(site: Site) -> ConvexCritic:
    return ConvexCritic(site, {})
