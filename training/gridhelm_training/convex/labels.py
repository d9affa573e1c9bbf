"""Labels for the value network: the served policy is played on the history, beside some other decisions.

The look-ahead puts a value on the state that each decision leaves. One step later it sees what really came,
and values that state again. What it keeps getting wrong, the network is to learn.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from gridhelm.assets import kinds_of
from gridhelm.assets.kind import Fields
from gridhelm.dispatch.arrays import Array, Context, Weights
from gridhelm.dispatch.convex.controls import control_vector
from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.planner import Plan
from gridhelm.dispatch.solver import NoSolutionError, SolveLimits
from gridhelm.plant.physics import step
from gridhelm.plant.state import State, cold_state
from gridhelm_training.timeline import Timeline

EPISODE_STEPS = 48
MEAN_HOURS_FOLLOWED = 2.0
MERGED = 0.01
"""States that are nearer than this have become one."""
SOLVE_LIMITS = SolveLimits(relative_gap=1e-5)
CHEAP_SHARE = 0.1
"""An episode begins with the peak up to which a rise costs less than this share of its price."""


@dataclass(frozen=True)
class Transitions:
    """Each is [transition], and most are then by state. The first state is the policy's own."""

    features: Array
    next_features: Array
    growth: Array
    """The next step's unit of money, in this one's."""
    controls: Array
    next_controls: Array
    errors: Array
    """The step's cost and the look-ahead's value of what it left, less its value of the state before."""
    goes_on: Array
    """1 where the next transition follows the same state."""

    @classmethod
    def joined(cls, parts: "list[Transitions]") -> "Transitions":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


class _Left(NamedTuple):
    """What a decision leaves."""

    state: State
    controls: Array
    cost: float
    value: float
    """By the look-ahead and the prior, without the network."""


def label(
    timeline: Timeline, weights: Weights, episodes: list[range], states: int, rng: np.random.Generator
) -> Transitions:
    player = _Player(timeline, ConvexCritic(timeline.site, weights), float(weights["power_unit_kw"][0]), rng)
    rows = [row for episode in episodes for row in player.play(episode, states)]
    return Transitions(*(np.array(column, np.float32) for column in zip(*rows, strict=True)))


@dataclass(frozen=True)
class _Player:
    timeline: Timeline
    critic: ConvexCritic
    power_unit_kw: float
    rng: np.random.Generator

    def play(self, rows: range, count: int) -> Iterator[tuple[object, ...]]:
        timeline, site, rng = self.timeline, self.timeline.site, self.rng
        state = self._anywhere(rows)
        before = self.critic.context(timeline.observation(rows[0]), state, {})
        plan = self.critic.plan(state, before, SOLVE_LIMITS)
        left = [self._left(plan, before), *(self._other(plan, before) for _ in range(1, count))]
        for row in rows[1:]:
            entered = [timeline.enter(each.state, row, len(timeline)) for each in left]
            context = self.critic.context(timeline.observation(row), entered[0], {})
            plan = self.critic.plan(entered[0], context, SOLVE_LIMITS)
            after = [self._left(plan, context)]
            for each, state in zip(left[1:], entered[1:], strict=True):
                is_apart = each is not left[0] and np.abs(each.controls - left[0].controls).sum() > 0
                after.append(
                    self._left(self.critic.plan(state, context, SOLVE_LIMITS), context)
                    if is_apart
                    else after[0]
                )
            errors = np.array(
                [now.cost + now.value - then.value for then, now in zip(left, after, strict=True)]
            )
            controls, next_controls = (np.array([each.controls for each in own]) for own in (left, after))
            goes_on = np.abs(next_controls - next_controls[0]).sum(axis=1) > MERGED
            goes_on &= (rng.random(count) > site.step_hours / MEAN_HOURS_FOLLOWED) & (row < rows[-1])
            price, next_price = before["price"][0], context["price"][0]
            errors = (errors - errors[0]) / (price * self.power_unit_kw)
            yield (
                before["features"],
                context["features"],
                next_price / price,
                controls,
                next_controls,
                errors,
                goes_on,
            )
            others = (
                each if kept else self._other(plan, context)
                for each, kept in zip(after[1:], goes_on[1:], strict=True)
            )
            left, before = [after[0], *others], context

    def _anywhere(self, rows: range) -> State:
        timeline, site = self.timeline, self.timeline.site
        drawn: Fields = {}
        for kind in kinds_of(site):
            drawn |= kind.anywhere(site, self.rng)
        state = timeline.enter(
            cold_state(site, timeline.time(rows[0])).model_copy(update=drawn), rows[0], len(timeline)
        )
        if not site.demand_charges:
            return state
        context = self.critic.context(timeline.observation(rows[0]), state, {})
        cheap_kw = np.where(context["price_shares"] < CHEAP_SHARE, context["span_kw"], 0)[:, 0].sum(axis=1)
        peaks_kw = {
            c.name: c.floor_kw + each for c, each in zip(site.demand_charges, cheap_kw.tolist(), strict=True)
        }
        return state.model_copy(update={"grid": state.grid.model_copy(update={"peak_kw": peaks_kw})})

    def _other(self, plan: Plan, context: Context) -> _Left:
        """The best decision once some kinds have made another choice, if one can be made."""
        site, limits = self.timeline.site, plan.problem.limits
        for _ in range(3):
            choices = [
                kind.other_choice(site, limits.by_kind[kind.key], plan.decision, self.rng)
                for kind in limits.kinds
            ]
            if choices := [each for each in choices if each]:
                with suppress(NoSolutionError):
                    bounds = choices[self.rng.integers(len(choices))]
                    return self._left(self.critic.planner.within(plan, bounds, SOLVE_LIMITS), context)
        return self._left(plan, context)

    def _left(self, plan: Plan, context: Context) -> _Left:
        site = self.timeline.site
        outcome = step(site, plan.problem.state, plan.decision)
        controls = np.array(control_vector(site, outcome.after))
        value = plan.objective - outcome.costs.total - self.critic.learned_value(context, controls)
        return _Left(outcome.after, controls, outcome.costs.total, value)
