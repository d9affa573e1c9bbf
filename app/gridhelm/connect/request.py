"""From readings to a request, with what only a running loop knows: jobs, timers and a capped inverter."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from gridhelm.connect.jobs import JobCounter
from gridhelm.connect.paths import (
    FORECAST,
    JOB_TERMS,
    PRICES,
    PV_CAPPED,
    FieldPath,
    Json,
    Values,
    dotted,
    field_at,
    is_job_term,
    names_under,
    nest,
)
from gridhelm.connect.readings import STALE_AFTER_PERIODS, Reading, number_in
from gridhelm.connect.site import Asset, SiteFacts, is_on
from gridhelm.errors import suggestion

CAP_TOLERANCE, CAP_TOLERANCE_KW = 0.05, 0.05
RESTORE_WITHIN = timedelta(hours=1)


@dataclass
class Draft:
    values: Values = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    """With any of these, no call is made."""
    problems: list[str] = field(default_factory=list)

    def body(self, site: str, now: datetime) -> Json:
        return {"site": site, "timestamp": now.isoformat(), **nest(self.values)}


class RequestBuilder:
    def __init__(self, site: SiteFacts, every_s: float, now: datetime) -> None:
        self.site = site
        self._jobs: dict[Asset, JobCounter] = defaultdict(JobCounter)
        self._switched: dict[Asset, tuple[bool, datetime]] = {}
        self._last_good: Values = {}
        if site.last_request and timedelta(0) <= now - site.last_sent_at <= RESTORE_WITHIN:
            self._restore(now + STALE_AFTER_PERIODS * timedelta(seconds=every_s))

    def build(self, readings: dict[FieldPath, Reading], ordered: Values, now: datetime) -> Draft:
        """`ordered` is the order in force. It stands in for the power of a load that has no meter."""
        draft = Draft()
        by_asset: dict[Asset, dict[str, Reading]] = defaultdict(dict, {asset: {} for asset in self._jobs})
        for path, reading in readings.items():
            if len(path) == 3 and isinstance(self.site.definition.get(path[0]), list):
                by_asset[path[0], path[1]][path[2]] = reading
            elif path[:-1] in readings:
                draft.faults.append(f"{dotted(path[:-1])} comes both as one number and as named meters")
            else:
                _take(draft, path, reading)
        for asset, own in by_asset.items():
            if asset in self.site.assets:
                self._add_asset(draft, asset, own, ordered, now)
            else:
                names = [name for kind, name in self.site.assets if kind == asset[0]]
                draft.problems.append(
                    f"{dotted(asset)}: the site has no such asset{suggestion(asset[1], names)}"
                )
        heard = {path[0] for path in readings}
        draft.faults += [f"{name}: no reading yet" for name in ("load_kw", "pv_kw") if name not in heard]
        _add_prices_of_forecast(draft.values, now)
        _add_pv_capped(draft.values, ordered)
        return draft

    def _add_asset(
        self, draft: Draft, asset: Asset, readings: dict[str, Reading], ordered: Values, now: datetime
    ) -> None:
        good = {name: reading.value for name, reading in readings.items() if not reading.fault}
        self._last_good |= {(*asset, name): value for name, value in good.items()}
        ordered_kw = ordered.get((*asset, "set_point_kw"), ordered.get((*asset, "power_kw")))
        power_kw = float(good.get("power_kw", ordered_kw) or 0.0)
        known = self._timer(asset, good.get("on"), power_kw, now)
        is_needed = good.get("available") is not False
        if is_job_term((*asset, "energy_kwh")):
            if (job := self._job(draft, asset, readings, power_kw, now)) is None:
                return
            readings = {name: reading for name, reading in readings.items() if name not in JOB_TERMS}
            known |= job | {"power_kw": power_kw}
            is_needed = job["energy_kwh"] > 0
        draft.values |= {(*asset, name): value for name, value in known.items()}
        for name, reading in readings.items():
            if is_needed or not reading.fault:
                _take(draft, (*asset, name), reading)
        if good.get("available") is False:
            self._fill_for_absent_unit(draft.values, asset)

    def _job(
        self, draft: Draft, asset: Asset, readings: dict[str, Reading], power_kw: float, now: datetime
    ) -> Json | None:
        counter = self._jobs[asset]
        counter.update(readings, power_kw, now)
        if counter.terms.get("plugged_in", True):
            faults = {name: readings[name].fault for name in JOB_TERMS if name in readings}
            draft.problems += [f"{dotted(asset)}.{name}: {fault}" for name, fault in faults.items() if fault]
        if counter.lacks_deadline:
            draft.problems.append(f"{dotted(asset)}: its job waits for a deadline")
        return counter.job(now)

    def _timer(self, asset: Asset, on: bool | None, power_kw: float, now: datetime) -> Json:
        """A unit first seen counts as just switched, so that no minimum time is cut short."""
        unit = self.site.assets[asset]
        if not (unit.get("min_up_minutes") or unit.get("min_down_minutes")):
            return {}
        on = is_on(unit, on, power_kw)
        if self._switched.get(asset, (None,))[0] != on:
            self._switched[asset] = on, now
        minutes = max(0.0, (now - self._switched[asset][1]).total_seconds() / 60)
        return {"minutes_in_state": round(minutes, 3)} if field_at((*asset, "minutes_in_state")) else {}

    def _fill_for_absent_unit(self, values: Values, asset: Asset) -> None:
        """A unit that is out, or a car that is away, must still be named with its last known state."""
        for name in names_under(asset):
            if (known := field_at(path := (*asset, name))) and known.is_required:
                last = self._last_good.get(path, self.site.last_sent(asset).get(name, 0.0))
                values.setdefault(path, 0.0 if name == "power_kw" else last)

    def _restore(self, until: datetime) -> None:
        """The connector keeps no file: after a restart, it goes on from the service's last request."""
        sent_at = self.site.last_sent_at
        for asset, unit in self.site.assets.items():
            sent = dict(self.site.last_sent(asset))
            if "deadline" in sent:
                sent["deadline"] = datetime.fromisoformat(sent["deadline"]).astimezone(UTC).isoformat()
            if "energy_kwh" in sent:
                self._jobs[asset] = JobCounter.restore(sent, sent_at, until)
            if "minutes_in_state" in sent:
                on = is_on(unit, sent.get("on"), sent.get("power_kw", 0.0))
                self._switched[asset] = on, sent_at - timedelta(minutes=min(sent["minutes_in_state"], 1e6))


def series_of(points: list[Any], name: str) -> list[tuple[datetime, float]]:
    """In time order. What is no proper point is left for the service to refuse by name."""
    series = []
    for point in points:
        try:
            time, value = datetime.fromisoformat(point["timestamp"]), number_in(point[name])
        except (KeyError, TypeError, ValueError):
            continue
        if time.tzinfo and value is not None:
            series.append((time, value))
    return sorted(series)


def point_at(series: list[tuple[datetime, float]], now: datetime) -> tuple[datetime, float] | None:
    """The last point holds for as long as the one before it."""
    begun = [point for point in series if point[0] <= now]
    if len(series) < 2 or not begun or now - series[-1][0] >= series[-1][0] - series[-2][0]:
        return None
    return begun[-1]


def lacks_prices_ahead(request: Values, now: datetime) -> bool:
    return not any(time > now for time, _ in series_of(request.get(FORECAST, []), "import_price"))


def _take(draft: Draft, path: FieldPath, reading: Reading) -> None:
    if (known := field_at(path)) and known.is_sent:
        if reading.fault:
            draft.faults.append(f"{dotted(path)}: {reading.fault}")
        else:
            draft.values[path] = reading.value


def _add_prices_of_forecast(values: Values, now: datetime) -> None:
    for name in PRICES:
        if (name,) not in values and (point := point_at(series_of(values.get(FORECAST, []), name), now)):
            values[name,] = point[1]


def _add_pv_capped(values: Values, ordered: Values) -> None:
    """A reading that sits at the ordered cap is the inverter's output, and more may be available."""
    if (cap_kw := ordered.get(("pv_limit_kw",))) is not None:
        pv_kw = sum(value for path, value in values.items() if path[0] == "pv_kw")
        if abs(pv_kw - cap_kw) <= CAP_TOLERANCE * cap_kw + CAP_TOLERANCE_KW:
            values.setdefault(PV_CAPPED, True)
