"""Builders of small sites and states in round numbers. Any keyword overrides a default."""

from datetime import datetime, timedelta

from gridhelm.assets.heat.store import HeatStore
from gridhelm.plant.decision import Decision, GeneratorSetPoint
from gridhelm.plant.site import Battery, DemandCharge, FlexibleLoad, Generator, Grid, Pv, Site
from gridhelm.plant.state import SOME_MONDAY, State, cold_state

CURTAILABLE = Pv(curtailable=True)


def grid(**keys) -> Grid:
    return Grid(**{"import_limit_kw": 100, "export_limit_kw": 100} | keys)


def generator(name="gen", **keys) -> Generator:
    return Generator(**{"name": name, "max_kw": 100, "cost_b": 0.3} | keys)


def battery(name="ess", **keys) -> Battery:
    """100 kWh, 50 kW, and no losses."""
    defaults = {
        "name": name,
        "capacity_kwh": 100,
        "charge_limit_kw": 50,
        "discharge_limit_kw": 50,
        "soc_min": 0,
        "soc_max": 1,
        "charge_efficiency": 1,
        "discharge_efficiency": 1,
    }
    return Battery(**defaults | keys)


def load(name="car", **keys) -> FlexibleLoad:
    return FlexibleLoad(**{"name": name, "max_kw": 10} | keys)


def store(name="tank", **keys) -> HeatStore:
    """A heater of 4 kW, 0.5 kWh for each degree, a band of 40 to 60 °C, and no loss."""
    defaults = {"name": name, "max_kw": 4, "kwh_per_degree": 0.5, "loss_kw_per_degree": 0, "ambient_c": 20}
    return HeatStore(**defaults | {"min_c": 40, "max_c": 60, "discomfort_cost_per_degree_hour": 1} | keys)


def charge(name="peak", **keys) -> DemandCharge:
    return DemandCharge(**{"name": name, "price_per_kw": None if "tiers" in keys else 10} | keys)


def site(*assets, **keys) -> Site:
    """Hourly, with the given grid, PV and units. Without a grid it is an island."""
    defaults = {
        "name": "test",
        "timezone": "UTC",
        "step_minutes": 60,
        "unbalance_cost_per_kwh": 10,
        "grid": next((each for each in assets if isinstance(each, Grid)), None),
        "pv": next((each for each in assets if isinstance(each, Pv)), Pv()),
        "generators": [each for each in assets if isinstance(each, Generator)],
        "batteries": [each for each in assets if isinstance(each, Battery)],
        "flexible_loads": [each for each in assets if isinstance(each, FlexibleLoad)],
        "heat_stores": [each for each in assets if isinstance(each, HeatStore)],
    }
    return Site(**defaults | keys)


def state(of: Site, **keys) -> State:
    """A cold plant, but for readings and assets by name: `state(s, load_kw=5, ess={"soc": 0.5})`."""
    fields = cold_state(of).model_dump()
    for assets in (fields["generators"], fields["batteries"], fields["heat_stores"]):
        for name in assets:
            assets[name] |= keys.pop(name, {})
    fields["flexible_loads"] = {f.name: keys.pop(f.name) for f in of.flexible_loads if f.name in keys}
    return State.model_validate(fields | keys)


def at(hours: float) -> datetime:
    """From the start of a cold plant in UTC, which is midnight before Monday 1 January."""
    return SOME_MONDAY + timedelta(hours=hours)


def job(energy_kwh: float, by_hour: float, **keys) -> dict:
    """A flexible load's state, for `state`."""
    return {"energy_kwh": energy_kwh, "deadline": at(by_hour)} | keys


def window(from_hour: float, until_hour: float, **limits) -> dict:
    """For `state(limits_ahead=[...])`."""
    return {"start": at(from_hour), "until": at(until_hour)} | limits


def running(power_kw: float, **keys) -> dict:
    """A generator's state, for `state`."""
    return {"on": True, "power_kw": power_kw} | keys


def decision(of: Site, grid_kw=0.0, pv_kw=0.0, **powers_kw) -> Decision:
    """Generators that are named run, and batteries that are not named rest."""
    return Decision(
        generators={
            g.name: GeneratorSetPoint(on=g.name in powers_kw, power_kw=powers_kw.get(g.name, 0.0))
            for g in of.generators
        },
        battery_kw={b.name: powers_kw.get(b.name, 0.0) for b in of.batteries},
        flexible_kw={f.name: powers_kw[f.name] for f in of.flexible_loads if f.name in powers_kw},
        heat_kw={h.name: powers_kw.get(h.name, 0.0) for h in of.heat_stores},
        grid_kw=grid_kw,
        pv_kw=pv_kw,
    )


def powers(of: Decision) -> dict[str, float]:
    """The inverse of `decision`, less what is off or at 0 kW. A generator that idles is listed."""
    flows = {"grid_kw": of.grid_kw, "pv_kw": of.pv_kw, **of.battery_kw, **of.flexible_kw, **of.heat_kw}
    return {name: power_kw for name, power_kw in flows.items() if abs(power_kw) > 1e-6} | {
        name: point.power_kw for name, point in of.generators.items() if point.on
    }
