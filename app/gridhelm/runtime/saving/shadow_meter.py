"""The demand meter of the rule's plant. It shares with the real one each peak that neither plant set."""

from pydantic import BaseModel

from gridhelm.assets.demand_charge import metered
from gridhelm.assets.peaks import Peaks, grid_fields, peaks_of
from gridhelm.plant.decision import Outcome
from gridhelm.plant.site import DemandCharge, Site
from gridhelm.plant.state import GridState, State
from gridhelm.storage.pieces import Piece
from gridhelm.storage.tables import from_ms, to_ms


class ShadowMeter(BaseModel):
    peaks_kw: dict[str, float] = {}
    day_peaks_kw: dict[str, list[float]] = {}
    month_peaks_kw: dict[str, list[float]] = {}
    until_ms: int = 0
    """When the days and months stood so."""
    interval_kwh: float = 0.0
    shared_kw: dict[str, float] = {}
    """The last peaks taken from the real plant: those that a period began with, or that rose in a gap."""
    real_kw: dict[str, float] = {}
    """The real plant's, as ordered."""
    coming_cost: float = 0.0
    """Of the interval under way. It is counted already, as the real plant's is."""
    call_ms: int = 0
    since_ms: int = 0
    """Both are of the last piece."""

    def enter(self, site: Site, piece: Piece, real: State, *, has_gap: bool) -> tuple[GridState, float]:
        """The grid's state for the rule, and the cost of the peaks that it takes over."""
        before_kw = dict(self.peaks_kw)
        cost = sum(self._share(site, charge, real, has_gap) for charge in site.demand_charges)
        peaks = [self._own(site, each, real, before_kw) for each in peaks_of(site, real)]
        if has_gap:
            self.interval_kwh, self.coming_cost = real.grid.interval_kwh, 0.0
        self.call_ms, self.since_ms = piece.call_ms, piece.since_ms
        return real.grid.model_copy(update={**grid_fields(peaks), "interval_kwh": self.interval_kwh}), cost

    def leave(
        self, site: Site, state: State, grid_kw: float, outcome: Outcome, real_after: State
    ) -> tuple[dict[str, float], float]:
        """The peaks that the step under way will reach, and what they add to the outcome's cost."""
        step_end = site.start_of(state.time, site.step_minutes) + site.step_length
        meter, counted = (
            metered(site, state, max(grid_kw, 0.0), max(step_end, state.end(site))),
            self.coming_cost,
        )
        after, self.until_ms = outcome.after.grid, to_ms(outcome.after.time)
        self.peaks_kw, self.interval_kwh = dict(after.peak_kw), after.interval_kwh
        self.day_peaks_kw, self.month_peaks_kw = after.day_peaks_kw, after.month_peaks_kw
        self.real_kw, self.coming_cost = real_after.grid.peak_kw, meter.cost - outcome.costs.demand
        return state.grid.peak_kw | meter.reached_kw, self.coming_cost - counted

    def _own(self, site: Site, real: Peaks, state: State, before_kw: dict[str, float]) -> Peaks:
        """With the rule's own days and months, once it has any."""
        name = real.charge.name
        peak_kw = self.peaks_kw[name]
        if name not in self.day_peaks_kw and name not in self.month_peaks_kw:
            return real._replace(peak_kw=peak_kw)
        kept = GridState(
            peak_kw=before_kw, day_peaks_kw=self.day_peaks_kw, month_peaks_kw=self.month_peaks_kw
        )
        own = Peaks.of(real.charge, kept).moved(site.zone, from_ms(self.until_ms), state.time)
        return own if own.peak_kw == peak_kw else own.told(real.own_kw)._replace(peak_kw=peak_kw)

    def _share(self, site: Site, charge: DemandCharge, real: State, has_gap: bool) -> float:
        """Gives the cost. What a period begins with has none, as for the real plant."""
        name, period_ms = charge.name, to_ms(charge.period_of(site.zone, real.time)[0])
        real_kw, own_kw = real.grid.peak_kw.get(name, 0.0), self.peaks_kw.get(name)
        if own_kw is None or self.call_ms < period_ms:
            has_ended = has_gap and self.since_ms < period_ms
            self.peaks_kw[name], self.shared_kw[name] = (
                max(real_kw, 0.0 if has_ended else own_kw or 0.0),
                real_kw,
            )
            return 0.0
        has_risen = has_gap and real_kw > max(own_kw, self.real_kw.get(name, 0.0))
        was_corrected = real_kw < own_kw == self.shared_kw.get(name)
        if not (has_risen or was_corrected):
            return 0.0
        self.peaks_kw[name] = self.shared_kw[name] = real_kw
        return charge.bill(real_kw) - charge.bill(own_kw)
