"""The order, the plan, the saving and the problem flag as states of Home Assistant's entities."""

import re
from datetime import datetime
from typing import Any
from urllib.parse import quote

from gridhelm.connect.adapter import Report
from gridhelm.connect.paths import FieldPath, Json, dotted, flatten
from gridhelm.connect.units import OWN_UNITS, quantity_of

SITE_WIDE = ("grid_band", "grid_kw", "pv_limit_kw", "unbalance_kw")
"""Besides these, each asset's values become entities."""
PLANNED = ("power_kw", "expected", "soc_after", "mode", "target_c", "temperature_c")
DEVICE_CLASSES = {"power": "power", "temperature": "temperature"}


class Entities:
    def __init__(self, site: str) -> None:
        self._site = site
        self._ordered: dict[FieldPath, None] = {}
        self._plan: tuple[list[Json] | None, Json] = None, {}

    def states(self, report: Report, now: datetime) -> dict[str, Json]:
        """By entity. What the order in force does not have is unavailable."""
        ordered = report.order.values if report.order else {}
        values = {path: value for path, value in ordered.items() if _is_shown(path)}
        self._ordered |= dict.fromkeys(values)
        order = dict(self._order_state(path, value) for path, value in (self._ordered | values).items())
        warnings = [warning["message"] for warning in ordered.get(("warnings",), [])]
        control = dict(
            [self._state("sensor", "control", report.control, source=report.order and report.order.source)]
        )
        minute = now.replace(second=0, microsecond=0).isoformat()
        others = [
            self._state(
                "binary_sensor",
                "problem",
                bool(report.problems),
                device_class="problem",
                problems=report.problems,
                warnings=warnings,
            ),
            self._state("sensor", "heartbeat", minute, device_class="timestamp"),
        ]
        if report.plan:
            if report.plan is not self._plan[0]:
                self._plan = report.plan, _columns(report.plan)
            others.append(
                self._state(
                    "sensor", "plan", report.plan[-1]["end"], device_class="timestamp", **self._plan[1]
                )
            )
        if report.saving is not None:
            others.append(
                self._state(
                    "sensor",
                    "saving",
                    round(report.saving, 2),
                    device_class="monetary",
                    unit_of_measurement=report.currency,
                )
            )
        return (order | control if report.order else control | order) | dict(others)

    def _order_state(self, path: FieldPath, value: Any) -> tuple[str, Json]:
        quantity = quantity_of(path[-1]) or ""
        return self._state(
            "sensor",
            " ".join(path[1:] if len(path) == 3 else path),
            round(value, 4) if isinstance(value, float) else value,
            unit_of_measurement=OWN_UNITS.get(quantity),
            device_class=DEVICE_CLASSES.get(quantity),
        )

    def _state(self, domain: str, name: str, state: Any, **attributes: Any) -> tuple[str, Json]:
        title = f"gridhelm {self._site} {name}"
        slug = re.sub(r"[^a-z0-9]+", "_", quote(re.sub(r"\W", "_", title)).lower()).strip("_")
        words = {True: "on", False: "off", None: "unavailable"}
        known = {key: value for key, value in attributes.items() if value is not None}
        return f"{domain}.{slug}", {
            "state": words[state] if state is None or isinstance(state, bool) else state,
            "attributes": {"friendly_name": title.replace("_", " "), **known},
        }


def _is_shown(path: FieldPath) -> bool:
    return (len(path) == 3 and path[0] != "demand_meter") or (path[0] in SITE_WIDE and path != ("grid_band",))


def _columns(plan: list[Json]) -> Json:
    """One list for each value, as the recorder keeps at most 16 kB of an entity's attributes."""
    rows = [flatten(row) for row in plan]
    paths = dict.fromkeys(path for row in rows for path in row if len(path) == 1 or path[-1] in PLANNED)
    return {dotted(path): [_rounded(row.get(path)) for row in rows] for path in paths}


def _rounded(value: Any) -> Any:
    return round(value, 3) if isinstance(value, float) else value
