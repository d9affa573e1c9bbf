"""Maximising Q over the plant's problem for one state."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import highspy
import numpy as np

from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.dispatch.compiler import CompiledModel, Program
from gridhelm.dispatch.dqn.action_set import ActionSet
from gridhelm.dispatch.dqn.networks import Objective
from gridhelm.dispatch.dqn.rows import OBJECTIVE_PER_Q, joined
from gridhelm.dispatch.dqn.search import Region, narrow_down
from gridhelm.dispatch.solver import (
    MOST_BINARIES_TO_BRANCH,
    NoSolutionError,
    Solution,
    SolveLimits,
    relaxation,
    solve,
    solve_by_branch_and_cut,
)

MARGIN = 1e-5
"""Keeps rounding, and an LP's tolerance, from cutting off a feasible point."""


@dataclass(frozen=True)
class Maximiser:
    """The plant's problem ends with the columns of the action and of Q, where the network's begins."""

    network_rows: CompiledModel
    objective: Objective
    actions: ActionSet
    suggested: Array
    plant: Program
    solve_limits: SolveLimits

    def solution(self) -> Solution:
        """The plant's values at the best action. Out of time, at the best one seen, and not proved."""
        start = self._settled(self.suggested) or solve(self.plant, self.solve_limits)
        start_action = start.values[self._action]
        region = narrow_down(self.objective, self.actions, start_action, self._is_feasible, self.solve_limits)
        known = self._settled(region.known_action) or start
        known.values[self._q] = self.objective(known.values[self._action])
        best = Solution(known.values, -OBJECTIVE_PER_Q * known.values[self._q], -math.inf, proved=False)
        with suppress(NoSolutionError):
            best = self._solve_mip(region, known.values) if self.solve_limits.seconds_left else best
        settled = self._settled(best.values[self._action])
        values = settled.values if settled else best.values[: len(self.plant.cost)]
        values[self._q] = best.values[self._q]
        return replace(best, values=values)

    @property
    def _q(self) -> int:
        return len(self.plant.cost) - 1

    @property
    def _action(self) -> slice:
        return slice(self._q - len(self.suggested), self._q)

    def _columns(self, name: str) -> Indices:
        columns: Indices = self.network_rows.columns[name] + self._action.start
        return columns

    def _is_feasible(self, action: Array) -> bool:
        return self._settled(action) is not None

    def _settled(self, action: Array) -> Solution | None:
        """If the action is feasible: with the grid and curtailment that follow from it at least cost."""
        lower, upper = self.plant.lower.copy(), self.plant.upper.copy()
        lower[self._action] = upper[self._action] = action
        with suppress(NoSolutionError):
            return solve(replace(self.plant, lower=lower, upper=upper))
        return None

    def _solve_mip(self, region: Region, known: Array) -> Solution:
        if region.open_neurons.sum() > MOST_BINARIES_TO_BRANCH:
            self._tighten(region)
        problem = self._problem(region)
        if region.open_neurons.sum() <= MOST_BINARIES_TO_BRANCH:
            return solve(problem, self.solve_limits)
        before_relu = np.concatenate(self.objective.q.sums(known[self._action])[:-1])
        binaries = self._columns("fires")
        fires = np.clip(np.where(before_relu > 0, 1.0, 0.0), problem.lower[binaries], problem.upper[binaries])
        start = np.concatenate([known, np.maximum(before_relu, 0), np.maximum(-before_relu, 0), fires])
        return solve_by_branch_and_cut(problem, self.solve_limits, start)

    def _problem(self, region: Region) -> Program:
        """A neuron whose sign is fixed gets no binary, and no action may be worse than the known one."""
        most_out = np.maximum(region.neuron_high, 0) + MARGIN
        weight, bias = self.objective.q.layers[-1]
        slopes = self.objective.slopes
        most_linear = np.maximum(slopes * region.action_low, slopes * region.action_high).sum()
        inputs = {
            "first_bias": self.objective.q.layers[0].bias,
            "action_low": np.maximum(region.action_low - MARGIN, self.plant.lower[self._action]),
            "action_high": np.minimum(region.action_high + MARGIN, self.plant.upper[self._action]),
            "most_out": most_out,
            "most_slack": np.maximum(-region.neuron_low, 0) + MARGIN,
            "least_q": self.objective(region.known_action) - MARGIN,
            "most_q": np.maximum(weight, 0) @ most_out[-weight.shape[1] :] + bias + most_linear + MARGIN,
            "action_slopes": slopes,
        }
        problem = joined(self.plant, self.network_rows.problem(inputs), len(self.suggested) + 1)
        fires, may_fire = self._columns("fires"), region.neuron_high > 0
        problem.lower[fires], problem.upper[fires] = may_fire & ~region.open_neurons, may_fire
        problem.integer[fires] = region.open_neurons
        return problem

    def _tighten(self, region: Region) -> None:
        """Bound each open neuron by two LPs over all rows. A layer gains from the layers before it."""
        layer_of = np.repeat(
            range(len(self.objective.q.layers) - 1), [len(bias) for _, bias in self.objective.q.layers[:-1]]
        )
        pairs = np.column_stack([self._columns("out"), self._columns("slack")]).astype(np.int32)
        for layer in range(len(self.objective.q.layers) - 1):
            problem = self._problem(region)
            highs = relaxation(replace(problem, cost=np.zeros_like(problem.cost)), self.solve_limits)
            for n in np.flatnonzero(region.open_neurons & (layer_of == layer)):
                region.neuron_low[n] = max(region.neuron_low[n], _least(highs, pairs[n], 1.0))
                if region.neuron_low[n] < 0:
                    region.neuron_high[n] = min(region.neuron_high[n], -_least(highs, pairs[n], -1.0))


def _least(highs: highspy.Highs, out_and_slack: Indices, sign: float) -> float:
    """Of sign × (out − slack); no bound at all if the LP did not finish."""
    highs.changeColsCost(2, out_and_slack, np.array([sign, -sign]))  # type: ignore[arg-type]
    highs.run()
    solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    least = highs.getObjectiveValue() - MARGIN if solved else -math.inf
    highs.changeColsCost(2, out_and_slack, np.zeros(2))  # type: ignore[arg-type]
    return least
