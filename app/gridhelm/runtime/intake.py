"""One call to POST /dispatch: a request, read against its site, and the row that records it."""

import hashlib
import json
import math
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridhelm.assets import COST_PARTS, kinds_of
from gridhelm.assets.kind import Notes
from gridhelm.dispatch.dispatcher import Dispatch, Grounds
from gridhelm.dispatch.observation import (
    Observation,
    add_tariff,
    forecast_steps,
    noted_forecasts,
    outdoor_steps,
)
from gridhelm.plant.decision import Notice
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.state import SERIES, State
from gridhelm.plant.telemetry import read_forecast, read_state, reading_warnings
from gridhelm.runtime.answer import Answer
from gridhelm.runtime.fleet import ServedSite
from gridhelm.runtime.forecast_checks import out_of_reach, without_wild_points
from gridhelm.runtime.grounds import packed_grounds
from gridhelm.runtime.notices import unfamiliar
from gridhelm.runtime.override import Override, beginning_within_step, fitted, joined
from gridhelm.runtime.recent_days import RecentDays
from gridhelm.storage.calls import Place, noted_columns
from gridhelm.storage.meter_reading import noted, wild_fields
from gridhelm.storage.tables import DecisionRow, to_ms

DOUBTED_SHARE_OF_TRAINING_PEAK = 1.5


@dataclass(frozen=True, slots=True)
class Intake:
    served: ServedSite
    request: DispatchRequest
    body: str
    idempotency_key: str | None
    state: State
    forecast: list[list[float]]
    overrides: list[Override]
    """They are in `state`, and not in `request`."""
    override_notices: list[Notice]

    @classmethod
    def read(
        cls,
        served: ServedSite,
        request: DispatchRequest,
        body: str,
        idempotency_key: str | None,
        overrides: Sequence[Override] = (),
    ) -> "Intake":
        fitting = [fitted(served.site, each) for each in overrides]
        overrides = [each for each, _ in fitting]
        notices = [notice for _, own in fitting for notice in own]
        state = read_state(served.site, joined(request, overrides), served.plausible)
        return cls(
            served,
            request,
            body,
            idempotency_key,
            state,
            read_forecast(served.site, request, served.plausible),
            overrides,
            [*notices, *beginning_within_step(served.site, state, overrides)],
        )

    @property
    def readings(self) -> tuple[float, float, float, float]:
        """SERIES, with NaN for a capped PV reading, which must not be learned from."""
        load_kw, pv_kw, import_price, export_price = self.state.readings
        return load_kw, math.nan if self.request.pv_capped else pv_kw, import_price, export_price

    @property
    def place(self) -> Place:
        return Place(to_ms(self.state.time), to_ms(self.request.timestamp))

    @property
    def doubts_load(self) -> bool:
        """Whether it is above what the training data or the site's supply makes likely.

        No other call bears on this, so neither does the order in which they came.
        """
        _, trained_kw = self.served.training_ranges.get("load_kw", (0, math.inf))
        supply_kw = self.served.site.supply_kw + self.state.pv_kw
        return self.state.load_kw > min(DOUBTED_SHARE_OF_TRAINING_PEAK * trained_kw, supply_kw)

    def observe(self, recent: RecentDays) -> tuple[Observation, list[Notice]]:
        """What the critic may see, and the warnings about the request and its site."""
        served, timestamp, now = self.served, self.state.time, np.array(self.readings)
        (weeks, past), earlier = recent.weeks(to_ms(timestamp)), recent.earlier_in_step(to_ms(timestamp))
        rows = np.array(self.forecast).reshape(-1, 1 + len(SERIES))
        times_s, points = rows[:, 0], rows[:, 1:]
        notices = [*reading_warnings(served.site, self.request, self.state), *self.override_notices]
        if self.forecast:
            points, left_out = without_wild_points(served, now, past, times_s, points)
            notices += [*left_out, *out_of_reach(served, timestamp, times_s, points)]
        observation = Observation(
            timestamp,
            now,
            past,
            forecast_steps(served.site, timestamp, now, times_s, points),
            earlier,
            weeks,
            outdoor_steps(served.site, timestamp, self.request.forecast or ()),
        )
        add_tariff(served.site, self.state.time, observation.ahead)
        return observation, [*notices, *unfamiliar(observation, served.training_ranges), *served.notices]

    def row(
        self,
        answer: Answer,
        observation: Observation,
        grounds: Grounds,
        dispatch: Dispatch,
        *,
        replica: str,
        recent: RecentDays,
    ) -> DecisionRow:
        sent, own = self.request.grid, dict[str, Any]()
        for kind in kinds_of(self.served.site):
            own |= kind.stored(self.state, answer)
        in_profile = recent.is_news(to_ms(self.state.time))
        return DecisionRow(
            id=str(answer.id),
            site=answer.site,
            time_ms=to_ms(answer.valid_from),
            created_ms=time.time_ns() // 1_000_000,
            step_minutes=self.served.site.step_minutes,
            status=answer.status,
            model_version=answer.model_version,
            load_kw=self.state.load_kw,
            pv_kw=self.state.pv_kw,
            pv_capped=self.request.pv_capped,
            import_price=self.state.import_price,
            export_price=self.state.export_price,
            generator_kw=sum((point.power_kw for point in answer.generators.values()), 0.0),
            battery_kw=sum((point.power_kw for point in answer.batteries.values()), 0.0),
            grid_kw=answer.grid_kw,
            pv_used_kw=answer.pv_kw,
            curtailed_kw=answer.curtailed_kw,
            unbalance_kw=answer.unbalance_kw,
            cost=answer.cost,
            start_cost=answer.costs.starts,
            soc=self._stored_share(),
            solve_ms=dispatch.solve_ms,
            in_profile=in_profile,
            replica=replica,
            site_hash=self.served.definition_hash,
            site_definition=self.served.definition,
            idempotency_key=self.idempotency_key,
            request_hash=self._fingerprint() if self.idempotency_key else None,
            request=self.body,
            answer=answer.model_dump_json(),
            context=packed_grounds(grounds),
            standing=dispatch.standing.model_dump_json(exclude_defaults=True),
            valid_ms=to_ms(answer.valid_until) - to_ms(answer.valid_from),
            grid_available=self.state.grid.available,
            metered_kw=None if "power_kw" in wild_fields(self.served.site, sent) else sent.get("power_kw"),
            demand=noted(
                self.request.timestamp, self.state.time, self.request.grid, is_doubted=self.doubts_load
            ),
            **{f"{part.name}_cost": getattr(answer.costs, part.name) for part in COST_PARTS if part.accrues},
            **own,
            **(self._noted(observation, grounds.notes) if in_profile else {}),
        )

    def _noted(self, observation: Observation, notes: Notes) -> dict[str, Any]:
        site, state, series = self.served.site, self.state, noted_forecasts(self.served.site, observation)
        for kind in kinds_of(site):
            series |= kind.remembered(site, state, notes)
        # A job with no deadline asks for no room in later plans.
        jobs = state.flexible_loads.items()
        due = [(name, job.deadline.timestamp(), job.energy_kwh) for name, job in jobs if job.deadline]
        return noted_columns(series, due)

    def _stored_share(self) -> float | None:
        units = [(b.capacity_kwh, self.state.batteries[b.name]) for b in self.served.site.batteries]
        capacity_kwh = sum(rated_kwh * now.state_of_health for rated_kwh, now in units)
        stored_kwh = sum(rated_kwh * now.state_of_health * now.soc for rated_kwh, now in units)
        return stored_kwh / capacity_kwh if units else None

    def _fingerprint(self) -> str:
        """The same for a body that differs only in spacing, the order of keys, or 1 for 1.0."""
        canonical = json.dumps(json.loads(self.body, parse_int=float), sort_keys=True)
        return hashlib.sha256(canonical.encode()).hexdigest()


def new_decision_id() -> str:
    """Ids rise with time, which keeps their index compact."""
    return f"{time.time_ns() // 1_000_000:012x}{secrets.token_hex(10)}"
