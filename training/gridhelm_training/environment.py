"""The plant as a Gymnasium environment. Importing this module registers it. See docs/gymnasium.md."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.dispatch.dqn.actions import decision_for
from gridhelm.dispatch.dqn.encoding import MOST_SCALED, context_of
from gridhelm.errors import InputError
from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.decision import Decision, Outcome
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import step
from gridhelm.plant.site import Generator
from gridhelm.plant.site_file import read_site
from gridhelm.plant.state import BatteryState, GeneratorState, State, cold_state
from gridhelm_training.closed_loop import Policy, Step
from gridhelm_training.dqn.policies import agent_policy
from gridhelm_training.dqn.rewards import (
    baseline_costs,
    operating_cost,
    reward,
    unbalance_cost,
    usual_hourly_cost,
)
from gridhelm_training.dqn.scaling import fit_encoding, highest_import_kw
from gridhelm_training.dqn.settings import PRESETS, DqnSettings
from gridhelm_training.history import read_history
from gridhelm_training.jobs import read_jobs
from gridhelm_training.timeline import Timeline

ENVIRONMENT_ID = "gridhelm/Microgrid-v0"


class MicrogridEnv(gymnasium.Env[Array, Array]):
    """An episode is a day of the given stretches, or what is left of it before a gap."""

    def __init__(
        self,
        timeline: Timeline,
        stretches: list[range] | None = None,
        settings: DqnSettings = PRESETS["default"],
    ) -> None:
        if timeline.site.heat_stores:
            raise InputError("the Gymnasium environment has no actions for heat stores")
        self.site, self.settings = timeline.site, settings
        self.discount: float = settings.discount**self.site.step_hours
        stretches = timeline.stretches() if stretches is None else stretches
        rows = np.array([row for stretch in stretches for row in stretch], int)
        lengths = [len(stretch) for stretch in stretches]
        self._last_of_stretch = np.repeat(np.cumsum(lengths, dtype=int) - 1, lengths)
        self._starts = self._possible_starts(timeline, rows)
        self._timeline, self._rows = timeline, rows.tolist()
        readings, on_grid = timeline.values[rows], timeline.grid_available[rows]
        self._has_outages, self._highest_import_kw = not on_grid.all(), highest_import_kw(readings)
        self._contexts = np.array([context_of(self.site, timeline.observation(row)) for row in rows])
        baselines = baseline_costs(self.site, readings, on_grid)
        self.reward_scale = settings.reward_scale or usual_hourly_cost(self.site, baselines)
        self._baselines = baselines * settings.shape_reward / self.reward_scale
        self.encoding = fit_encoding(
            self.site, settings, readings, self._contexts, has_outages=self._has_outages
        )
        self.observation_space = gymnasium.spaces.Box(-MOST_SCALED, MOST_SCALED, self.encoding.observed.shape)
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (self.encoding.action_size,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._at = int(self._starts[self.np_random.integers(len(self._starts))])
        self._end = min(self._at + self.site.steps_per_day, int(self._last_of_stretch[self._at]))
        # A job must be due while its cost still counts: in the episode, or in what is valued after it.
        last = self._end if self.settings.whole_days else self._last_of_stretch[self._at]
        self._jobs_due_by = self._rows[last]
        return self._arrive(self._random_plant()), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._at == self._end:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset()")
        settings, hours, asked = self.settings, self.site.step_hours, np.asarray(action, float)
        decision = decision_for(self.encoding, self.state, asked, repair=settings.repair)
        outcome, done = step(self.site, self.state, decision), self.encoding.action(self.state, decision)
        earned = reward(self.site, outcome, settings.unbalance_penalty, self.reward_scale)
        shaped = earned + float(self._baselines[self._at]) + self._forced_loss
        before, self._at = self.state, self._at + 1
        observation, over = self._arrive(outcome.after), self._at == self._end
        ended = over and settings.whole_days
        shaped -= 0.0 if ended else self.discount * self._forced_loss
        info = {
            "cost": operating_cost(outcome),
            "unbalance_kwh": abs(outcome.unbalance_kw) * hours,
            "plain_reward": earned,
            "executed_action": done,
            **self._events(before, decision, outcome),
        }
        return observation, shaped, ended, over and not ended, info

    def policy(self, agent: Callable[[Array], Array]) -> Policy:
        """An agent of this environment, which maps an observation to an action, as a policy to backtest."""
        return agent_policy(self.encoding, agent, repair=self.settings.repair)

    def _events(self, before: State, decision: Decision, outcome: Outcome) -> dict[str, Any]:
        """What `info` adds for a site with jobs, demand charges or outages."""
        site, found = self.site, dict[str, Any]()
        if site.flexible_loads:
            found["missed_kwh"] = Step(self._at, before, decision, outcome, 0.0).missed_kwh
        if site.demand_charges:
            found |= {"demand_cost": outcome.costs.demand, "peak_kw": dict(outcome.after.grid.peak_kw)}
        if self._has_outages:
            found["grid_available"] = before.grid.available
        return found

    def _possible_starts(self, timeline: Timeline, rows: Indices) -> Indices:
        """A step needs the row after it, which is its next observation."""
        possible = np.arange(len(rows)) < self._last_of_stretch
        if self.settings.whole_days:
            day = timeline.times()[rows].tz_convert(self.site.zone).day.to_numpy()
            possible &= np.diff(day, prepend=0) != 0
        if not possible.any():
            raise InputError("the history has no two steps in a row to learn from")
        return np.flatnonzero(possible)

    def _arrive(self, plant: State) -> Array:
        self.state = self._timeline.enter(plant, self._rows[self._at], self._jobs_due_by)
        self._forced_loss = self._loss_to_forced_unbalance() if self.settings.shape_reward else 0.0
        return self.encoding.observe(self.state, self._contexts[self._at]).astype(np.float32)

    def _loss_to_forced_unbalance(self) -> float:
        """Charged to the step that led here. As a potential it keeps the optimum, and spares Q a cliff."""
        forced_kw = least_unbalance_kw(step_limits(self.site, self.state), self.state.load_kw)
        return unbalance_cost(self.site, forced_kw, self.settings.unbalance_penalty) / self.reward_scale

    def _random_plant(self) -> State:
        batteries = {
            battery.name: BatteryState(soc=self.np_random.uniform(battery.soc_min, battery.soc_max))
            for battery in self.site.batteries
        }
        cold = cold_state(self.site, self._timeline.time(self._rows[self._at]))
        generators = cold.generators
        if not self.settings.whole_days:
            generators = {unit.name: self._random_generator(unit) for unit in self.site.generators}
        # A period outlasts an episode, so its peak so far is drawn too.
        peak_kw = {name: self.np_random.uniform(0, self._highest_import_kw) for name in cold.grid.peak_kw}
        grid = cold.grid.model_copy(update={"peak_kw": peak_kw})
        return cold.model_copy(update={"batteries": batteries, "generators": generators, "grid": grid})

    def _random_generator(self, generator: Generator) -> GeneratorState:
        on = generator.must_run or bool(self.np_random.integers(2))
        return GeneratorState(on=on, power_kw=on * self.np_random.uniform(generator.min_kw, generator.max_kw))


def from_files(
    site: str | Path,
    history: str | Path,
    settings: DqnSettings = PRESETS["default"],
    jobs: str | Path | None = None,
) -> MicrogridEnv:
    plant = read_site(Path(site))
    past_jobs = None if jobs is None else read_jobs(plant, Path(jobs))
    timeline = Timeline.from_history(plant, read_history(Path(history), plant), past_jobs)
    return MicrogridEnv(timeline, settings=settings)


gymnasium.register(ENVIRONMENT_ID, f"{__name__}:{from_files.__name__}")
