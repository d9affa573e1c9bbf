"""What the demo's sites send. The plant does as it is told, and all readings are synthetic.

They are seeded by the date, so that a day is the same whenever the demo is started.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridhelm.assets.job_limits import ROUNDING_KWH
from gridhelm.assets.records import HOUR
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm.plant.synthetic import synthetic_readings
from gridhelm.registry.store import DEMO_DEPOT, DEMO_SITE
from gridhelm.runtime.answer import Answer

DAY = timedelta(days=1)
# One evening's outage shows what an unbalance looks like.
OUTAGE_AFTER = timedelta(days=1, hours=19)
OUT_OF_SERVICE = ("dg2", "dg3")

# From the first site's load, PV and prices to the depot's.
DEPOT_SCALE = np.array([0.1, 0.4, 0.04, 0.04])
PRICES_COME = time(13)
# Each evening the grid operator caps the depot's import.
CAP_FROM, CAP_UNTIL, CAP_KW = time(17), time(19), 30
# For each charger, the local hour at which its van comes, and for how many hours it stays.
VISITS = {"van1": (16, 14), "van2": (17, 13), "van3": (19, 12), "van4": (7, 9)}
VISIT_KWH = (20, 45)

Body: TypeAlias = dict[str, Any]


class Call(NamedTuple):
    request: DispatchRequest
    answer: Answer


def microgrid(site: Site, start: datetime, first: datetime, last: Call | None) -> Body:
    body = dict(zip(SERIES, _readings(site, start).tolist(), strict=True)) | _assets(site, last)
    if start == first + OUTAGE_AFTER:
        for name in OUT_OF_SERVICE:
            body["generators"][name]["available"] = False
    return body


def depot(site: Site, start: datetime, _: datetime, last: Call | None) -> Body:
    def readings(at: datetime) -> Body:
        load_kw, pv_kw, price, _ = (DEPOT_SCALE * _readings(site, at)).round(4).tolist()
        return {"load_kw": load_kw, "pv_kw": pv_kw, "import_price": price}

    local = start.astimezone(site.zone)
    known_until = datetime.combine(
        local.date() + DAY * (1 + (local.time() >= PRICES_COME)), time(), site.zone
    )
    step = site.step_length
    ahead = [start + k * step for k in range(1, (known_until - start) // step)]
    cap_day = local.date() + DAY * (local.time() >= CAP_UNTIL)
    cap_from, cap_until = (datetime.combine(cap_day, each, site.zone) for each in (CAP_FROM, CAP_UNTIL))
    return {
        **readings(start),
        **_assets(site, last),
        "forecast": [{"timestamp": at, "import_price": readings(at)["import_price"]} for at in ahead],
        "flexible_loads": dict(_jobs_left(last, start)) | dict(_arrivals(local)),
        "limits_ahead": [{"from": cap_from, "until": cap_until, "grid": {"import_limit_kw": CAP_KW}}],
    }


SCENARIOS: dict[str, Callable[[Site, datetime, datetime, Call | None], Body]] = {
    DEMO_SITE: microgrid,
    DEMO_DEPOT: depot,
}
"""From a site, a step's start, the simulation's start and the call before, to the request's readings."""


def _readings(site: Site, start: datetime) -> NDArray[np.float64]:
    midnight = datetime.combine(start.date(), time(), UTC)
    return _day(midnight, site.step_minutes)[(start - midnight) // site.step_length, :]


@lru_cache(maxsize=4)
def _day(midnight: datetime, step_minutes: int) -> NDArray[np.float64]:
    return synthetic_readings(
        midnight, DAY // timedelta(minutes=step_minutes), step_minutes, midnight.toordinal()
    )


def _assets(site: Site, last: Call | None) -> Body:
    """At first the generators run low and the batteries are half full."""
    if last is None:
        return {
            "generators": {g.name: {"power_kw": g.start_kw(site.step_hours) / 2} for g in site.generators},
            "batteries": {b.name: {"soc": 0.5} for b in site.batteries},
        }
    return {
        "generators": {name: point.model_dump() for name, point in last.answer.generators.items()},
        "batteries": {name: {"soc": point.soc_after} for name, point in last.answer.batteries.items()},
    }


def _jobs_left(last: Call | None, now: datetime) -> Iterator[tuple[str, Body]]:
    if last is None:
        return
    for name, job in last.request.flexible_loads.items():
        given_kwh = last.answer.flexible_loads[name].power_kw * ((now - last.answer.valid_from) / HOUR)
        if (owed_kwh := job["energy_kwh"] - given_kwh) > ROUNDING_KWH and job["deadline"] > now:
            yield name, {"energy_kwh": owed_kwh, "deadline": job["deadline"]}


def _arrivals(local: datetime) -> Iterator[tuple[str, Body]]:
    for name, (hour, stay_hours) in VISITS.items():
        if local.time() == time(hour):
            energy_kwh = int(np.random.default_rng([local.toordinal(), hour]).integers(*VISIT_KWH))
            yield name, {"energy_kwh": energy_kwh, "deadline": local + stay_hours * HOUR}
