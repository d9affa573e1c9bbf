"""Seeded sites of ordinary sizes, each with one trait that makes good decisions hard."""

import numpy as np

from gridhelm.plant.site import Pv
from tests.dispatch.worlds import World, hourly
from tests.sites import battery, generator, grid, job, load, site, window

USUAL_PRICE = 0.25
TRAITS = (
    "plain",
    "flat prices",
    "negative prices",
    "export above import",
    "prices above the unbalance cost",
    "tight link",
    "live limits",
    "windows",
    "no grid charging",
    "no battery export",
    "shared inverter",
    "several batteries",
    "generator",
    "island",
    "jobs",
    "jobs and no battery",
    "feed-in tariff",
)


def random_world(trait, seed):
    """With its state at midnight."""
    rng = np.random.default_rng([seed, TRAITS.index(trait)])
    uniform, hours = rng.uniform, np.arange(24)
    load_kw = uniform(15, 40) * (1 + 0.5 * np.sin((hours - uniform(6, 14)) * np.pi / 12)) + uniform(0, 10, 24)
    pv_kw = uniform(20, 120) * np.maximum(0, -np.cos(hours * np.pi / 12))
    bought = (
        USUAL_PRICE
        + uniform(0.03, 0.12) * np.sin((hours - uniform(0, 12)) * np.pi / 6)
        + uniform(0, 0.06, 24)
    )
    sold = bought * rng.choice([0, 0.3, 0.8])
    link = {"import_limit_kw": 150, "export_limit_kw": rng.choice([20, 150])}
    pv, units, live = {"curtailable": True}, [_battery(rng, "ess")], {}
    odd = slice(first := int(rng.integers(2, 19)), first + int(rng.integers(1, 5)))
    match trait:
        case "flat prices":
            bought, sold = hourly(0.3), hourly(0.08)
        case "negative prices":
            bought[odd] = uniform(-0.2, -0.01, odd.stop - odd.start)
            sold = bought - rng.choice([0, 0.1])
        case "export above import":
            sold[odd] = bought[odd] * uniform(1.1, 4)
        case "feed-in tariff":
            sold = hourly(uniform(0.35, 0.6))
            link["allow_battery_export"], link["allow_grid_charging"] = (rng.random(2) < 0.5).tolist()
        case "prices above the unbalance cost":
            bought[odd] = uniform(12, 30, odd.stop - odd.start)
        case "tight link":
            link["import_limit_kw"] = 0.85 * (load_kw - pv_kw).max()
        case "live limits":
            limits = {"soc_min": 0.3, "soc_max": 0.7, "charge_limit_kw": 12, "discharge_limit_kw": 9}
            live["ess"] = {"state_of_health": 0.6} | {k: v for k, v in limits.items() if rng.random() < 0.5}
            live["grid"] = {"export_limit_kw": 5}
        case "windows":
            live["limits_ahead"] = [
                window(odd.start, odd.stop, grid={"available": False}),
                window(10, 15, grid={"export_limit_kw": 0}),
                window(odd.stop + 1, odd.stop + 4, batteries={"ess": {"available": False}}),
            ]
        case "no grid charging":
            link["allow_grid_charging"] = False
        case "no battery export":
            link["allow_battery_export"], sold = False, 0.9 * bought
        case "shared inverter":
            pv["inverter_kw"], units = 0.6 * pv_kw.max(), [_battery(rng, "ess", shares_pv_inverter=True)]
        case "several batteries":
            units += [_battery(rng, f"more{b}") for b in range(rng.integers(1, 3))]
        case "generator":
            link["import_limit_kw"] = 20
            units.append(generator(max_kw=60, cost_b=uniform(0.2, 0.5), cost_a=uniform(0, 0.002)))
        case "island":
            link, bought, sold = None, 0, 0
            units += [generator(max_kw=25, cost_b=0.2), generator("dear", max_kw=60, cost_b=0.5)]
        case "jobs" | "jobs and no battery":
            link["import_limit_kw"] = load_kw.max() + 10
            cars = [load(f"car{f}", max_kw=rng.choice([7, 11, 22])) for f in range(rng.integers(1, 7))]
            units = cars + units * (trait == "jobs")
            for car, due in zip(cars, rng.integers(5, 24, len(cars)).tolist(), strict=True):
                live[car.name] = job(min(car.max_kw, 30 / len(cars)) * due * uniform(0.1, 0.6), due)
    for unit in units:
        if hasattr(unit, "capacity_kwh"):
            live[unit.name] = {"soc": uniform(0.3, 0.7)} | live.get(unit.name, {})
    of = site(*units, Pv(**pv), *([grid(**link)] if link else []))
    world = World(of, load_kw, pv_kw, bought, sold)
    return world, world.state(**live)


def _battery(rng, name, **keys):
    capacity_kwh = rng.uniform(40, 200)
    return battery(
        name,
        capacity_kwh=capacity_kwh,
        charge_limit_kw=capacity_kwh / rng.choice([1, 2, 4]),
        discharge_limit_kw=capacity_kwh / rng.choice([1, 2, 4]),
        soc_min=0.1,
        soc_max=0.9,
        charge_efficiency=rng.choice([0.9, 0.95, 1]),
        discharge_efficiency=rng.choice([0.9, 0.95, 1]),
        wear_cost_per_kwh=rng.choice([0, 0.01, 0.04]),
        **keys,
    )
