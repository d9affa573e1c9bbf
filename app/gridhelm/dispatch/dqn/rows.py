"""The critic as rows of a MIP (Fischetti and Jo, 2018), and the rows that tie its action to the plant."""

from typing import Any

import numpy as np
import pyomo.core as pyo

from gridhelm.dispatch.arrays import Array, Inputs
from gridhelm.dispatch.compiler import Model, Program, parameter
from gridhelm.dispatch.dqn.action_set import ActionSet
from gridhelm.dispatch.dqn.encoding import Encoding
from gridhelm.dispatch.network import Layer

OBJECTIVE_PER_Q = 1000.0
"""Puts the differences in Q that matter well above the solver's tolerances."""


def add_action(encoding: Encoding, m: Model) -> float:
    """The formulation's first step as `Encoding.action` has it. The step's cost stays the objective."""
    powers_kw = [m.power_kw[g, 0] for g in m.generators]
    powers_kw += [m.discharge_kw[b, 0] - m.charge_kw[b, 0] for b in m.batteries]
    entries = range(encoding.action_size)
    m.rest_kw = parameter(range(len(powers_kw)))
    m.action_low, m.action_high = parameter(entries), parameter(entries)
    m.action = pyo.Var(entries, bounds=lambda m, i: (m.action_low[i], m.action_high[i]))
    m.q = pyo.Var(bounds=(0, 0))
    for i, unit_kw in enumerate(encoding.unit_kw.tolist()):
        m.rows.add(powers_kw[i] == m.rest_kw[i] + unit_kw * m.action[i])
    for i, g in enumerate(encoding.switched.tolist(), start=len(powers_kw)):
        m.rows.add(m.action[i] == 2 * m.on[g, 0] - 1)
    return 0.0


def action_inputs(rest_kw: Array, actions: ActionSet) -> Inputs:
    """For the parameters that `add_action` declares."""
    return {"rest_kw": rest_kw, "action_low": actions.whole.low[0], "action_high": actions.whole.high[0]}


def network_model(layers: list[Layer]) -> Model:
    """Maximises an `Objective`. For each neuron, w·x + b = out − slack, and a binary zeroes one of the two.

    The first bias holds the state, so it is a parameter. So are all bounds, which serve as big-Ms.
    """
    m = pyo.ConcreteModel()
    entries, neurons = range(layers[0].weight.shape[1]), range(sum(len(bias) for _, bias in layers[:-1]))
    m.first_bias = parameter(range(len(layers[0].bias)))
    m.action_low, m.action_high = parameter(entries), parameter(entries)
    m.most_out, m.most_slack = parameter(neurons), parameter(neurons)
    m.least_q, m.most_q, m.action_slopes = parameter(), parameter(), parameter(entries)
    m.action = pyo.Var(entries, bounds=lambda m, i: (m.action_low[i], m.action_high[i]))
    m.q = pyo.Var(bounds=(m.least_q, m.most_q))
    m.out = pyo.Var(neurons, bounds=lambda m, n: (0, m.most_out[n]))
    m.slack = pyo.Var(neurons, bounds=lambda m, n: (0, m.most_slack[n]))
    m.fires = pyo.Var(neurons, within=pyo.Binary)
    m.rows = pyo.ConstraintList()
    inputs, first = list(m.action.values()), 0
    for weight, bias in layers[:-1]:
        own = range(first, first + len(bias))
        for n, row, constant in zip(own, weight, bias.tolist(), strict=True):
            m.rows.add(_dot(row, inputs) + (constant if first else m.first_bias[n]) == m.out[n] - m.slack[n])
            m.rows.add(m.out[n] <= m.most_out[n] * m.fires[n])
            m.rows.add(m.slack[n] <= m.most_slack[n] * (1 - m.fires[n]))
        inputs, first = [m.out[n] for n in own], own.stop
    linear = pyo.quicksum(m.action_slopes[i] * m.action[i] for i in entries)
    m.rows.add(_dot(layers[-1].weight[0], inputs) + float(layers[-1].bias[0]) + linear == m.q)
    m.objective = pyo.Objective(expr=-OBJECTIVE_PER_Q * m.q)
    return m


def joined(plant: Program, network: Program, shared: int) -> Program:
    """The rows of both under the network's objective. Its first `shared` columns are the plant's last."""
    own = len(plant.cost) - shared
    return Program(
        offset=network.offset,
        cost=np.concatenate([np.zeros(own), network.cost]),
        lower=np.concatenate([plant.lower[:own], network.lower]),
        upper=np.concatenate([plant.upper[:own], network.upper]),
        row_lower=np.concatenate([plant.row_lower, network.row_lower]),
        row_upper=np.concatenate([plant.row_upper, network.row_upper]),
        coefficients=np.concatenate([plant.coefficients, network.coefficients]),
        row_starts=np.concatenate([plant.row_starts[:-1], network.row_starts + plant.row_starts[-1]]),
        row_columns=np.concatenate([plant.row_columns, network.row_columns + own]),
        integer=np.concatenate([plant.integer[:own], network.integer]),
    )


def _dot(weights: Array, variables: list[Any]) -> Any:
    return pyo.quicksum(
        weight * variable for weight, variable in zip(weights.tolist(), variables, strict=True)
    )
