"""The scenarios' programs joined into one, in which all share the first step.

What cannot matter is left out, as HiGHS's presolve takes longer than the solve: later columns that are
fixed, and later rows that their columns' bounds already keep.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.compiler import CompiledModel, Paths, Program

NO_BOUND = 1e30
ROUNDING = 1e-9
BREACH_FACTOR = 10.0
"""On the highest cost of any column."""
LEAST_FACTOR = 1e-6


@dataclass(frozen=True, slots=True)
class ExtensiveForm:
    program: Program
    column_of: Indices
    """[scenario][column of the model]: its column of the program, or −1 if it was left out."""
    row_of: Indices
    """The same for rows. A row of the first step counts as the first scenario's."""
    fixed: Array
    """[scenario][column of the model]: the values of those that were left out."""

    @classmethod
    def of_one(cls, program: Program) -> "ExtensiveForm":
        """With nothing left out."""
        columns, rows = (np.arange(len(each))[None] for each in (program.cost, program.row_lower))
        return cls(program, columns, rows, np.zeros(columns.shape))

    def values(self, solved: Array) -> Array:
        """[scenario][column of the model]"""
        return np.where(self.column_of < 0, self.fixed, solved[self.column_of])


class Joiner:
    """A variable's last index is its step. Only those of the first step stay integer."""

    def __init__(self, model: CompiledModel) -> None:
        self._model, self._step = model, model.last_index
        self._is_first = self._step == 0
        self._row_of_entry = np.repeat(np.arange(len(model.row_starts) - 1), np.diff(model.row_starts))
        self._row_is_first = ~self._any_in_row(~self._is_first[None, model.row_columns])[0]

    def __call__(self, paths: Paths, chances: Array, dropped: Mask) -> ExtensiveForm:
        """`dropped` is by column of the model. Those are left out, with every row that they are in."""
        columns, first, starts = self._model.row_columns, self._is_first, self._model.row_starts[:-1]
        is_open = ((paths.lower < paths.upper) & ~dropped) | first
        fixed = np.where(is_open | dropped, 0.0, paths.lower)
        factors = paths.coefficients
        ends = [
            factors * each.clip(-NO_BOUND, NO_BOUND).take(columns, axis=1)
            for each in (paths.lower, paths.upper)
        ]
        least, most = (np.add.reduceat(f(*ends), starts, axis=1) for f in (np.minimum, np.maximum))
        is_used = factors != 0
        may_bind = (least < paths.row_lower - ROUNDING) | (most > paths.row_upper + ROUNDING)
        may_bind &= ~self._any_in_row(is_used & dropped[columns])
        may_bind[0] |= self._row_is_first
        may_bind[1:] &= ~self._row_is_first

        kept = is_open.copy()
        kept[1:] &= ~first
        column_of = np.where(kept, kept.cumsum().reshape(kept.shape) - 1, -1)
        column_of[1:, first] = column_of[0, first]
        is_entry = is_used & is_open.take(columns, axis=1) & may_bind.take(self._row_of_entry, axis=1)
        counts = np.add.reduceat(is_entry, starts, axis=1, dtype=np.int32)[may_bind]
        shift = np.add.reduceat(factors * fixed.take(columns, axis=1), starts, axis=1)
        cost = paths.cost * chances[:, None]
        offset = float(chances @ paths.offset + np.vdot(cost, fixed))
        cost[0, first] = cost[:, first].sum(axis=0)
        program = Program(
            offset,
            cost[kept],
            paths.lower[kept],
            paths.upper[kept],
            (paths.row_lower - shift)[may_bind],
            (paths.row_upper - shift)[may_bind],
            factors[is_entry],
            np.concatenate([[0], counts.cumsum()], dtype=np.int32),
            column_of.take(columns, axis=1)[is_entry].astype(np.int32),
            (paths.integer * first)[kept],
            *(None if each is None else (each * first)[kept] for each in (paths.least_on, paths.step)),
        )
        row_of = np.where(may_bind, may_bind.cumsum().reshape(may_bind.shape) - 1, -1)
        return ExtensiveForm(program, column_of, row_of, fixed)

    def elastic(self, form: ExtensiveForm) -> ExtensiveForm:
        """With a dear slack on either side of each later row, in the units of its weakest column."""
        old, rows = form.program, form.row_of[:, ~self._row_is_first]
        rows = np.intersect1d(rows, np.flatnonzero(np.diff(old.row_starts))).repeat(2)
        weakest = np.minimum.reduceat(np.append(np.abs(old.coefficients), np.inf), old.row_starts[:-1])
        factors = weakest[rows].clip(min=LEAST_FACTOR) * np.resize([1, -1], len(rows))
        ends, slacks = old.row_starts[rows + 1], len(old.cost) + np.arange(len(rows))
        added = {"cost": BREACH_FACTOR * np.abs(old.cost).max(), "upper": np.inf}
        by_column: dict[str, Any] = {
            name: np.pad(each, (0, len(rows)), constant_values=added.get(name, 0))
            for name in ("cost", "lower", "upper", "integer", "least_on", "step")
            if (each := getattr(old, name)) is not None
        }
        program = replace(
            old,
            coefficients=np.insert(old.coefficients, ends, factors),
            row_columns=np.insert(old.row_columns, ends, slacks),
            row_starts=(old.row_starts + rows.searchsorted(np.arange(len(old.row_starts)))).astype(np.int32),
            **by_column,
        )
        return replace(form, program=program)

    def _any_in_row(self, by_entry: Mask) -> Mask:
        found: Mask = np.logical_or.reduceat(by_entry, self._model.row_starts[:-1], axis=1)
        return found
