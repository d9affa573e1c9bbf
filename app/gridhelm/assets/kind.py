"""What the rest of gridhelm asks of a kind of asset."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridhelm.assets.offer import Offer, Point, Span
from gridhelm.assets.past import Past
from gridhelm.assets.records import Notice
from gridhelm.assets.words import Words

if TYPE_CHECKING:
    from gridhelm.assets.views import Decision, DispatchRequest, Limits, Site, State

Array: TypeAlias = NDArray[np.floating[Any]]
Fields: TypeAlias = dict[str, Any]
"""A kind's part of a State, a Decision, an answer or the model's inputs, by name."""
Model: TypeAlias = Any
"""A `gridhelm.dispatch.formulation.SiteModel`. Pyomo ships no type information."""
FirstStep: TypeAlias = Callable[[str], list[float]]
"""From a variable's name to its solved value for each unit in the first step."""
Solved: TypeAlias = Callable[[str], Array]
"""From a variable's name to its values: [scenario][its indices]. They are 0 after the last stage."""
Notes: TypeAlias = Mapping[str, list[float]]
Ratings: TypeAlias = Mapping[str, NDArray[np.float64]]
"""What `Kind.ratings` gives, by name, as [unit][time]."""
PATH = -1
"""In place of a step: the last index of a variable that belongs to a whole scenario."""


class Series(NamedTuple):
    """What the site does not control, each with a value a step."""

    load_kw: Array
    pv_kw: Array
    import_price: Array
    export_price: Array


@dataclass(frozen=True, slots=True)
class Horizon:
    """The stages of one solve. The first is what is left of this step, and each later one is whole steps."""

    steps: int
    step_hours: float
    most_hours: float
    """For which the model was built."""
    hours: Array
    edges_hours: Array
    """From now to the start of each stage, and to the end of the last."""
    series: Series
    """[scenario][stage]"""
    on_grid: NDArray[np.bool_]
    """[scenario][stage]"""
    ratings: Ratings
    """Empty for one step, whose offers say all."""
    expected: Mapping[str, Array]
    """What only hindsight or a forecast knows of a kind, by names of its choice."""
    steers: bool
    """False for a lower bound, whose objective must hold true costs alone."""
    forcing_cost: Array
    """[scenario]: per kWh, for what ranks above every peak, such as a deadline."""
    looks_ahead: bool
    """Whether the later stages are relaxed, and have the kinds' cuts."""
    dearest_price: float
    """Of a kWh, from the grid or from any unit."""
    kept: Ratings
    """`ratings` as they are while no window gives way."""

    def first_only(self, values: ArrayLike) -> Array:
        """[unit][stage]: a value for each unit in the first stage, and 0 in the later ones."""
        return np.outer(np.asarray(values), self.edges_hours[:-1] == 0).astype(float)

    def on_step(self, hours: Array) -> Array:
        """The first start of a step that is at least so many hours from now."""
        later_steps = np.ceil((hours - self.hours[0]) / self.step_hours - 1e-9).clip(min=0)
        return np.where(hours > 0, self.hours[0] + later_steps * self.step_hours, 0.0)

    def share_before(self, hours: Array) -> Array:
        """[any axes of `hours`][stage]: how much of each stage lies before so many hours from now."""
        shares: Array = ((hours[..., None] - self.edges_hours[:-1]) / self.hours).round(9).clip(0, 1)
        return shares


@dataclass(frozen=True, slots=True)
class Rows:
    """The rows of a plan. Each lies within one stage of a solved look-ahead."""

    horizon: Horizon
    solved: Solved
    chances: Array
    """[scenario]"""
    stage: NDArray[np.integer[Any]]
    edges_s: Array
    """Unix times."""
    import_price: Array
    export_price: Array

    @property
    def hours(self) -> Array:
        return np.diff(self.edges_hours)

    @property
    def edges_hours(self) -> Array:
        return np.asarray((self.edges_s - self.edges_s[0]) / 3600)

    def expected(self, by_scenario: Array) -> Array:
        """Over the first axis, each scenario by its chance."""
        return np.tensordot(self.chances, by_scenario, 1)

    def mean(self, by_scenario: Array) -> Array:
        """[…][row], from [scenario][…][stage]."""
        means: Array = self.expected(by_scenario)[..., self.stage].round(6) + 0.0
        return means

    def of(self, variable: str) -> Array:
        return self.mean(self.solved(variable))

    def at_ends(self, variable: str) -> Array:
        """[unit][row]: a variable that holds at each stage's end, and moves steadily to there."""
        ends_hours, levels = self.horizon.edges_hours[1:], self.expected(self.solved(variable))
        return np.array([np.interp(self.edges_hours[1:], ends_hours, each) for each in levels]).round(9)


class Planned(NamedTuple):
    """A kind's part of a plan."""

    columns: Fields = {}  # noqa: RUF012
    """By a field of a row: its value in each row."""
    costs: Mapping[str, Array] = {}
    """By the names of `Costs`: [row], as expected over the scenarios."""
    summary: Fields = {}  # noqa: RUF012


def median(by_scenario: Array, chances: Array) -> Array:
    """Over the first axis, each scenario by its chance."""
    weights = np.broadcast_to(chances, by_scenario.T.shape).T
    order = by_scenario.argsort(axis=0, kind="stable")
    middle = (np.take_along_axis(weights, order, 0).cumsum(axis=0) < 0.5).sum(axis=0, keepdims=True)
    found: Array = np.take_along_axis(by_scenario, np.take_along_axis(order, middle, 0), 0)[0]
    return found


def by_name(names: Sequence[str], **fields: NDArray[Any]) -> list[dict[str, Fields]]:
    """For each row of a plan, the fields of each unit. They come as [unit][row]."""
    rows = zip(*(zip(*each.tolist(), strict=True) for each in fields.values()), strict=True)
    return [
        {name: dict(zip(fields, own, strict=True)) for name, *own in zip(names, *row, strict=True)}
        for row in rows
    ]


class Terms(NamedTuple):
    """A kind's expressions in the rows that all kinds share."""

    power_kw: Sequence[Sequence[Any]] = ()
    """[unit][step], positive into the bus."""
    cost: Any = 0
    cap_kw: Sequence[Sequence[Any]] = ()
    """[unit][step], if the kind holds reserve: the power up to which it does."""
    given_kw: Sequence[Sequence[Any]] = ()
    """[unit][step]: the part of its power that feeds the bus, unless that is PV."""


class CostPart(NamedTuple):
    """A field of `Costs`."""

    name: str
    words: str
    """In an owner's report."""
    label: str
    """In the table of one step's cost."""
    is_paid: bool = True
    """False for a penalty, which puts a price on a failure."""
    accrues: bool = False
    """Whether it is stored in the column NAME_cost, and counts for as long as a decision is held."""


class Energy(NamedTuple):
    """What a kind draws. NAME_kw is its variable and its stored column, and summaries give NAME_kwh."""

    name: str
    words: str


@dataclass(frozen=True, slots=True)
class Decided:
    """A decision with all that surrounded it."""

    site: Site
    state: State
    limits: Limits
    decision: Decision
    after: State
    unbalance_kw: float
    notes: Notes
    """Empty where no look-ahead decided."""

    @property
    def plan(self) -> Sequence[Any]:
        """The rows of its plan, where an explanation has them."""
        return ()


class Kind(Protocol):
    """It holds no state. Units are in the site's order. A kind leaves out what it has none of."""

    key: str
    """Its field in the site, the request, the state and the answer."""
    label: str
    """Its name in an explanation."""
    either_or: tuple[str, str, str] | None = None
    """A binary, and two variables that it keeps apart in the first step. Enforced once both are seen."""
    draws: bool = False
    """Whether its units are loads, which only take power."""
    carried: tuple[str, ...] = ()
    """The model's variables that one step hands to the next."""
    cost_parts: tuple[CostPart, ...] = ()
    energies: tuple[Energy, ...] = ()
    limit_words: Mapping[str, str] = MappingProxyType({})
    """By live limit: the words that stand between a unit's name and the amount."""
    exported: tuple[tuple[str, ...], ...] = ()
    """Groups of the fields of a unit's answer, as columns of the CSV export."""
    charted: tuple[str, ...] = ()
    """The fields of a unit's answer that the page draws over time."""
    own_fields: tuple[str, ...] = ()
    """Of a unit's state: those that follow from decisions, and so differ in the saving's baseline."""
    disturbed_fields: tuple[str, ...] = ()
    """Those of them that the world moves too. The baseline takes over each such move."""

    def is_at(self, site: Site) -> bool:
        return bool(getattr(site, self.key))

    # Its state

    def cold(self, site: Site) -> Fields:
        """Of a plant that has not run yet."""
        return {}

    def read(self, site: Site, request: DispatchRequest) -> Fields:
        """Raises FieldError for what cannot be right."""
        return {}

    def reading_warnings(self, site: Site, request: DispatchRequest, state: State) -> Iterable[Notice]:
        return ()

    # One step

    def offers(self, site: Site, state: State, hours: float) -> list[Offer]:
        return []

    def decide(self, site: Site, state: State, points: list[Point]) -> Fields:
        """Its part of a Decision, from a point for each offer."""
        return {}

    def points(self, site: Site, decision: Decision) -> list[Point]:
        """The inverse of `decide`."""
        return []

    def advance(self, site: Site, state: State, decision: Decision, hours: float) -> Fields:
        """Its part of the state that many hours on."""
        return {}

    def jump(self, site: Site, state: State, time: datetime) -> Fields:
        """The same, if the clock is set to that time and no energy flows."""
        return {}

    def costs(self, site: Site, state: State, decision: Decision, hours: float) -> dict[str, float]:
        """By the names of `Costs`."""
        return {}

    def held_kwh(self, site: Site, state: State) -> dict[str, float]:
        """By unit: the energy that it holds, as the bus would get it or be spared it."""
        return {}

    def measured_kw(self, state: State) -> dict[str, float]:
        """By unit, with the bus's sign, where that shows whether orders are followed."""
        return {}

    def switched_off(self, state: State) -> Fields:
        """Of a kind that draws: its part of a state in which none of its units can."""
        return {}

    # T steps

    def prices(self, site: Site) -> list[float]:
        """What a kWh from each unit costs by the site file, which sets the scale of the objective."""
        return []

    def rated_kw(self, site: Site) -> Span:
        """The most that its units together can draw, below 0, and give. The grid's and PV's do not count."""

    def size(self, site: Site) -> int:
        """About how many rows it adds to each stage."""
        return 1

    def ratings(self, site: Site, state: State) -> dict[str, list[float]]:
        """The live limits that later steps must keep, by name. For each, less is tighter."""
        return {}

    def add_rows(self, m: Model, site: Site) -> Terms: ...

    def add_cuts(self, m: Model, site: Site, given_kw: list[Any]) -> None:
        """Rows that every real schedule keeps, and that bring a look-ahead's relaxed steps nearer to one.

        `given_kw` is by step: all that feeds the bus besides PV.
        """
        return

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        """The numbers for its rows, as `CompiledModel.problem` takes them."""

    def solved(self, first: FirstStep) -> list[Point]:
        """A point for each offer."""
        return []

    # Looking ahead

    def breaks_s(self, site: Site, state: State, times_s: Array) -> list[float]:
        """The Unix times at which a stage must end. The coming steps begin at `times_s`."""
        return []

    def expect(self, site: Site, state: State, past: Past, edges_hours: Array) -> dict[str, Array]:
        """Its part of `Horizon.expected`, for stages that meet at so many hours from now."""
        return {}

    def unpaid(self, site: Site, state: State, solved: Solved) -> dict[str, Array]:
        """By a switch, [scenario]: what a real schedule would pay more, where later stages barely use it."""
        return {}

    def learn(
        self, site: Site, state: State, last: Decision | None, noted: Notes, minutes: float
    ) -> dict[str, list[float]]:
        """Notes on these readings, given the decision and the notes of so many minutes before."""
        return {}

    def remembered(self, site: Site, state: State, notes: Notes) -> dict[str, float]:
        """Readings and notes of which `Past.series` is to keep each step's mean, by name."""
        return {}

    def news(self, site: Site, state: State) -> object:
        """All but measured powers and levels. If its `repr` changes, the site looks ahead again."""
        return None

    def foresee(self, site: Site, state: State, horizon: Horizon, solved: Solved) -> dict[str, list[float]]:
        """Notes on the look-ahead's solution, which its answer and its warnings read."""
        return {}

    def levels(self, site: Site, state: State) -> list[float]:
        """Figures of about size 1. A call inside a step looks ahead again if one is off its course."""
        return []

    # What goes out

    def answer(self, case: Decided) -> Fields:
        """Its part of the answer."""
        return {}

    def stored(self, state: State, answer: Any) -> Fields:
        """Its columns of a stored decision, but for those of its costs."""
        return {}

    def planned(self, site: Site, state: State, rows: Rows) -> Planned:
        return Planned()

    def answered(self, site: Site, answer: Any) -> list[Point]:
        """The points that an answer holds."""
        return []

    def warnings(self, case: Decided) -> Iterable[Notice]:
        return ()

    def causes(self, case: Decided) -> Iterable[str]:
        """What a unit does and why, where that may open an explanation. They have no full stop."""
        return ()

    def coming(self, site: Site, day: Sequence[Any], when: Callable[[datetime], str]) -> Iterable[str]:
        """Clauses on the rows of the coming day's plan. `when` gives a time in words."""
        return ()

    def words(self, case: Decided) -> Iterable[Words]:
        return ()


def by_unit(family: Any, units: Iterable[int], steps: Iterable[int]) -> list[list[Any]]:
    """A variable or a parameter as `Terms` takes it."""
    return [[family[unit, t] for t in steps] for unit in units]
