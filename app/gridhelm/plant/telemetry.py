"""From what an EMS sent to a State: noise is forgiven, and what cannot be right is refused by name."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, datetime
from itertools import pairwise

from gridhelm.assets import KINDS
from gridhelm.assets.readings import LEAST_NOISE_KW, WATTS_FACTOR, checked_kw
from gridhelm.errors import FieldError as FieldError
from gridhelm.plant.clock import decision_start, step_start
from gridhelm.plant.decision import Notice
from gridhelm.plant.events import at_time
from gridhelm.plant.limits_ahead import read_windows, window_warnings
from gridhelm.plant.request import DispatchRequest, ForecastPoint
from gridhelm.plant.schedule import scheduled
from gridhelm.plant.site import MAX_KW, Grid, Site
from gridhelm.plant.state import SERIES, State

GROWTH_OVER_PEAK = 3
NOISE_SHARE = 0.02
WILD_PRICE_FACTOR, SHARE_OF_UNBALANCE_COST = 50, 0.002
USUAL_YEARS = range(2000, 2100)
IMPORT_PRICE, EXPORT_PRICE = 1 + SERIES.index("import_price"), 1 + SERIES.index("export_price")
"""In a forecast row, which begins with its time."""


@dataclass(frozen=True, slots=True)
class Plausible:
    """The range of powers that a site can really measure."""

    lowest_kw: float
    highest_kw: Mapping[str, float]

    @classmethod
    def of(cls, site: Site, seen: Mapping[str, tuple[float, float]]) -> "Plausible":
        """PV has no rating and may dwarf all other supply, so what can absorb it counts, as does history."""
        absorbed_kw = sum(b.charge_limit_kw for b in site.batteries)
        absorbed_kw += site.grid.export_limit_kw if site.grid else 0.0
        size_kw = max(site.supply_kw, absorbed_kw)
        highest_kw = {}
        for series, scale_kw in (("load_kw", site.supply_kw), ("pv_kw", size_kw)):
            peak_kw = seen[series][1] if series in seen else 0.0
            ceiling_kw = max(WATTS_FACTOR * scale_kw, GROWTH_OVER_PEAK * peak_kw) if scale_kw else MAX_KW
            highest_kw[series] = ceiling_kw
        return cls(-max(LEAST_NOISE_KW, NOISE_SHARE * size_kw), highest_kw)


ANY_POWER = Plausible(-math.inf, {"load_kw": math.inf, "pv_kw": math.inf})


def read_state(site: Site, request: DispatchRequest, plausible: Plausible) -> State:
    if request.timestamp.year in (MINYEAR, MAXYEAR) and site.demand_charges:
        raise FieldError("timestamp", "lies in no billing period; is the clock set?")
    import_price, export_price = _prices(site, request)
    start = decision_start(site, request.timestamp)
    assets = {name: value for kind in KINDS for name, value in kind.read(site, request).items()}
    state = State(
        time=request.timestamp,
        limits_ahead=read_windows(site, request.limits_ahead) + scheduled(site, request.timestamp),
        load_kw=_metered_kw("load_kw", request.load_kw, plausible),
        pv_kw=max(0.0, _metered_kw("pv_kw", request.pv_kw, plausible)),
        import_price=import_price + site.fee_at(start),
        export_price=export_price,
        **assets,
    )
    return state.in_force() if start == state.time else at_time(site, state, start)


def read_forecast(site: Site, request: DispatchRequest, plausible: Plausible) -> list[list[float]]:
    """Rows of a Unix time and SERIES, in time order, with NaN for what is not given."""
    rows: dict[float, list[float]] = {}
    for position, point in enumerate(request.forecast or ()):
        time_s = point["timestamp"].timestamp()
        row = [time_s, *_forecast_values(position, point, plausible)]
        rows[time_s] = _merged(position, rows[time_s], row) if time_s in rows else row
    factor = site.grid.export_factor if site.grid else None
    for row in rows.values():
        if site.grid is None:
            row[IMPORT_PRICE] = row[EXPORT_PRICE] = math.nan
        elif math.isnan(row[EXPORT_PRICE]) and factor is not None:
            row[EXPORT_PRICE] = factor * row[IMPORT_PRICE]
    return [rows[time_s] for time_s in sorted(rows)]


def reading_warnings(site: Site, request: DispatchRequest, state: State) -> Iterator[Notice]:
    """Readings that are used as they are, but that someone should look at."""
    if request.timestamp.year not in USUAL_YEARS:
        yield Notice(code="odd_timestamp", message=f"The year is {request.timestamp.year}: is the clock set?")
    if state.load_kw < 0:
        yield Notice(
            code="negative_load", message=f"load_kw is {state.load_kw:g}; it should be gross consumption."
        )
    if request.limits_ahead:
        yield from window_warnings(
            site, read_windows(site, request.limits_ahead), state.time, state.end(site)
        )
    for kind in KINDS:
        yield from kind.reading_warnings(site, request, state)


def _metered_kw(series: str, reading: float | dict[str, float], plausible: Plausible) -> float:
    power_kw = sum(reading.values()) if isinstance(reading, dict) else reading
    return checked_kw(series, power_kw, plausible.lowest_kw, plausible.highest_kw[series])


def _prices(site: Site, request: DispatchRequest) -> tuple[float, float]:
    """Means over what is left of the step. A sent price wins, then the tariff's, then the export factor."""
    if site.grid is None:
        return 0.0, 0.0
    import_price = _price(site, site.grid, request, "import_price")
    if import_price is None:
        raise FieldError("import_price", "a number is required for a site with a grid and no tariff")
    export_price, factor = _price(site, site.grid, request, "export_price"), site.grid.export_factor
    if export_price is None:
        if factor is None:
            raise FieldError("export_price", "is required, as the site file has no export_price_factor")
        export_price = factor * import_price
    if not request.forecast:
        return import_price, export_price
    start = decision_start(site, request.timestamp)
    end = step_start(site, start) + site.step_length
    most = WILD_PRICE_FACTOR * max(abs(import_price), abs(export_price), usual_price(site))
    within = [point for point in request.forecast if start < point["timestamp"] < end]
    bought = {
        p["timestamp"]: p["import_price"] for p in within if abs(p.get("import_price", math.inf)) <= most
    }
    sold = {} if factor is None else {time: factor * price for time, price in bought.items()}
    sold |= {
        p["timestamp"]: p["export_price"] for p in within if abs(p.get("export_price", math.inf)) <= most
    }
    return _mean_price(import_price, bought, start, end), _mean_price(export_price, sold, start, end)


def usual_price(site: Site) -> float:
    """It stands in for the usual daily peak price until a day is known, as the price now may be near 0."""
    return SHARE_OF_UNBALANCE_COST * site.unbalance_cost_per_kwh


def _mean_price(now: float, changes: dict[datetime, float], start: datetime, end: datetime) -> float:
    if not changes:
        return now
    prices = [(start, now), *sorted(changes.items()), (end, math.nan)]
    return round(
        sum(price * ((until - since) / (end - start)) for (since, price), (until, _) in pairwise(prices)), 12
    )


def _price(site: Site, grid: Grid, request: DispatchRequest, series: str) -> float | None:
    sent: float | None = getattr(request, series)
    if sent is None and series in request.model_fields_set:
        raise FieldError(series, "is null; send a number, or leave it out")
    if sent is None and (tariff := grid.tariffs.get(series)):
        start = step_start(site, decision_start(site, request.timestamp))
        return float(tariff.step_prices(site.zone, site.step_minutes, start.timestamp(), 1)[0])
    return sent


def _forecast_values(position: int, point: ForecastPoint, plausible: Plausible) -> list[float]:
    values = [math.nan, math.nan, point.get("import_price", math.nan), point.get("export_price", math.nan)]
    for column, power_kw in enumerate((point.get("load_kw"), point.get("pv_kw"))):
        if power_kw is not None:
            series = SERIES[column]
            field = f"forecast[{position}].{series}"
            values[column] = max(
                0.0, checked_kw(field, power_kw, plausible.lowest_kw, plausible.highest_kw[series])
            )
    return values


def _merged(position: int, earlier: list[float], later: list[float]) -> list[float]:
    """Series from several sources may each bring their own point for one time."""
    for series, first, second in zip(SERIES, earlier[1:], later[1:], strict=True):
        if abs(first - second) > 0:
            raise FieldError(
                f"forecast[{position}].{series}", "an earlier point gives another value for this time"
            )
    return [second if math.isnan(first) else first for first, second in zip(earlier, later, strict=True)]
