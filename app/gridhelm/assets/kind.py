"""What the rest of gridhelm asks of a kind of asset."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridhelm.assets.offer import Offer, Point
from gridhelm.assets.records import Notice
from gridhelm.assets.words import Words

if TYPE_CHECKING:
    from gridhelm.assets.flexible_load import Arrival
    from gridhelm.plant.decision import Decision
    from gridhelm.plant.limits import Limits
    from gridhelm.plant.request import DispatchRequest
    from gridhelm.plant.site import Site
    from gridhelm.plant.state import State

Fields: TypeAlias = dict[str, Any]
"""A kind's part of a State, a Decision, an answer or the model's inputs, by name."""
Model: TypeAlias = Any
"""A `gridhelm.dispatch.formulation.SiteModel`. Pyomo ships no type information."""
FirstStep: TypeAlias = Callable[[str], list[float]]
"""From a variable's name to its solved value for each unit in the first step."""
Ratings: TypeAlias = Mapping[str, NDArray[np.float64]]
"""What `Kind.ratings` gives, by name, as [unit][time]."""


class Series(NamedTuple):
    """What the site does not control, each with a value a step."""

    load_kw: NDArray[np.floating[Any]]
    pv_kw: NDArray[np.floating[Any]]
    import_price: NDArray[np.floating[Any]]
    export_price: NDArray[np.floating[Any]]


@dataclass(frozen=True, slots=True)
class Horizon:
    """The steps of one solve."""

    steps: int
    hours: NDArray[np.float64]
    edges_hours: list[float]
    """From now to the start of each step, and to the end of the last."""
    series: Series
    ratings: Ratings
    """Empty for one step, whose offers say all."""
    arrivals: Sequence[Arrival]
    steers: bool
    """False for a lower bound, whose objective must hold true costs alone."""

    def first_only(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """[unit][step], flat: a value for each unit in the first step, and 0 in the later ones."""
        return values if self.steps == 1 else np.outer(values, np.arange(self.steps) == 0).ravel()

    def steps_within(self, minutes: float) -> int:
        """How many steps start before that time has passed."""
        return bisect_left(self.edges_hours, minutes / 60 - 1e-9)


class Terms(NamedTuple):
    """A kind's expressions in the rows that all kinds share."""

    power_kw: Sequence[Sequence[Any]] = ()
    """[unit][step], positive into the bus."""
    cost: Any = 0
    cap_kw: Sequence[Any] = ()
    """For each unit, if the kind holds reserve: the power up to which it does in the first step."""


class StateVariable(NamedTuple):
    """Something that a decision leaves to the next one, scaled to lie between 0 and 1."""

    unit: str
    quantity: str
    column: tuple[str, int]
    """The model's variable, and the unit's position in it, of which it is an affine function."""
    size: float
    """The unit's kW, or for a pooled quantity its share of the pool. 0 if it has no bearing on the future."""
    pooled: bool = False

    @property
    def name(self) -> str:
        return f"{self.unit}.{self.quantity}"


@dataclass(frozen=True, slots=True)
class Decided:
    """A decision with all that surrounded it."""

    site: Site
    state: State
    limits: Limits
    decision: Decision
    after: State
    unbalance_kw: float


class Kind(Protocol):
    """It holds no state. Units are in the site's order. A kind leaves out what it has none of."""

    key: str
    """Its field in the site, the request, the state and the answer."""
    label: str
    """Its name in an explanation."""
    either_or: tuple[str, str, str] | None = None
    """A binary, and two variables that it keeps apart in the first step. Enforced once both are seen."""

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

    # T steps

    def prices(self, site: Site) -> list[float]:
        """What a kWh from each unit costs by the site file, which sets the scale of the objective."""
        return []

    def ratings(self, site: Site, state: State) -> dict[str, list[float]]:
        """The live limits that later steps must keep, by name. For each, less is tighter."""
        return {}

    def add_rows(self, m: Model, site: Site) -> Terms: ...

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        """The numbers for its rows, as `CompiledModel.problem` takes them."""

    def solved(self, first: FirstStep) -> list[Point]:
        """A point for each offer."""
        return []

    # What a critic reads

    def state_variables(self, site: Site) -> list[StateVariable]:
        return []

    def state_values(self, site: Site, state: State) -> list[float]:
        return []

    def state_after(self, site: Site, state: State, hours: float) -> list[tuple[float, float]]:
        """For each state variable after one step: (a, b) such that it is a + b × its column."""
        return []

    def anywhere(self, site: Site, rng: np.random.Generator) -> Fields:
        """A random state, for what changes too slowly for a short episode to explore it."""
        return {}

    def nearby(self, site: Site, state: State, reach: float, rng: np.random.Generator) -> Fields:
        """About as far from `state` as another decision could have led, times `reach`."""
        return {}

    # What goes out

    def answer(self, site: Site, state: State, decision: Decision, after: State) -> Fields:
        """Its part of the answer."""
        return {}

    def answered(self, site: Site, answer: Any) -> list[Point]:
        """The points that an answer holds."""
        return []

    def warnings(self, case: Decided) -> Iterable[Notice]:
        return ()

    def words(self, case: Decided) -> Iterable[Words]:
        return ()
