"""One call to POST /dispatch: a request, read against its site, and the row that records it."""

import hashlib
import json
import math
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from gridhelm.dispatch.arrays import Array, Context
from gridhelm.dispatch.observation import Observation, forecast_steps
from gridhelm.plant.decision import Notice
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.state import SERIES, State
from gridhelm.plant.telemetry import read_forecast, read_state, reading_warnings
from gridhelm.runtime.answer import Answer
from gridhelm.runtime.fleet import ServedSite
from gridhelm.storage.tables import DecisionRow, to_ms

CONTEXT_DTYPE = "<f4"
RANGE_MARGIN = 0.1


@dataclass(frozen=True, slots=True)
class Intake:
    served: ServedSite
    request: DispatchRequest
    body: str
    idempotency_key: str | None
    state: State
    forecast: list[list[float]]

    @classmethod
    def read(
        cls, served: ServedSite, request: DispatchRequest, body: str, idempotency_key: str | None
    ) -> "Intake":
        state = read_state(served.site, request, served.plausible)
        return cls(
            served,
            request,
            body,
            idempotency_key,
            state,
            read_forecast(served.site, request, served.plausible),
        )

    @property
    def readings(self) -> tuple[float, float, float, float]:
        """SERIES, with NaN for a capped PV reading, which must not be learned from."""
        load_kw, pv_kw, import_price, export_price = self.state.readings
        return load_kw, math.nan if self.request.pv_capped else pv_kw, import_price, export_price

    def observation(self, past: Array) -> Observation:
        now, points = np.array(self.readings), np.array(self.forecast).reshape(-1, 1 + len(SERIES))
        ahead = forecast_steps(self.served.site, self.request.timestamp, now, points[:, 0], points[:, 1:])
        return Observation(self.request.timestamp, now, past, ahead)

    def notices(self) -> list[Notice]:
        return [
            *reading_warnings(self.served.site, self.request, self.state),
            *self._unfamiliar(),
            *self.served.notices,
        ]

    def clock_skew(self, tolerance_s: float) -> Iterator[Notice]:
        """An EMS may stamp a call with the start of its step, so a step's lag is none."""
        ahead_s = self.request.timestamp.timestamp() - time.time()
        if not -tolerance_s - 60 * self.served.site.step_minutes <= ahead_s <= tolerance_s:
            gap, side = timedelta(seconds=round(abs(ahead_s))), "ahead of" if ahead_s > 0 else "behind"
            message = f"timestamp is {gap} {side} the server's clock; it is used as sent."
            yield Notice(code="clock_skew", message=message)

    def row(
        self, answer: Answer, context: Context, solve_ms: float, *, replica: str, in_profile: bool
    ) -> DecisionRow:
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
            solve_ms=solve_ms,
            in_profile=in_profile,
            replica=replica,
            site_hash=self.served.definition_hash,
            site_definition=self.served.definition,
            idempotency_key=self.idempotency_key,
            request_hash=self._fingerprint() if self.idempotency_key else None,
            request=self.body,
            answer=answer.model_dump_json(),
            context=context.astype(CONTEXT_DTYPE).tobytes(),
            valid_ms=to_ms(answer.valid_until) - to_ms(answer.valid_from),
            grid_available=self.request.grid.get("available", True),
            fuel_cost=answer.costs.fuel,
            wear_cost=answer.costs.wear,
            unbalance_cost=answer.costs.unbalance,
        )

    def _unfamiliar(self) -> Iterator[Notice]:
        for series, value in zip(SERIES, self.readings, strict=True):
            low, high = self.served.training_ranges.get(series, (-math.inf, math.inf))
            margin = RANGE_MARGIN * max(high - low, abs(high))
            if value < low - margin or value > high + margin:
                message = f"{series} is {value:g}, and the model learned from {low:g} to {high:g}."
                yield Notice(code="out_of_training_range", message=message)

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
