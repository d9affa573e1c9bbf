"""`gridhelm connect --check`: one look at the readings and one dry run. Nothing is stored or written."""

import json
import math
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from gridhelm.client import GridhelmError
from gridhelm.connect.adapter import Adapter, AdapterError
from gridhelm.connect.balance import judge_balance
from gridhelm.connect.mapping import Target
from gridhelm.connect.orders import order_of_answer
from gridhelm.connect.paths import FORECAST, PRICES, Json, Values, dotted, flatten, names_under
from gridhelm.connect.readings import Reading, Snapshot
from gridhelm.connect.request import Draft, RequestBuilder, lacks_prices_ahead, point_at, series_of
from gridhelm.connect.service import Service
from gridhelm.connect.site import SiteFacts
from gridhelm.connect.writer import value_for

POINTS_SHOWN = 3
PRICE_TOLERANCE = 0.05


class Check:
    def __init__(self, service: Service, adapter: Adapter, targets: list[Target], listen_s: float) -> None:
        self._service, self._adapter, self._targets, self._listen_s = service, adapter, targets, listen_s
        self.problems: list[str] = []

    def lines(self) -> Iterator[str]:
        try:
            yield from self._findings(self._service.facts())
        except GridhelmError as error:
            self.problems.append(f"the service: {error}")
        yield ""
        yield from (f"problem: {problem}" for problem in self.problems)
        yield "Nothing was stored or written." + ("" if self.problems else " No problem was found.")

    def _findings(self, site: SiteFacts) -> Iterator[str]:
        if self._listen_s:
            yield f"Listening for {self._listen_s:g} s..."
            time.sleep(self._listen_s)
        now = datetime.now(UTC)
        snapshot = self._adapter.read(now.astimezone(site.zone))
        draft = RequestBuilder(site, self._listen_s, now).build(snapshot.readings, {}, now)
        self.problems += [*snapshot.problems, *draft.faults, *draft.problems]
        yield from _reading_lines(snapshot)
        yield ""
        yield from self._forecast_lines(draft.values, site, now)
        if not draft.faults:
            measured = {
                path: reading.value for path, reading in snapshot.readings.items() if not reading.fault
            }
            is_sound, verdict = judge_balance(measured, site)
            self.problems += [] if is_sound else ["the power balance does not close"]
            yield verdict
            yield from self._dry_run(draft, now)

    def _forecast_lines(self, request: Values, site: SiteFacts, now: datetime) -> Iterator[str]:
        for name in names_under(FORECAST):
            series = series_of(request.get(FORECAST, []), name)
            if ahead := [point for point in series if point[0] > now]:
                values, last = [value for _, value in ahead], ahead[-1][0].astimezone(site.zone)
                span = f"from {min(values):g} to {max(values):g}"
                yield f"{name} ahead: {len(ahead)} points up to {last:%a %H:%M}, {span}."
            listed = point_at(series, now) if name in PRICES else None
            if listed and not math.isclose(listed[1], request[name,], rel_tol=PRICE_TOLERANCE, abs_tol=1e-3):
                self.problems.append(
                    f"{name} reads {request[name,]:g}, but its forecast says {listed[1]:g} for now; "
                    "both must have the same unit, tax and fees"
                )
        is_priced_by_file = site.grid.get("tariff") and not any(
            map(request.get, [(name,) for name in PRICES])
        )
        if site.grid and not is_priced_by_file and lacks_prices_ahead(request, now):
            yield "No prices ahead were found, so gridhelm will guess them from past days."
            if site.grid.get("day_ahead_prices"):
                self.problems.append("no prices ahead were found, though the site file has day_ahead_prices")

    def _dry_run(self, draft: Draft, now: datetime) -> Iterator[str]:
        body = draft.body(self._service.site, now)
        yield f"\nRequest:\n{_shortened(body)}"
        answer = self._service.dispatch(body, dry_run=True)
        yield f"\nAnswer:\n{_shortened(answer)}"
        order = order_of_answer(flatten(answer), draft.values)
        for target in self._targets:
            try:
                value = value_for(target, order, self._adapter)
                written = json.dumps(target.local if value is None else value)
                yield f"With --write, {target.address} would get {written}."
            except (ValueError, AdapterError) as error:
                self.problems.append(f"{target.address}: {error}")


def _reading_lines(snapshot: Snapshot) -> Iterator[str]:
    rows = [("Reading", "Value", "Age", "From")]
    rows += [
        (dotted(path), _value(each), _age(each), each.origin) for path, each in snapshot.readings.items()
    ]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for name, value, age, origin in rows:
        yield f"{name:<{widths[0]}}  {value:>{widths[1]}}  {age:>{widths[2]}}  {origin}"


def _value(reading: Reading) -> str:
    value: Any = reading.value
    if reading.fault:
        return "unusable"
    return (
        f"{len(value)} entries"
        if isinstance(value, list)
        else f"{value:g}"
        if isinstance(value, float)
        else str(value)
    )


def _age(reading: Reading) -> str:
    return "-" if reading.age_s is None else f"{reading.age_s:.0f} s"


def _shortened(body: Json) -> str:
    """One line for each field, and only the first points of a forecast."""
    lines = []
    for name, value in body.items():
        more = len(value) - POINTS_SHOWN if (name,) == FORECAST else 0
        text = json.dumps(value[:POINTS_SHOWN] if more > 0 else value, ensure_ascii=False)
        lines.append(f"  {name}: {text}" + (f" and {more} more" if more > 0 else ""))
    return "\n".join(lines)
