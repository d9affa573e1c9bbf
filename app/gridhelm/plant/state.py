"""The plant at one moment: readings, the state of each asset, and live limits."""

from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from gridhelm.assets import KINDS
from gridhelm.assets.battery import BatteryState
from gridhelm.assets.flexible_load import Job
from gridhelm.assets.generator import GeneratorState
from gridhelm.assets.grid import GridState
from gridhelm.assets.heat.store import HeatState
from gridhelm.assets.kind import Fields, Ratings, Series
from gridhelm.assets.records import HOUR, Record, UtcTime
from gridhelm.plant.limits_ahead import Limit, LimitsWindow, released, tightened
from gridhelm.plant.site import Site

__all__ = [
    "SERIES",
    "BatteryState",
    "GeneratorState",
    "GridState",
    "Job",
    "LimitsWindow",
    "Record",
    "Series",
    "State",
    "cold_state",
]

SERIES = Series._fields
"""The column order of every array of readings. `Series(*array.T)` gives the columns their names."""
SOME_MONDAY = datetime(2024, 1, 1, tzinfo=UTC)


class State(Record):
    """Holds every asset of its site. Prices are 0 on an islanded site."""

    time: UtcTime = SOME_MONDAY
    until: UtcTime | None = None
    """The end of the coming decision, where that is not the end of the site's step."""
    load_kw: float = 0.0
    pv_kw: float = Field(0.0, ge=0)
    import_price: float = 0.0
    export_price: float = 0.0
    generators: dict[str, GeneratorState] = Field(default_factory=dict)
    batteries: dict[str, BatteryState] = Field(default_factory=dict)
    grid: GridState = GridState()
    flexible_loads: dict[str, Job] = Field(default_factory=dict)
    """Only those that have a job."""
    heat_stores: dict[str, HeatState] = Field(default_factory=dict)
    outdoor_c: float | None = None
    limits_ahead: list[LimitsWindow] = Field(default_factory=list)
    soft_limits_kept: tuple[Limit, ...] = ()
    """Those that are among its live limits. Only the state in a step's `Limits` has any."""

    @property
    def readings(self) -> tuple[float, float, float, float]:
        return self.load_kw, self.pv_kw, self.import_price, self.export_price

    def with_readings(self, readings: "list[float] | tuple[float, ...]") -> "State":
        return self.model_copy(update=dict(zip(SERIES, readings, strict=True)))

    def end(self, site: Site) -> datetime:
        """A decision covers what is left of its step."""
        return self.until or site.start_of(self.time, site.step_minutes) + timedelta(
            minutes=site.step_minutes
        )

    def hours_left(self, site: Site) -> float:
        return (self.end(site) - self.time) / HOUR

    def covering(self, start: datetime, until: datetime) -> "State":
        return self.model_copy(update={"time": start, "until": until})

    def in_force(self) -> "State":
        """With the hard limits of the windows that have begun among its live limits."""
        changed = self.limits_ahead and tightened(self, self._held_by_windows())
        return self.model_copy(update=changed) if changed else self

    def keeping(self, limit: Limit) -> "State":
        """With a limit that could have given way among its live limits."""
        if not (changed := tightened(self, [limit])):
            return self
        return self.model_copy(update={**changed, "soft_limits_kept": (*self.soft_limits_kept, limit)})

    def moved_to(self, time: datetime, assets: Fields) -> "State":
        """With those fields changed on the way. Windows begin, and a live limit ends with its window."""
        until = self.until if self.until and time < self.until else None
        moved = self.model_copy(update={**assets, "time": time, "until": until})
        if not self.limits_ahead:
            return moved
        windows = [window for window in self.limits_ahead if window.until > time]
        return moved.model_copy(
            update={
                **released(moved, self._held_by_windows()),
                "limits_ahead": windows,
                "soft_limits_kept": (),
            }
        ).in_force()

    def ratings_at(
        self,
        site: Site,
        starts_s: NDArray[np.float64],
        ends_s: NDArray[np.float64] | None = None,
        *,
        if_needed: bool = False,
    ) -> Ratings:
        """Each kind's live limits at those Unix times, or the tightest from each start to its end.

        Nobody knows when a live limit will end, so it is expected to last, unless a window announces it.
        `if_needed` leaves out the windows that would give way.
        """

        def ratings(state: State) -> dict[str, NDArray[np.float64]]:
            parts = (kind.ratings(site, state) for kind in KINDS)
            return {name: np.array(each, float)[:, None] for part in parts for name, each in part.items()}

        lasting = (
            self.model_copy(update=released(self, self._held_by_windows())) if self.limits_ahead else self
        )
        found = {name: each.repeat(len(starts_s), axis=1) for name, each in ratings(lasting).items()}
        for window in self.limits_ahead:
            start_s, until_s = window.start.timestamp(), window.until.timestamp()
            held = (start_s <= starts_s) if ends_s is None else (start_s <= starts_s) | (start_s < ends_s)
            held &= (starts_s < until_s) & (not (if_needed and window.unless_needed))
            if held.any() and (changed := tightened(lasting, window.live_limits())):
                for name, each in ratings(lasting.model_copy(update=changed)).items():
                    np.minimum(found[name], each, out=found[name], where=held)
        return found

    def begun(self) -> list[LimitsWindow]:
        return [window for window in self.limits_ahead if window.holds_at(self.time)]

    def _held_by_windows(self) -> list[Limit]:
        return [*(limit for window in self.begun() for limit in window.hard_limits()), *self.soft_limits_kept]


def cold_state(site: Site, time: datetime | None = None) -> State:
    """Batteries empty but for their backup, generators off and free to start, no peak yet and no job."""
    assets = {name: value for kind in KINDS for name, value in kind.cold(site).items()}
    return State(time=time or SOME_MONDAY.replace(tzinfo=site.zone), **assets)
