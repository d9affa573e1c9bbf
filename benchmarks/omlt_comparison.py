"""Time gridhelm's MIP against OMLT's big-M, on HiGHS, for the same critic, plant rows and states.

    python -m benchmarks.omlt_comparison SITE_FOLDER [--work FOLDER] [--states N] [--cap SECONDS]

The critic has the authors' settings: three layers of 64. It needs `pip install ".[benchmark]"`.
Times are CPU time: gridhelm's for the whole decision, OMLT's for the solve alone. The cap is on the wall
clock, so use a quiet core. It exits with 1 if OMLT finds a higher Q.
"""

import argparse
import logging
import math
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyomo.environ as pyo
from omlt import OmltBlock
from omlt.neuralnet import NetworkDefinition, ReluBigMFormulation
from omlt.neuralnet.layer import DenseLayer, InputLayer
from pyomo.contrib.appsi.solvers import Highs

from benchmarks.case import LAST_TRAINING_DAY, Case
from benchmarks.thesis_runs import SEEDS, dqn_weights
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.compiler import Model, Program
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.dqn.action_set import ActionSet
from gridhelm.dispatch.dqn.critic import VECTOR, DqnCritic
from gridhelm.dispatch.dqn.encoding import Encoding
from gridhelm.dispatch.dqn.networks import read_network
from gridhelm.dispatch.dqn.rows import action_inputs, add_action
from gridhelm.dispatch.network import Layer
from gridhelm.dispatch.planner import Planner
from gridhelm.dispatch.solver import UNTIL_PROVED
from gridhelm.errors import InputError
from gridhelm.plant.state import State
from gridhelm_training.backtest.period import select_stretches
from gridhelm_training.closed_loop import drive, model_policy
from gridhelm_training.dqn.settings import PRESETS

WAYS = ("gridhelm", "OMLT", "OMLT, rebuilt for the state")
Q_TOLERANCE = 1e-4
NEARLY = 0.95


def plant_problem(encoding: Encoding, state: State) -> Program:
    """The formulation's rows for that state. Its last columns are the action, and one for Q."""
    inputs = action_inputs(encoding.rest_kw(state), ActionSet(encoding, state))
    planner = Planner(encoding.site, 1, partial(add_action, encoding))
    return planner.problem(state, critic_inputs=inputs).form.program


def omlt_model(layers: list[Layer], observation: Array, plant: Program, *, rebuilt: bool) -> Model:
    """OMLT takes its big-Ms from the inputs' ranges: all of them, as the authors do, or this state's."""
    m = _as_pyomo(plant)
    action_size, q_column = layers[0].weight.shape[1] - len(observation), len(m.x) - 1
    actions = [m.x[column] for column in range(q_column - action_size, q_column)]
    ranges = [(value, value) for value in observation.tolist()] + [action.bounds for action in actions]
    ranges = ranges if rebuilt else [(min(low, -1.0), max(high, 1.0)) for low, high in ranges]
    m.critic = OmltBlock()
    m.critic.build_formulation(ReluBigMFormulation(_definition(layers, ranges)))
    for position, value in enumerate([*observation.tolist(), *actions]):
        m.rows.add(m.critic.inputs[position] == value)
    m.objective = pyo.Objective(expr=m.critic.outputs[0], sense=pyo.maximize)
    return m


def _as_pyomo(plant: Program) -> Model:
    m = pyo.ConcreteModel()
    m.x = pyo.Var(
        range(len(plant.cost)),
        within=lambda _, column: pyo.Binary if plant.integer[column] else pyo.Reals,
        bounds=lambda _, column: (float(plant.lower[column]), float(plant.upper[column])),
    )
    m.rows = pyo.ConstraintList()
    for row, (low, high) in enumerate(zip(plant.row_lower.tolist(), plant.row_upper.tolist(), strict=True)):
        entries = range(plant.row_starts[row], plant.row_starts[row + 1])
        m.rows.add(
            (low, sum(float(plant.coefficients[e]) * m.x[plant.row_columns[e]] for e in entries), high)
        )
    return m


def _definition(layers: list[Layer], ranges: list[tuple[float, float]]) -> Model:
    network = NetworkDefinition(scaled_input_bounds=dict(enumerate(ranges)))
    before = InputLayer([len(ranges)])
    network.add_layer(before)
    for n, (weight, bias) in enumerate(layers, start=1):
        layer = DenseLayer(
            [weight.shape[1]], [len(bias)], weight.T, bias, activation="relu" if n < len(layers) else "linear"
        )
        network.add_layer(layer)
        network.add_edge(before, layer)
        before = layer
    return network


def solve_with_omlt(m: Model, cap_s: float) -> tuple[float, float]:
    """Seconds, and the best Q found."""
    solver = Highs()
    solver.config.time_limit, solver.config.load_solution, solver.highs_options = cap_s, False, {"threads": 1}
    solver.set_instance(m)
    started = time.process_time()
    found = solver.solve(m).best_feasible_objective
    return time.process_time() - started, -math.inf if found is None else found


def measure(case: Case, count: int, cap_s: float) -> Array:
    """By state and way: seconds and Q. The states are spread over a test day that MIP-DQN drives."""
    weights = dqn_weights(case, PRESETS["authors"], SEEDS[0])
    critic, layers = DqnCritic(case.site, weights), read_network(weights, "critic").layers
    timeline = case.timeline
    day = select_stretches(timeline, days=str(LAST_TRAINING_DAY + 1))[0]
    steps = list(drive(model_policy(Dispatcher(case.site, critic)), timeline, day))
    results = []
    for position in np.linspace(0, len(steps) - 1, count + 2, dtype=int)[1:-1]:
        state = steps[position].state
        context = critic.context(timeline.observation(steps[position].row), state, {})
        started = time.process_time()
        plan = critic.plan(state, context, UNTIL_PROVED)
        ways = [(time.process_time() - started, -plan.objective / critic.money_per_q)]
        observation = critic.encoding.observe(state, context[VECTOR])
        plant = plant_problem(critic.encoding, state)
        ways += [
            solve_with_omlt(omlt_model(layers, observation, plant, rebuilt=each), cap_s)
            for each in (False, True)
        ]
        print(
            *(f"{name}: {s:.3f} s, Q {q:.5f}" for name, (s, q) in zip(WAYS, ways, strict=True)),
            sep="; ",
            flush=True,
        )
        results.append(ways)
    return np.array(results)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=Path("thesis-work"), help="keeps the trained critic")
    parser.add_argument("--states", type=int, default=5)
    parser.add_argument("--cap", type=float, default=10.0, help="seconds for each of OMLT's solves")
    args = parser.parse_args()
    # OMLT starts each input at 0, and Pyomo warns wherever that is out of its range.
    logging.getLogger("pyomo.core").setLevel(logging.ERROR)
    seconds, values = measure(Case(args.folder, args.work), args.states, args.cap).T
    for name, times_s in zip(WAYS, seconds, strict=True):
        median_s = statistics.median(times_s)
        ratio, capped = median_s / statistics.median(seconds[0]), (times_s >= NEARLY * args.cap).sum()
        print(f"{name}: median {median_s:.3f} s, {ratio:.0f} times gridhelm's; {capped} stopped at the cap")
    higher, lower = (values > values[0] + Q_TOLERANCE).sum(), (values < values[0] - Q_TOLERANCE).sum()
    print(
        f"Of OMLT's {values[1:].size} solves, {higher} found a higher Q than gridhelm and {lower} a lower one"
    )
    return int(higher > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        sys.exit(str(error))
