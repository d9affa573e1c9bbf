"""Timelines to backtest on."""

from datetime import UTC, datetime, timedelta

import numpy as np

from gridhelm.assets.charge_terms import DemandCharge
from gridhelm.assets.flexible_load import FlexibleLoad
from gridhelm.plant.site import Pv
from gridhelm_training.past_jobs import PastJob
from gridhelm_training.timeline import Timeline
from tests.sites import battery, generator, grid, site

START = datetime(2025, 3, 1, tzinfo=UTC)


def timeline(site, rows, steps=None, *, start=START, outages=(), jobs=()):
    """Each row is load, PV, import price and export price. A job is as `PastJob`."""
    return Timeline(
        site,
        start,
        np.arange(len(rows)) if steps is None else np.array(steps),
        np.array(rows, float),
        grid_available=~np.isin(np.arange(len(rows)), outages),
        jobs=[PastJob(*job) for job in jobs],
    )


def billed(*assets, charges=({},), **keys):
    """A site whose grid has demand charges, by default one of 10 a kW and month."""
    found = [DemandCharge(**{"name": "peak", "price_per_kw": 10} | each) for each in charges]
    return site(grid(demand_charges=found), *assets, **{"unbalance_cost_per_kwh": 1000} | keys)


def car(**keys):
    return FlexibleLoad(**{"name": "car", "max_kw": 10} | keys)


def eventful(seed, count=14):
    """A random site with connection rules, peaks and jobs, over a month's turn with gaps and outages."""
    rng = np.random.default_rng(seed)

    def maybe():
        return bool(rng.random() < 0.5)

    charges = [
        DemandCharge(name="month", price_per_kw=2, floor_kw=20 * maybe(), minutes=60),
        DemandCharge(name="day", price_per_kw=1, period="day", hours=[22, 1], minutes=60),
    ]
    tiers = [{"up_to_kw": 10, "price": 5}, {"up_to_kw": 30, "price": 40}, {"price": 90}]
    forms = [{}, {"mean_of_days": 2}, {"ratchet_share": 0.9}, {"tiers": tiers, "price_per_kw": None}]
    forms.append(forms[1] | forms[2] | forms[3])
    charges[0] = DemandCharge(**charges[0].model_dump() | forms[seed % len(forms)])
    rules = {key: maybe() for key in ("allow_grid_charging", "allow_battery_export", "outages_announced")}
    plant = site(
        grid(import_limit_kw=60, export_limit_kw=20, demand_charges=charges[: rng.integers(3)], **rules),
        Pv(curtailable=maybe(), inverter_kw=40.0),
        battery(shares_pv_inverter=maybe(), backup_soc=0.3 * maybe(), charge_efficiency=0.9, capacity_kwh=40),
        battery("small", capacity_kwh=10, shares_pv_inverter=maybe()),
        *[generator(max_kw=30, min_kw=10, start_cost=1)] * maybe(),
        flexible_loads=[car(min_kw=4 * maybe(), step_kw=[None, 2][seed % 4 == 1])],
        step_minutes=int(rng.choice([30, 60])),
    )
    rows = rng.uniform([5, -30, 0.1, -0.05], [70, 70, 0.5, 0.1], (count, 4)).clip([0, 0, 0, -1])
    steps = np.arange(count) + rng.integers(4) * (np.arange(count) >= 6)
    jobs = [
        ("car", range(first, end), rng.uniform(3, 30), worth)
        for first, end, worth in ((0, 5, None), (7, 13, [None, 0.3][seed % 3 == 1]))
    ]
    outages = rng.integers(count) + np.arange(rng.integers(4))
    return timeline(
        plant, rows, steps, start=START - timedelta(hours=rng.integers(8).item()), outages=outages, jobs=jobs
    )


def sunny_rows(hours, seed=0):
    rng, angle = np.random.default_rng(seed), np.arange(hours) * np.pi / 12
    pv_kw = np.maximum(0, -np.cos(angle)) * rng.uniform(20, 120, hours)
    price = 0.3 + 0.1 * np.sin(2 * angle) + rng.uniform(0, 0.1, hours)
    return np.column_stack([rng.uniform(20, 60, hours), pv_kw, price, price / 4])
