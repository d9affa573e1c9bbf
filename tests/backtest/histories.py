"""Timelines to backtest on."""

from datetime import UTC, datetime

import numpy as np

from gridhelm_training.timeline import Timeline

START = datetime(2025, 3, 1, tzinfo=UTC)


def timeline(site, rows, steps=None):
    """Each row is load, PV, import price and export price."""
    return Timeline(
        site, START, np.arange(len(rows)) if steps is None else np.array(steps), np.array(rows, float)
    )


def sunny_rows(hours, seed=0):
    rng, angle = np.random.default_rng(seed), np.arange(hours) * np.pi / 12
    pv_kw = np.maximum(0, -np.cos(angle)) * rng.uniform(20, 120, hours)
    price = 0.3 + 0.1 * np.sin(2 * angle) + rng.uniform(0, 0.1, hours)
    return np.column_stack([rng.uniform(20, 60, hours), pv_kw, price, price / 4])
