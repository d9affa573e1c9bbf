"""Synthetic readings that look like a real site's. No measurement went into them."""

from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from gridhelm.assets.local_time import DAYS_PER_YEAR, SECONDS_PER_DAY

DEMO_LOAD_KW = 380.0
DEMO_PV_KW = 330.0
DEMO_PRICE = 6.0
DEMO_EXPORT_SHARE = 0.5


def synthetic_readings(
    start: datetime, steps: int, step_minutes: int = 60, seed: int = 0
) -> NDArray[np.float64]:
    """A row of SERIES for each step from `start`, sized for the demo site. The sun peaks at noon UTC."""
    rng, step_hours = np.random.default_rng(seed), step_minutes / 60
    days = start.timestamp() / SECONDS_PER_DAY + (np.arange(steps) + 0.5) * step_hours / 24
    hour, winter = days % 1 * 24, np.cos(2 * np.pi * (days + 10) / DAYS_PER_YEAR)
    weekend = (days + 3) % 7 >= 5

    def drift(memory_hours: float) -> NDArray[np.float64]:
        return correlated_noise(rng, steps, memory_hours / step_hours)

    def peak(at_hour: float, width_hours: float) -> NDArray[np.float64]:
        return np.exp(-0.5 * ((hour - at_hour) / width_hours) ** 2)

    activity = 0.7 + 0.35 * peak(8, 1.8) + 0.25 * peak(13, 3) * ~weekend + 0.6 * peak(19, 2.2)
    load_kw = DEMO_LOAD_KW * activity * (1 + 0.1 * winter) * np.exp(0.07 * drift(30) + 0.08 * drift(2))
    sun = (0.7 * np.cos(np.pi * (hour - 12) / 12) - 0.28 * winter).clip(min=0)
    pv_kw = DEMO_PV_KW * sun / (1 + np.exp(-0.8 - 1.2 * drift(20) - 0.5 * drift(1.5)))
    price = DEMO_PRICE * (activity - 0.4 * pv_kw / DEMO_PV_KW) * np.exp(0.2 * drift(60) + 0.1 * drift(3))
    return np.column_stack([load_kw, pv_kw, price, DEMO_EXPORT_SHARE * price]).round(3)


def correlated_noise(rng: np.random.Generator, steps: int, memory_steps: float) -> NDArray[np.float64]:
    """Standard normal at each step, forgetting its past by a factor of e in `memory_steps`."""
    kept = np.exp(-1 / memory_steps)
    noise = rng.standard_normal(steps)
    for step in range(1, steps):
        noise[step] = kept * noise[step - 1] + np.sqrt(1 - kept**2) * noise[step]
    return noise
