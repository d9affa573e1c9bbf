"""Live limits that are announced for windows of time."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Required

from pydantic import BaseModel, Field, with_config
from typing_extensions import TypedDict

from gridhelm.assets.battery import BatteryLimits
from gridhelm.assets.flexible_load import LoadLimits
from gridhelm.assets.generator import GeneratorLimits
from gridhelm.assets.grid import CheckedGridWindow, GridWindow
from gridhelm.assets.heat.store import HeatLimits
from gridhelm.assets.kind import Fields
from gridhelm.assets.readings import refuse_unknown
from gridhelm.assets.records import STRICT, Notice, Record, UtcTime
from gridhelm.assets.words import when
from gridhelm.errors import FieldError

if TYPE_CHECKING:
    from gridhelm.plant.site import Site

MAX_WINDOWS = 500
NAMED_KINDS = ("generators", "batteries", "flexible_loads", "heat_stores")
FLOORS = {"run_at_kw", "min_c"}
"""For these more is tighter, and for all other limits less is."""

_Period = TypedDict(
    "_Period",
    {"from": Required[Annotated[UtcTime, Field(description="May have passed")]], "until": Required[UtcTime]},
)


class WindowLimits(TypedDict, total=False):
    """What a window carries, whether it is announced, an override, or a row of the site's schedule."""

    grid: CheckedGridWindow
    generators: dict[str, GeneratorLimits]
    batteries: dict[str, BatteryLimits]
    heat_stores: dict[str, HeatLimits]
    flexible_loads: dict[str, LoadLimits]
    unless_needed: Annotated[bool, Field(description="It gives way where load would otherwise go unserved")]


@with_config(STRICT)
class WindowReading(_Period, WindowLimits, total=False):
    pass


class Limit(NamedTuple):
    kind: str
    unit: str | None
    field: str
    value: Any

    @property
    def is_floor(self) -> bool:
        return self.field in FLOORS


class LimitsWindow(Record):
    start: UtcTime
    until: UtcTime
    grid: GridWindow = Field(default_factory=GridWindow)
    generators: dict[str, GeneratorLimits] = Field(default_factory=dict)
    batteries: dict[str, BatteryLimits] = Field(default_factory=dict)
    heat_stores: dict[str, HeatLimits] = Field(default_factory=dict)
    flexible_loads: dict[str, LoadLimits] = Field(default_factory=dict)
    unless_needed: bool = False
    schedule_row: int | None = None
    """Its place in the site's schedule, if it comes from there."""

    @property
    def source(self) -> str:
        return "The window" if self.schedule_row is None else f"The window of schedule[{self.schedule_row}]"

    def holds_at(self, time: datetime) -> bool:
        return self.start <= time < self.until

    def announced(self) -> Iterator[Limit]:
        yield from (Limit("grid", None, *item) for item in self.grid.items())
        for kind in NAMED_KINDS:
            for unit, limits in getattr(self, kind).items():
                yield from (Limit(kind, unit, *item) for item in limits.items())

    def live_limits(self) -> Iterator[Limit]:
        """A battery keeps a `soc_min` by itself, as a target. So does a flexible load keep its limits."""
        limits = self.announced()
        return (each for each in limits if each.field != "soc_min" and each.kind != "flexible_loads")

    def hard_limits(self) -> Iterator[Limit]:
        return (limit for limit in self.live_limits() if not self._is_soft(limit))

    def soft_limits(self) -> Iterator[Limit]:
        """Those that may give way to the balance. Each step settles them anew."""
        return filter(self._is_soft, self.live_limits())

    def _is_soft(self, limit: Limit) -> bool:
        """Heat gives way to the load whatever its limits are, and a reward forces nothing."""
        may_hinder = limit.kind != "heat_stores" and not limit.field.startswith("reward_")
        return (self.unless_needed and may_hinder) or limit.field == "run_at_kw"


def tightened(state: BaseModel, limits: Iterable[Limit]) -> Fields:
    """The fields of a State that change under those limits."""
    changed: Fields = {}
    for limit in limits:
        live = getattr(_unit(state, changed, limit), limit.field)
        if live is None or (limit.value > live if limit.is_floor else limit.value < live):
            _set(state, changed, limit, limit.value)
    return changed


def released(state: BaseModel, limits: Iterable[Limit]) -> Fields:
    """The same, less each live limit that those account for, and that so ends when their windows do."""
    changed: Fields = {}
    for limit in limits:
        unit = _unit(state, changed, limit)
        if getattr(unit, limit.field) == limit.value:
            _set(state, changed, limit, type(unit).model_fields[limit.field].default)
    return changed


def read_windows(site: "Site", sent: Sequence[Any]) -> list[LimitsWindow]:
    windows = []
    for position, reading in enumerate(sent):
        field = f"limits_ahead[{position}]"
        if reading["until"] <= reading["from"]:
            raise FieldError(f"{field}.until", "is not after `from`")
        for kind in NAMED_KINDS:
            refuse_unknown(f"{field}.{kind}", reading.get(kind, ()), [u.name for u in getattr(site, kind)])
        windows.append(
            LimitsWindow(**{"start" if key == "from" else key: each for key, each in reading.items()})
        )
    return windows


def window_warnings(
    site: "Site", windows: list[LimitsWindow], start: datetime, end: datetime
) -> Iterator[Notice]:
    """At most one of each sort, for a decision from `start` to `end`."""
    found: dict[str, str] = {}
    reach: dict[tuple[Any, ...], tuple[datetime, int]] = {}
    for position, window in sorted(enumerate(windows), key=lambda each: each[1].start):
        field = f"limits_ahead[{position}]"
        if window.until <= start:
            found.setdefault("window_passed", f"{field}.until has passed, so the window has no effect.")
        if start < window.start < end and any([*window.live_limits(), *window.flexible_loads.values()]):
            message = f"{field}.from is {when(window.start, site.zone)}, within this step; call again then."
            found.setdefault("window_within_step", message)
        for limit in window.announced():
            until, earlier = reach.get(limit[:3], (window.start, position))
            if window.start < until:
                message = f"{field} overlaps limits_ahead[{earlier}] in {limit.field}; the tighter holds."
                found.setdefault("windows_overlap", message)
            reach[limit[:3]] = max((until, earlier), (window.until, position))
    return (Notice(code=code, message=message) for code, message in found.items())


def _unit(state: BaseModel, changed: Fields, limit: Limit) -> Any:
    part = changed.get(limit.kind, getattr(state, limit.kind))
    return part if limit.unit is None else part[limit.unit]


def _set(state: BaseModel, changed: Fields, limit: Limit, value: Any) -> None:
    unit = _unit(state, changed, limit).model_copy(update={limit.field: value})
    part = changed.get(limit.kind, getattr(state, limit.kind))
    changed[limit.kind] = unit if limit.unit is None else {**part, limit.unit: unit}
