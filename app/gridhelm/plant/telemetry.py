"""From what an EMS sent to a State: noise is forgiven, and what cannot be right is refused by name."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from gridhelm.plant.decision import Notice
from gridhelm.plant.errors import InputError, suggestion
from gridhelm.plant.request import DispatchRequest, ForecastPoint, GeneratorReading
from gridhelm.plant.site import MAX_KW, Generator, Site
from gridhelm.plant.state import SERIES, BatteryState, GeneratorState, GridState, State

ON_SHARE_OF_RATING = 0.02
WATTS_FACTOR = 10
GROWTH_OVER_PEAK = 3
NOISE_SHARE = 0.02
LEAST_NOISE_KW = 0.5
SOC_ROUNDING = 1e-6
USUAL_YEARS = range(2000, 2100)


class FieldError(InputError):
    def __init__(self, field: str, reason: str) -> None:
        super().__init__(f"{field}: {reason}")
        self.field, self.reason = field, reason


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
    _match_assets("generators", request.generators, [g.name for g in site.generators])
    _match_assets("batteries", request.batteries, [b.name for b in site.batteries])
    import_price, export_price = _prices(site, request)
    return State(
        load_kw=_metered_kw("load_kw", request.load_kw, plausible),
        pv_kw=max(0.0, _metered_kw("pv_kw", request.pv_kw, plausible)),
        import_price=import_price,
        export_price=export_price,
        generators={g.name: _generator_state(g, request.generators[g.name]) for g in site.generators},
        batteries={b.name: BatteryState(**request.batteries[b.name]) for b in site.batteries},
        grid=GridState(**request.grid),
    )


def read_forecast(site: Site, request: DispatchRequest, plausible: Plausible) -> list[list[float]]:
    """Rows of a Unix time and SERIES, in time order, with NaN for what is not given."""
    rows: dict[float, list[float]] = {}
    for position, point in enumerate(request.forecast or ()):
        time_s = point["timestamp"].timestamp()
        row = [time_s, *_forecast_values(position, point, plausible)]
        rows[time_s] = _merged(position, rows[time_s], row) if time_s in rows else row
    for row in rows.values():
        if site.grid is None:
            row[3] = row[4] = math.nan
        elif math.isnan(row[4]) and (factor := _export_factor(site)) is not None:
            row[4] = factor * row[3]
    return [rows[time_s] for time_s in sorted(rows)]


def reading_warnings(site: Site, request: DispatchRequest, state: State) -> Iterator[Notice]:
    """Readings that are used as they are, but that someone should look at."""
    if request.timestamp.year not in USUAL_YEARS:
        yield Notice(code="odd_timestamp", message=f"The year is {request.timestamp.year}: is the clock set?")
    if state.load_kw < 0:
        yield Notice(
            code="negative_load", message=f"load_kw is {state.load_kw:g}; it should be gross consumption."
        )
    for battery in site.batteries:
        now = state.batteries[battery.name]
        low = max(battery.soc_min, now.soc_min or 0.0)
        high = battery.soc_max if now.soc_max is None else min(battery.soc_max, now.soc_max)
        if not low - SOC_ROUNDING <= now.soc <= high + SOC_ROUNDING:
            message = (
                f"{battery.name}: SOC {now.soc:g} is outside {low:g} to {high:g}; it moves no further out."
            )
            yield Notice(code="soc_out_of_range", message=message)
    for generator in site.generators:
        power_kw, on = request.generators[generator.name]["power_kw"], state.generators[generator.name].on
        low_kw, high_kw = (generator.min_kw, generator.max_kw) if on else (0.0, 0.0)
        noise_kw = ON_SHARE_OF_RATING * generator.max_kw
        if not low_kw - noise_kw <= power_kw <= high_kw + noise_kw:
            message = f"{generator.name} is {'on' if on else 'off'} and measures {power_kw:g} kW."
            yield Notice(code="generator_out_of_range", message=message)


def _match_assets(kind: str, sent: Collection[str], known: list[str]) -> None:
    for name in sent:
        if name not in known:
            raise FieldError(
                f"{kind}.{name[:64]}", f"the site has no such asset{suggestion(name[:64], known)}"
            )
    for name in known:
        if name not in sent:
            raise FieldError(
                f"{kind}.{name}", "is missing; send every asset, with `available: false` if it is out"
            )


def _metered_kw(series: str, reading: float | dict[str, float], plausible: Plausible) -> float:
    power_kw = sum(reading.values()) if isinstance(reading, dict) else reading
    return _checked_kw(series, power_kw, plausible.lowest_kw, plausible.highest_kw[series])


def _checked_kw(field: str, power_kw: float, lowest_kw: float, highest_kw: float) -> float:
    if power_kw > highest_kw:
        raise FieldError(field, f"{power_kw:g} is above {highest_kw:g} kW; it looks like watts, send kW")
    if power_kw < lowest_kw:
        raise FieldError(field, f"{power_kw:g} kW is too far below 0 for meter noise; check the sign")
    return power_kw


def _generator_state(generator: Generator, reading: GeneratorReading) -> GeneratorState:
    field = f"generators.{generator.name}"
    if generator.has_timers and "minutes_in_state" not in reading and reading.get("available", True):
        raise FieldError(f"{field}.minutes_in_state", "is required for a unit with a minimum up or down time")
    # An engine that is being motored draws real power, up to a fair share of its rating.
    lowest_kw, highest_kw = -max(LEAST_NOISE_KW, generator.max_kw / 5), WATTS_FACTOR * generator.max_kw
    power_kw = _checked_kw(f"{field}.power_kw", reading["power_kw"], lowest_kw, highest_kw)
    on = reading.get("on", power_kw > ON_SHARE_OF_RATING * generator.max_kw)
    return GeneratorState.model_validate({**reading, "on": on, "power_kw": max(0.0, power_kw) if on else 0.0})


def _prices(site: Site, request: DispatchRequest) -> tuple[float, float]:
    if site.grid is None:
        return 0.0, 0.0
    if request.import_price is None:
        raise FieldError("import_price", "a number is required for a site with a grid")
    if request.export_price is not None:
        return request.import_price, request.export_price
    if "export_price" in request.model_fields_set:
        raise FieldError("export_price", "is null; send a number, or leave it out")
    if (factor := _export_factor(site)) is None:
        raise FieldError("export_price", "is required, as the site file has no export_price_factor")
    return request.import_price, factor * request.import_price


def _export_factor(site: Site) -> float | None:
    """What turns an import price into the export price, if anything does."""
    if site.grid and site.grid.export_price_factor is not None:
        return site.grid.export_price_factor
    return None if site.grid and site.grid.export_limit_kw else 0.0


def _forecast_values(position: int, point: ForecastPoint, plausible: Plausible) -> list[float]:
    values = [math.nan, math.nan, point.get("import_price", math.nan), point.get("export_price", math.nan)]
    for column, power_kw in enumerate((point.get("load_kw"), point.get("pv_kw"))):
        if power_kw is not None:
            series = SERIES[column]
            field = f"forecast[{position}].{series}"
            values[column] = max(
                0.0, _checked_kw(field, power_kw, plausible.lowest_kw, plausible.highest_kw[series])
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
