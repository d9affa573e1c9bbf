"""Driving the plant through rows of a history, one call at a time."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from pydantic import Field

from gridhelm.assets.heat.store import HeatSetPoint
from gridhelm.assets.heat.thermostat import set_points, thermostat_kw
from gridhelm.assets.records import HOUR
from gridhelm.dispatch.algorithms import CRITICS
from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.local_control import follow
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import GridBand, Order
from gridhelm.dispatch.standing import Standing
from gridhelm.plant.decision import Decision, Outcome
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import step
from gridhelm.plant.site import Site
from gridhelm.plant.state import State, cold_state
from gridhelm.registry.loading import day_one_dispatcher
from gridhelm.registry.manifest import Score
from gridhelm_training.ems import EXACT, Ems, Meters
from gridhelm_training.timeline import Timeline

Policy = Callable[[State, Observation], Decision]
"""It is given nothing of the future but what `Observation.ahead` and the state's windows and jobs hold."""


class OrderedDecision(Decision):
    """What a policy returns if it also tells local control what to do when load and PV move."""

    order: Order
    heat_orders: dict[str, HeatSetPoint] = Field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Step:
    """From one call to the next. All of it is what truly happened, whatever the policy was told."""

    row: int
    state: State
    decision: Decision
    outcome: Outcome
    """Its faults are those of the policy's decision, on the readings that the policy had."""
    seconds: float
    order: Order | None = None
    taken_over: bool = False
    """The order could not keep the balance or a deadline, so the merit-order rule stepped in."""

    @property
    def hours(self) -> float:
        return (self.outcome.after.time - self.state.time) / HOUR

    @property
    def unbalance_kwh(self) -> float:
        return abs(self.outcome.unbalance_kw) * self.hours

    @property
    def starts(self) -> int:
        points = self.decision.generators.items()
        return sum(point.on and not self.state.generators[name].on for name, point in points)

    @property
    def missed_kwh(self) -> float:
        """What jobs were still owed at their deadlines."""
        return sum(
            max(0.0, job.energy_kwh - self.decision.flexible_kw.get(name, 0.0) * self.hours)
            for name, job in self.state.flexible_loads.items()
            if job.deadline and job.has_ended(self.outcome.after.time)
        )


def drive(
    policy: Policy, timeline: Timeline, rows: range, ems: Ems = EXACT, start: State | None = None
) -> Iterator[Step]:
    """Through rows without a gap, by default from a cold plant. Load and PV are steady within a step."""
    site, meters = timeline.site, Meters(ems, timeline, rows)
    state = start or cold_state(site, timeline.time(rows.start))
    length, calls = site.step_length, ems.calls_per_step
    for row in rows:
        state, observation = timeline.enter(state, row, rows.stop), timeline.observation(row)
        for call in range(calls):
            sent, seen = meters.read(state, observation, row, call)
            started = time.perf_counter()
            decision = policy(sent, seen)
            seconds = time.perf_counter() - started
            order = decision.order if isinstance(decision, OrderedDecision) else None
            taken = Step(row, state, decision, step(site, sent, decision), seconds, order)
            if calls > 1 or not ems.is_exact or ems.thermostats:
                truth = state.covering(state.time, observation.timestamp + length * (call + 1) / calls)
                taken = (_by_thermostats if ems.thermostats else _as_followed)(site, taken, truth)
            yield taken
            state = taken.outcome.after


def play(policy: Policy, timeline: Timeline, stretches: Iterable[range], ems: Ems = EXACT) -> Iterator[Step]:
    """Each stretch starts cold, unless it shares a billing period with the one before."""
    for run in timeline.runs(stretches):
        state = None
        for rows in run:
            for taken in drive(policy, timeline, rows, ems, state):
                yield taken
                state = taken.outcome.after


def score(policy: Policy, timeline: Timeline, stretches: Iterable[range], ems: Ems = EXACT) -> Score:
    cost = unbalance_kwh = 0.0
    for taken in play(policy, timeline, stretches, ems):
        cost += taken.outcome.costs.total
        unbalance_kwh += taken.unbalance_kwh
    return Score(cost=cost, unbalance_kwh=unbalance_kwh)


def model_policy(dispatcher: Dispatcher) -> Policy:
    """A model as the service runs it: it knows the order that its last call left standing."""
    standing: Standing | None = None

    def decide(state: State, observation: Observation) -> Decision:
        nonlocal standing
        dispatch = dispatcher.decide(state, dispatcher.grounds(observation, state, standing))
        standing = dispatch.standing
        heat_orders = set_points(dispatcher.site, state, dispatch.decision.heat_kw, standing.notes)
        return OrderedDecision(**dict(dispatch.decision), order=dispatch.order, heat_orders=heat_orders)

    return decide


def weights_policy(site: Site, algorithm: str, weights: Weights) -> Policy:
    """The same, for weights that were just learned for this site and are in no registry."""
    return model_policy(Dispatcher(site, CRITICS[algorithm](site, weights)))


def day_one_policy(site: Site) -> Policy:
    """The same, for a site with no model."""
    return model_policy(day_one_dispatcher(site))


def _as_followed(site: Site, ordered: Step, truth: State) -> Step:
    """What local control makes of a call's decision until `truth.until`."""
    decision = follow(site, truth, ordered.decision, ordered.order or _set_points(site, ordered))
    outcome = step(site, truth, decision)
    if taken_over := bool(outcome.faults):
        decision = merit_order_decision(site, truth)
        outcome = step(site, truth, decision)
    outcome = replace(outcome, faults=ordered.outcome.faults)
    return replace(ordered, decision=decision, outcome=outcome, taken_over=taken_over)


def _by_thermostats(site: Site, ordered: Step, truth: State) -> Step:
    """The same, where each store's unit follows its target. It cycles, so it can have any mean power."""
    orders = ordered.decision.heat_orders if isinstance(ordered.decision, OrderedDecision) else {}
    stores, hours = [store for store in site.heat_stores if store.name in orders], truth.hours_left(site)
    heat_kw = ordered.decision.heat_kw | {
        s.name: thermostat_kw(s, truth, orders[s.name], hours) for s in stores
    }
    cycling = {"min_kw": 0.0, "min_up_minutes": 0.0, "min_down_minutes": 0.0}
    site = site.model_copy(
        update={"heat_stores": [store.model_copy(update=cycling) for store in site.heat_stores]}
    )
    return _as_followed(
        site, replace(ordered, decision=ordered.decision.model_copy(update={"heat_kw": heat_kw})), truth
    )


def _set_points(site: Site, ordered: Step) -> Order:
    """With no order, each unit holds its power and the grid takes up the rest."""
    decision, link = ordered.decision, step_limits(site, ordered.state).grid
    floor_kw = decision.grid_kw if ordered.outcome.curtailed_kw else link.low_kw
    band = GridBand(low_kw=link.low_kw, high_kw=link.high_kw, curtail_below_kw=floor_kw)
    return Order(battery_kw=decision.battery_kw, modes={}, grid_band=band, follower=None)
