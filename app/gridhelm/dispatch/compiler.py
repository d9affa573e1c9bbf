"""A Pyomo model compiled once, so that a new request costs one sparse product and no Pyomo call."""

import math
import threading
from collections.abc import Iterable, Iterator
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
    step: Array | None = None
    """Where it is above 0, a column that is on is `least_on` plus whole steps, or at its upper bound."""
    start: Any = None
    """A `Solution.basis` to start from."""


@dataclass(slots=True)
class Paths:
    """One program for each scenario, all of one structure. Each array is [scenario][as in a Program]."""

    offset: Array
    cost: Array
    lower: Array
    upper: Array
    row_lower: Array
    row_upper: Array
    coefficients: Array
    integer: Indices
    least_on: Array | None = None
    step: Array | None = None


class CompiledModel:
    """Every bound, cost and coefficient must be affine in the model's mutable parameters."""

    def __init__(self, model: Model) -> None:
        with BUILDING:
            self._compile(model)

    def _compile(self, model: Model) -> None:
        variables = list(model.component_data_objects(pyo.Var))
        column_of = {id(variable): column for column, variable in enumerate(variables)}
        self._families = _families(model.component_objects(pyo.Var))
        self.columns: dict[str, Indices] = {
            name: np.arange(where.start, where.stop, dtype=np.int32).reshape(shape)
            for name, (where, shape) in self._families.items()
        }
        """By variable, in the shape of its indices."""
        self.last_index = np.array([np.ravel(variable.index() or 0)[-1] for variable in variables])
        """By column."""
        self._integer = np.array([variable.is_binary() for variable in variables], np.int32)
        self.rows = {
            name: where for name, (where, _) in _families(model.component_objects(pyo.Constraint)).items()
        }
        rows = [row.to_bounded_expression() for row in model.component_data_objects(pyo.Constraint)]
        bodies = [_linear(body) for _, body, _ in rows]
        self.row_starts = np.cumsum([0] + [len(body.linear_vars) for body in bodies], dtype=np.int32)
        self.row_columns = np.array([column_of[id(v)] for body in bodies for v in body.linear_vars], np.int32)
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

    def paths(self, inputs: Inputs, scenarios: int = 1) -> Paths:
        """Every parameter must be given, in a shape that broadcasts to [scenario][its indices].

        "VARIABLE.lower", ".upper", ".integer", ".least_on" and ".step" set a variable; ".cost" is added.
        "ROW.applies" is flat for each scenario, and lifts the rows of that name for which it is False.
        """
        numbers = self._numbers(inputs, scenarios)
        offset, *arrays = [numbers[:, part] for part in self._parts]
        paths = Paths(offset[:, 0], *arrays, self._integer[None].repeat(scenarios, axis=0))  # type: ignore[call-arg, arg-type]
        for name in inputs.keys() - self._numbers.families.keys():
            family, _, part = name.partition(".")
            if part == "applies":
                if rows := self.rows.get(family):
                    lifted = np.logical_not(inputs[name])
                    np.copyto(paths.row_lower[:, rows], -math.inf, where=lifted)
                    np.copyto(paths.row_upper[:, rows], math.inf, where=lifted)
                continue
            if getattr(paths, part) is None:
                setattr(paths, part, np.zeros(paths.cost.shape))
            columns, shape = self._families[family]
            view = getattr(paths, part)[:, columns].reshape(scenarios, *shape)
            view[...] = view + inputs[name] if part == "cost" else inputs[name]
        return paths

    def problem(self, inputs: Inputs) -> Program:
        return self.only_path(self.paths(inputs))

    def only_path(self, paths: Paths) -> Program:
        return Program(
            float(paths.offset[0]), paths.cost[0], paths.lower[0], paths.upper[0], paths.row_lower[0],
            paths.row_upper[0], paths.coefficients[0], self.row_starts, self.row_columns, paths.integer[0],
            *(None if each is None else each[0] for each in (paths.least_on, paths.step)),
        )  # fmt: skip


class _AffineMap:
    """Evaluates many expressions of mutable parameters at once, as base + slopes × parameters."""

    def __init__(self, model: Model, expressions: list[Any]) -> None:
        self.families = _families(model.component_objects(pyo.Param))
        parameters = [each for family in model.component_objects(pyo.Param) for each in family.values()]
        position_of = {id(each): position for position, each in enumerate(parameters)}
        self._size = len(parameters)
        self._base = np.array([pyo.value(expression) for expression in expressions], float)
        terms = [
            (entry, position_of[id(parameter)], slope)
            for entry, expression in enumerate(expressions)
            for term in _terms(expression)
            for parameter, slope in _slopes(term)
        ]
        entries, positions, self._slopes = np.array(terms, float).reshape(-1, 3).T.copy()
        self._entries, self._positions = entries.astype(np.intp), positions.astype(np.intp)
        used = np.bincount(self._positions, minlength=self._size)
        self._needed = [(name, *each) for name, each in self.families.items() if used[each[0]].any()]

    def __call__(self, inputs: Inputs, scenarios: int) -> Array:
        parameters = np.zeros((scenarios, self._size))
        for name, where, shape in self._needed:
            if name not in inputs:
                raise ValueError(f"the model's parameter '{name}' is not set")
            parameters[:, where].reshape(scenarios, *shape)[...] = inputs[name]
        numbers = np.empty((scenarios, len(self._base)))
        for own, changes in zip(
            numbers, self._slopes * parameters.take(self._positions, axis=1), strict=True
        ):
            np.add(self._base, np.bincount(self._entries, changes, len(own)), out=own)
        return numbers


def _families(components: Iterable[Any]) -> dict[str, tuple[slice, tuple[int, ...]]]:
    """By name: where each lies when all are laid end to end, and the shape of its indices."""
    found, end = {}, 0
    for each in components:
        shape = tuple(map(len, each.index_set().subsets())) if each.is_indexed() else ()
        found[each.name], end = (slice(end, end + len(each)), shape), end + len(each)
    return found


def parameter(*index: Any) -> Any:
    """A number that changes from one solve to the next."""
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
