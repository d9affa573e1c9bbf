"""A Pyomo model compiled once, so that a new request costs one sparse product and no Pyomo call."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyomo.core as pyo
from pyomo.core.expr.numeric_expr import NPV_SumExpression, SumExpression
from pyomo.core.expr.visitor import identify_mutable_parameters
from pyomo.repn import generate_standard_repn

from gridhelm.dispatch.arrays import Array, Indices, Inputs

Model: TypeAlias = Any
"""A Pyomo block. Pyomo ships no type information."""
BUILDING = threading.RLock()
"""Pyomo's expression visitors are shared between threads, so models are built and compiled one at a time."""
COLUMN_INPUTS = ("lower", "upper", "integer", "least_on")


@dataclass(slots=True)
class Program:
    """A mixed-integer program to minimise, in numbers. The matrix is stored row by row."""

    offset: float
    cost: Array
    lower: Array
    upper: Array
    row_lower: Array
    row_upper: Array
    coefficients: Array
    row_starts: Indices
    row_columns: Indices
    integer: Indices
    """1 for a binary column, else 0."""
    least_on: Array | None = None
    """Where it is above 0 the column is semi-continuous: 0, or at least this."""


class CompiledModel:
    """Every bound, cost and coefficient must be affine in the model's mutable parameters."""

    def __init__(self, model: Model) -> None:
        with BUILDING:
            self._compile(model)

    def _compile(self, model: Model) -> None:
        variables = list(model.component_data_objects(pyo.Var))
        column_of = {id(variable): column for column, variable in enumerate(variables)}
        self.columns: dict[str, Indices] = {
            family.name: np.array([column_of[id(variable)] for variable in family.values()], np.int32)
            for family in model.component_objects(pyo.Var)
        }
        self._integer = np.array([variable.is_binary() for variable in variables], np.int32)

        row_of = {
            id(row): position for position, row in enumerate(model.component_data_objects(pyo.Constraint))
        }
        self.rows: dict[str, Indices] = {
            family.name: np.array([row_of[id(row)] for row in family.values()], np.int32)
            for family in model.component_objects(pyo.Constraint)
        }
        self._column_inputs = {
            f"{name}.{part}": (part, slice(columns[0], columns[-1] + 1) if len(columns) else slice(0))
            for name, columns in self.columns.items()
            for part in COLUMN_INPUTS
        }
        rows = [row.to_bounded_expression() for row in model.component_data_objects(pyo.Constraint)]
        bodies = [_linear(body) for _, body, _ in rows]
        self._row_starts = np.cumsum([0] + [len(body.linear_vars) for body in bodies], dtype=np.int32)
        self._row_columns = np.array(
            [column_of[id(v)] for body in bodies for v in body.linear_vars], np.int32
        )
        objective = _linear(next(model.component_data_objects(pyo.Objective)).expr)
        cost_of = dict(zip(map(id, objective.linear_vars), objective.linear_coefs, strict=True))
        parts = [
            [objective.constant],
            [cost_of.get(id(variable), 0.0) for variable in variables],
            [_or(variable.lower, -math.inf) for variable in variables],
            [_or(variable.upper, math.inf) for variable in variables],
            [_less(row[0], body.constant, -math.inf) for row, body in zip(rows, bodies, strict=True)],
            [_less(row[2], body.constant, math.inf) for row, body in zip(rows, bodies, strict=True)],
            [coefficient for body in bodies for coefficient in body.linear_coefs],
        ]
        ends = np.cumsum([len(part) for part in parts]).tolist()
        self._parts = [slice(end - len(part), end) for part, end in zip(parts, ends, strict=True)]
        self._numbers = _AffineMap(model, [number for part in parts for number in part])

    def problem(self, inputs: Inputs) -> Program:
        """Every parameter must be given. "NAME.lower", and the like for COLUMN_INPUTS, set a variable."""
        numbers = self._numbers(inputs)
        offset, cost, lower, upper, row_lower, row_upper, coefficients = [numbers[p] for p in self._parts]
        program = Program(
            float(offset[0]), cost, lower, upper, row_lower, row_upper, coefficients,
            self._row_starts, self._row_columns, self._integer.copy(),
        )  # fmt: skip
        for name in inputs.keys() - self._numbers.slices.keys():
            part, columns = self._column_inputs[name]
            if part == "least_on" and program.least_on is None:
                program.least_on = np.zeros(len(cost))
            getattr(program, part)[columns] = inputs[name]
        return program


class _AffineMap:
    """Evaluates many expressions of mutable parameters at once, as base + slopes × parameters."""

    def __init__(self, model: Model, expressions: list[Any]) -> None:
        self.slices: dict[str, slice] = {}
        position_of: dict[int, int] = {}
        for family in model.component_objects(pyo.Param):
            self.slices[family.name] = slice(len(position_of), len(position_of) + len(family))
            for parameter in family.values():
                position_of[id(parameter)] = len(position_of)
        self._needed = [(name, where) for name, where in self.slices.items() if where.stop > where.start]
        self._size = len(position_of)
        self._base = np.array([pyo.value(expression) for expression in expressions], float)
        terms = [
            (entry, position_of[id(parameter)], slope)
            for entry, expression in enumerate(expressions)
            for term in _terms(expression)
            for parameter, slope in _slopes(term)
        ]
        table = np.array(terms, float).reshape(-1, 3)
        self._entries, self._positions = table[:, 0].astype(np.intp), table[:, 1].astype(np.intp)
        self._slopes = table[:, 2].copy()

    def __call__(self, inputs: Inputs) -> Array:
        parameters = np.zeros(self._size)
        for name, where in self._needed:
            if name not in inputs:
                raise ValueError(f"the model's parameter '{name}' is not set")
            parameters[where] = inputs[name]
        changes = self._slopes * parameters[self._positions]
        numbers: Array = self._base + np.bincount(self._entries, changes, len(self._base))
        return numbers


def parameter(*index: Any) -> Any:
    """A number that changes from one solve to the next. Its input is flat, the last index fastest."""
    return pyo.Param(*index, mutable=True, initialize=0.0, within=pyo.Reals)


def _terms(expression: Any) -> Iterator[Any]:
    """Those that are no plain number. Probing a sum whole would take the square of its length."""
    pending = [expression]
    while pending:
        if isinstance(term := pending.pop(), SumExpression | NPV_SumExpression):
            pending += term.args
        elif not isinstance(term, int | float):
            yield term


def _slopes(expression: Any) -> list[tuple[Any, float]]:
    parameters, base = list(identify_mutable_parameters(expression)), float(pyo.value(expression))

    def change(probed: list[Any], probe: float) -> float:
        for each in probed:
            each.value = probe
        value = float(pyo.value(expression))
        for each in probed:
            each.value = 0.0
        return (value - base) / probe

    # A large probe keeps a small slope from drowning in the rounding of the base.
    slopes = [change([each], 2.0**20) for each in parameters]
    if abs(change(parameters, -(2.0**21)) - sum(slopes)) > 1e-9 * (sum(map(abs, slopes)) + abs(base) / 2**20):
        raise ValueError(f"not affine in its parameters: {expression}")
    return list(zip(parameters, slopes, strict=True))


def _linear(expression: Any) -> Any:
    representation = generate_standard_repn(expression, compute_values=False, quadratic=False)
    if not representation.is_linear():
        raise ValueError(f"not linear: {expression}")
    return representation


def _or(bound: Any, unbounded: float) -> Any:
    return unbounded if bound is None else bound


def _less(bound: Any, constant: Any, unbounded: float) -> Any:
    return unbounded if bound is None else bound - constant
