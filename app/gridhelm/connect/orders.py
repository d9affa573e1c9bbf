"""The order in force: an answer's values or, while the service is lost, those of a row of its plan."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from gridhelm.connect.paths import Json, Values, flatten, takes_jobs
from gridhelm.connect.site import Asset, SiteFacts, is_on

FORCED_MODES = ("charge", "discharge")
CHARGING_MODES = ("charge", "charge_surplus", "self_consume")
DISCHARGING_MODES = ("discharge", "cover_load", "self_consume")
ROUNDING_KW = 1e-6
HOUR = timedelta(hours=1)
NOTABLE_SHARE = 0.25
"""Of a load's least power. A smaller mean stands for a few scenarios, or a few minutes."""


class NoOrderError(Exception):
    """The site must go to local control."""


@dataclass(frozen=True)
class Order:
    source: Literal["answer", "plan"]
    values: Values


def order_of_answer(answer: Values, request: Values) -> Order:
    return Order("answer", _completed(answer, request))


def order_of_plan(plan: list[Json], site: SiteFacts, request: Values, now: datetime) -> Order:
    """Nobody has checked a row against the readings, so it is followed only where that is safe."""
    rows = (r for r in plan if datetime.fromisoformat(r["start"]) <= now < datetime.fromisoformat(r["end"]))
    if (row := next(rows, None)) is None:
        raise NoOrderError("no plan covers this time")
    values = flatten(row)
    values["valid_from",], values["valid_until",] = values.pop(("start",)), values.pop(("end",))
    if not row.get("grid_band"):
        raise NoOrderError("a plan is not followed off the grid")
    for asset, unit in site.assets.items():
        if asset[0] == "generators" and _runs(values, request, asset, unit):
            raise NoOrderError(f"a plan does not start, run or stop generator {asset[1]}")
        if _would_pass_soc_limit(values, request, asset, unit):
            raise NoOrderError(f"battery {asset[1]} has reached its limit sooner than planned")
    is_curtailed = row["pv_kw"] < row["pv_available_kw"] - ROUNDING_KW
    values.setdefault(("pv_limit_kw",), row["pv_kw"] if is_curtailed else None)
    _drop_unlikely_powers(values, site)
    _add_set_points(values, site, request, now)
    return Order("plan", _completed(values, request))


def _completed(order: Values, request: Values) -> Values:
    """A load stops as soon as its job has its energy. `forced_kw` is for an inverter that takes modes."""
    values = dict(order)
    for path, value in order.items():
        asset = path[:-1]
        if path[-1] == "set_point_kw" and takes_jobs(path[0]) and not request.get((*asset, "energy_kwh")):
            values[path] = values[*asset, "power_kw"] = 0.0
        elif path[-1] == "mode" and path[0] == "batteries":
            values[*asset, "forced_kw"] = abs(order[*asset, "power_kw"]) if value in FORCED_MODES else 0.0
    return values


def _runs(row: Values, request: Values, generator: Asset, unit: Json) -> bool:
    runs_now = is_on(unit, request.get((*generator, "on")), request.get((*generator, "power_kw"), 0.0))
    return bool(runs_now or row.get((*generator, "on")))


def _would_pass_soc_limit(row: Values, request: Values, asset: Asset, unit: Json) -> bool:
    if (soc := request.get((*asset, "soc"))) is None or row.get((*asset, "mode")) not in FORCED_MODES:
        return False
    if row[*asset, "mode"] == "charge":
        return bool(soc >= min(unit["soc_max"], request.get((*asset, "soc_max"), 1.0)))
    return bool(soc <= max(unit["soc_min"], unit.get("backup_soc") or 0, request.get((*asset, "soc_min"), 0)))


def _drop_unlikely_powers(row: Values, site: SiteFacts) -> None:
    """A row's powers are means over scenarios, while its modes and switches are those of the likely one."""
    for asset in site.assets:
        if (power_kw := row.get((*asset, "power_kw"))) is None:
            continue
        if asset[0] == "generators":
            row[*asset, "power_kw"] = 0.0
        elif asset[0] == "batteries":
            mode = row.get((*asset, "mode"))
            is_allowed = mode in (DISCHARGING_MODES if power_kw > 0 else CHARGING_MODES)
            row[*asset, "power_kw"] = power_kw if is_allowed else 0.0


def _add_set_points(row: Values, site: SiteFacts, request: Values, now: datetime) -> None:
    """A row gives a load's mean power, which may lie below its minimum or between its steps.

    The load then runs at the next power that it can take, and ends sooner. It waits while the grid link
    has no room for that. A mean for a job that was only expected is no order.
    """
    loads = {
        asset: (unit, row.setdefault((*asset, "power_kw"), 0.0))  # a row leaves out a load with no job
        for asset, unit in site.assets.items()
        if takes_jobs(asset[0])
    }
    limit_kw = min(site.grid["import_limit_kw"], request.get(("grid", "import_limit_kw"), math.inf))
    room_kw = limit_kw - row["grid_kw",] + sum(mean_kw for _, mean_kw in loads.values())
    for asset, (unit, mean_kw) in loads.items():
        least_kw = max(unit["min_kw"], request.get((*asset, "min_kw"), 0.0))
        most_kw = min(unit["max_kw"], request.get((*asset, "max_kw"), math.inf))
        if row.pop((*asset, "expected"), False):
            row[*asset, "power_kw"] = row[*asset, "set_point_kw"] = 0.0
            continue
        wanted_kw = max(
            mean_kw * (mean_kw >= NOTABLE_SHARE * least_kw), _due_kw(row, request, asset, most_kw, now)
        )
        power_kw = row.get((*asset, "set_point_kw")) or max(least_kw, min(wanted_kw, most_kw))
        if step_kw := unit.get("step_kw"):
            power_kw = unit["min_kw"] + step_kw * math.ceil(
                (power_kw - unit["min_kw"]) / step_kw - ROUNDING_KW
            )
        is_wanted = wanted_kw > ROUNDING_KW and request.get((*asset, "energy_kwh"))
        fits = power_kw <= min(most_kw, room_kw) + ROUNDING_KW
        row[*asset, "set_point_kw"] = power_kw if is_wanted and fits else 0.0
        room_kw -= row[*asset, "set_point_kw"]


def _due_kw(row: Values, request: Values, load: Asset, most_kw: float, now: datetime) -> float:
    """What a job needs in the rest of this row, to finish at full power after it."""
    if (due := request.get((*load, "deadline"))) is None or (deadline := datetime.fromisoformat(due)) <= now:
        return 0.0
    end = min(deadline, datetime.fromisoformat(row["valid_until",]))
    lacking_kwh = request.get((*load, "energy_kwh"), 0.0) - most_kw * ((deadline - end) / HOUR)
    return float(lacking_kwh / ((end - now) / HOUR))
