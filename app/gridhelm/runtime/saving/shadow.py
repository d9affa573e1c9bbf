"""The plant as the inverter's own rule would have left it, beside the real one.

It gets each call's readings, live limits and jobs, and keeps a charge, engines and peaks of its own.
"""

import logging
from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

from pydantic import BaseModel

from gridhelm.assets import Kind, kinds_of
from gridhelm.dispatch.inverter_rule import self_consumption
from gridhelm.plant.decision import Decision
from gridhelm.plant.physics import step
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm.runtime.held_energy import difference_kwh, held_kwh, stated_worths, worth
from gridhelm.runtime.saving.following import Following
from gridhelm.runtime.saving.ordered import Ordered
from gridhelm.runtime.saving.shadow_meter import ShadowMeter
from gridhelm.storage.pieces import Piece
from gridhelm.storage.tables import MS_PER_HOUR, to_ms

PRICE_MEMORY_HOURS = 24
NEW_JOB_SHARE = 0.1
"""What is owed wavers with a car's own estimate. A larger rise, with another deadline, is a new job."""

logger = logging.getLogger(__name__)


class Accounts(BaseModel):
    """Of some stretch of time."""

    hours: float = 0.0
    costs: dict[str, float] = {}
    """The rule's, by the names of `Costs`."""
    stored_value: float = 0.0
    """What the real plant gained on the rule's in energy held."""
    unfollowed_hours: float = 0.0
    peaks_kw: dict[str, float] = {}
    """The rule's, in the billing periods at its end."""

    def add_costs(self, costs: Iterable[tuple[str, float]]) -> None:
        for part, cost in costs:
            self.costs[part] = self.costs.get(part, 0.0) + cost

    def add(self, later: "Accounts") -> None:
        self.add_costs(later.costs.items())
        self.hours += later.hours
        self.stored_value += later.stored_value
        self.unfollowed_hours += later.unfollowed_hours
        self.peaks_kw = later.peaks_kw or self.peaks_kw


class _Job(BaseModel):
    deadline: datetime | None
    whole_kwh: float
    """The most that the real one was owed."""
    left_kwh: float
    """In the rule's plant."""


class _Real(BaseModel):
    """The real plant over the last piece, as ordered."""

    since_ms: int
    load_kw: float
    pv_kw: float
    has_doubted_load: bool
    held_kwh: dict[str, float]
    held_after_kwh: dict[str, float]
    ordered_kw: dict[str, float] = {}
    undisturbed: dict[str, dict[str, Any]] = {}
    """By unit: where its order alone would have taken its kind's `disturbed_fields`."""


class Shadow(BaseModel):
    until_ms: int | None = None
    units: dict[str, dict[str, Any]] = {}
    jobs: dict[str, _Job] = {}
    meter: ShadowMeter = ShadowMeter()
    lead_kwh: dict[str, float] = {}
    """By unit: how much more the real plant holds."""
    mean_price: float = 0.0
    priced_hours: float = 0.0
    real: _Real | None = None
    following: Following = Following()

    def play(self, pieces: Iterable[Piece]) -> Accounts:
        """Time that cannot be played is left out of the accounts, and so gets no saving."""
        accounts, failure = Accounts(), None
        for _, run in groupby(pieces, lambda piece: id(piece.site)):
            site = None
            for piece in run:
                site = site or _switched_once_a_step(piece.site)
                try:
                    self._play(site, piece, Ordered.of(piece), accounts)
                except Exception as error:
                    failure = error
        if failure:
            logger.warning("a stored decision is left out of the saving: %r", failure)
        return accounts

    def _play(self, site: Site, piece: Piece, real: Ordered, accounts: Accounts) -> None:
        hours, real_kwh = (piece.until_ms - piece.since_ms) / MS_PER_HOUR, held_kwh(site, real.state)
        jobs = self._jobs_going_on(real.state)
        # The units that both plants have had without a break since the last piece.
        unbroken = real_kwh.keys() & self.lead_kwh.keys() - (real.state.flexible_loads.keys() - jobs.keys())
        if self.real and self.until_ms == piece.since_ms:
            self._watch_orders(site, self.real, real.state, {name: real_kwh[name] for name in unbroken})
        else:
            unbroken = set()
        state = self._in_place_of(site, piece, real.state, jobs, accounts)
        decision = self_consumption(site, state)
        outcome = step(site, state, decision)
        after, real_after_kwh = outcome.after, _held_after_kwh(site, real.state, real.decision, real.after)
        after_kwh = _held_after_kwh(site, state, decision, after)

        # A lead that ends with a job or a gap is settled at the worth that it had.
        lead_kwh = difference_kwh(real_kwh, held_kwh(site, state)) | {
            name: self.lead_kwh[name] for name in unbroken
        }
        stated = stated_worths(real.state)
        accounts.stored_value -= worth(site, lead_kwh, self.mean_price, stated)
        self.priced_hours = min(self.priced_hours + hours, PRICE_MEMORY_HOURS)
        self.mean_price += (state.import_price - self.mean_price) * hours / self.priced_hours
        self.lead_kwh = difference_kwh(real_after_kwh, after_kwh)
        accounts.stored_value += worth(site, self.lead_kwh, self.mean_price, stated)

        accounts.add_costs(outcome.costs)
        accounts.hours += hours
        accounts.unfollowed_hours += 0.0 if self.following.is_followed else hours
        if site.demand_charges:
            accounts.peaks_kw, cost = self.meter.leave(site, state, decision.grid_kw, outcome, real.after)
            accounts.add_costs([("demand", cost)])
        self.until_ms = piece.until_ms
        self.units = _fields(site, after, attrgetter("own_fields"))
        self.jobs = {
            name: _Job(
                deadline=job.deadline,
                whole_kwh=max(job.energy_kwh, jobs[name].whole_kwh if name in jobs else 0.0),
                left_kwh=max(0.0, -after_kwh.get(name, 0.0)),
            )
            for name, job in real.state.flexible_loads.items()
        }
        self.real = _Real(
            since_ms=piece.since_ms,
            load_kw=real.state.load_kw,
            pv_kw=real.state.pv_kw,
            has_doubted_load=piece.has_doubted_load,
            held_kwh=real_kwh,
            held_after_kwh=real_after_kwh,
            ordered_kw={
                unit.name: power_kw
                for kind in kinds_of(site)
                if kind.measured_kw(real.state)
                for unit, (_, power_kw) in zip(
                    getattr(site, kind.key), kind.points(site, real.decision), strict=True
                )
            },
            undisturbed=_fields(site, real.after, attrgetter("disturbed_fields")),
        )

    def _jobs_going_on(self, real: State) -> dict[str, _Job]:
        found = {}
        for name, job in real.flexible_loads.items():
            if self.real and (known := self.jobs.get(name)):
                rise_kwh = job.energy_kwh + self.real.held_after_kwh[name]
                is_open = known.deadline is None or known.deadline > real.time
                is_same = is_open and rise_kwh <= NEW_JOB_SHARE * known.whole_kwh
                if is_same or (job.deadline and job.deadline == known.deadline):
                    found[name] = known
        return found

    def _in_place_of(
        self, site: Site, piece: Piece, real: State, jobs: dict[str, _Job], accounts: Accounts
    ) -> State:
        """The real plant's state, but for what the rule's own decisions have made of it."""
        fields: dict[str, Any] = {
            kind.key: {name: unit.model_copy(update=self._own(name, unit)) for name, unit in units.items()}
            for kind, units in _units(site, real).items()
        }
        for name, job in real.flexible_loads.items():
            if known := jobs.get(name):
                left_kwh = known.left_kwh + max(0.0, job.energy_kwh - known.whole_kwh)
                own = fields["flexible_loads"].pop(name).model_copy(update={"energy_kwh": left_kwh})
                fields["flexible_loads"] |= {name: own} if left_kwh else {}
            else:
                fields["flexible_loads"][name] = job
        if site.demand_charges:
            fields["grid"], cost = self.meter.enter(
                site, piece, real, has_gap=self.until_ms != piece.since_ms
            )
            accounts.add_costs([("demand", cost)])
        if site.demand_charges and piece.has_doubted_load and not (self.real and self.real.has_doubted_load):
            # A lone wild reading sets no real peak, and must not pass for one that was shaved.
            fields["load_kw"] = self.real.load_kw if self.real else 0.0
        return real.model_copy(update=fields)

    def _own(self, name: str, real: BaseModel) -> dict[str, Any]:
        """A unit's fields in the rule's plant. What has disturbed the real unit disturbs it alike."""
        own = dict(self.units.get(name, {}))
        for field, expected in (self.real.undisturbed.get(name, {}) if self.real else {}).items():
            was, now = own.get(field), getattr(real, field, None)
            own[field] = now if was is None or now is None or expected is None else was + now - expected
        return own

    def _watch_orders(self, site: Site, last: _Real, now: State, now_kwh: dict[str, float]) -> None:
        hours = (to_ms(now.time) - last.since_ms) / MS_PER_HOUR
        ordered_kwh, moved_kwh = dict[str, float](), dict[str, float]()
        for kind, units in _units(site, now).items():
            if not kind.disturbed_fields and (names := units.keys() & now_kwh):
                ordered_kwh[kind.key] = sum(last.held_after_kwh[name] - last.held_kwh[name] for name in names)
                moved_kwh[kind.key] = sum(now_kwh[name] - last.held_kwh[name] for name in names)
            measured_kw = kind.measured_kw(now)
            if names := measured_kw.keys() & last.ordered_kw:
                ordered_kwh[kind.key] = sum(last.ordered_kw[name] for name in names) * hours
                moved_kwh[kind.key] = sum(measured_kw[name] for name in names) * hours
        drift_kw = abs(now.load_kw - last.load_kw - now.pv_kw + last.pv_kw)
        self.following.add(site, hours, ordered_kwh, moved_kwh, drift_kw)


def _units(site: Site, state: State) -> dict[Kind, dict[str, Any]]:
    """By kind, then by name."""
    return {kind: getattr(state, kind.key) for kind in kinds_of(site) if kind.own_fields}


def _fields(site: Site, state: State, chosen: Callable[[Kind], Iterable[str]]) -> dict[str, dict[str, Any]]:
    """By unit, then by field."""
    return {
        name: {field: getattr(unit, field) for field in fields}
        for kind, units in _units(site, state).items()
        if (fields := chosen(kind))
        for name, unit in units.items()
    }


def _held_after_kwh(site: Site, state: State, decision: Decision, after: State) -> dict[str, float]:
    """With the jobs that have ended meanwhile: what one has missed is no saving."""
    hours = state.hours_left(site)
    return held_kwh(site, after) | {
        name: min(0.0, decision.flexible_kw.get(name, 0.0) * hours - job.energy_kwh)
        for name, job in state.flexible_loads.items()
    }


def _switched_once_a_step(site: Site) -> Site:
    """As in a backtest. Or the rule would start an engine every few minutes, and flatter the saving."""
    generators = [
        unit.model_copy(update={"min_up_minutes": max(unit.min_up_minutes, site.step_minutes)})
        for unit in site.generators
    ]
    return site.model_copy(update={"generators": generators})
