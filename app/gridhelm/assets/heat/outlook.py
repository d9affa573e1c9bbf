"""What a look-ahead expects of heat stores: the weather, the draws, and how far a draw may surprise."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gridhelm.assets.heat.balances import fit, or_zero, past_balances, persistence, steps_per_block
from gridhelm.assets.heat.store import OUTDOOR, HeatStore
from gridhelm.assets.kind import Array
from gridhelm.assets.past import KEPT_DAYS, Past

if TYPE_CHECKING:
    from gridhelm.assets.views import Site

FADING_DAYS = 14.0
"""A past day weighs 1/e after so many days."""
OUTDOOR_KEPT_PER_HOUR = 0.95
"""Where there is no forecast: of the departure from the usual day."""
COLD_CHANCES = np.array([0.03, 0.17])
"""The draw's surprises in groups, from the worst: the chance of each. The rest count as no surprise."""
SPARE_CHANCES = np.array([0.15])
"""The same for surprises that carry a store the way that its unit does, such as the sun on a room."""
UNSEEN_SHARE_OF_BAND = 0.1
"""The surprise in each direction that is counted as seen once, so that a new store keeps a margin."""
NEIGHBOURS = np.array([-1, 0, 1])
"""Surprises are pooled over these hours around a time of day."""


def expected(site: Site, outdoor_c: float, past: Past, begins_h: Array) -> dict[str, Array]:
    """`begins_h` are the stages' edges, in hours from the start of the step under way."""
    block_hours = steps_per_block(site) * site.step_hours
    blocks = int(begins_h[-1] / block_hours) + 1
    constants, draws_kw, margins_c = [], [], []
    for store in site.heat_stores:
        balances = (
            past_balances(store, past.series, past.noted)
            .without_glitches(store, site.step_hours)
            .by_block(site)
        )
        size, loss, *_ = fit(store, balances, block_hours)
        paths_kw, surprises_kw = _draws_kw(balances.draw_kw(size, loss), past, blocks)
        margin_c = _margins_c(store, store.sign * surprises_kw * block_hours / size)
        constants.append((size, loss))
        draws_kw.append(_by_stage(paths_kw, block_hours, begins_h))
        margins_c.append(margin_c[((begins_h[1:] - 1e-6) // block_hours).astype(int) % len(margin_c)])
    found = {
        "heat_constants": constants,
        "heat_draw_kw": np.swapaxes(draws_kw, 0, 1),
        "heat_margins_c": np.swapaxes(margins_c, 1, 2),
        OUTDOOR: _by_stage(_outdoor_c(site, outdoor_c, past)[None], site.step_hours, begins_h)[0],
    }
    return {name: np.asarray(each, np.float32) for name, each in found.items()}


def _usual(by_day: Array) -> Array:
    """[time of day], from [day][time of day]. The mean of all times counts as one more day."""
    weights = np.exp(np.arange(-len(by_day), 0) / FADING_DAYS)[:, None] * np.isfinite(by_day)
    totals, counts = (or_zero(by_day) * weights).sum(axis=0), weights.sum(axis=0)
    usual: Array = (totals + totals.sum() / (counts.sum() + 1e-12)) / (counts + 1)
    return usual


def _draws_kw(seen_kw: Array, past: Past, blocks: int) -> tuple[Array, Array]:
    """[scenario][block ahead], and the past's surprises as [day][time of day].

    A draw is the usual one for its time of day, plus what is left of the latest departures from that.
    Each scenario adds the surprises of one past day.
    """
    by_day = seen_kw.reshape(KEPT_DAYS, -1)
    usual_kw, day = _usual(by_day), by_day.shape[1]
    departures_kw = (by_day - usual_kw).ravel()
    kept, known_kw = persistence(departures_kw), or_zero(departures_kw)
    ahead = np.arange(blocks)
    fading = kept ** (1 + ahead)
    mean_kw = usual_kw[ahead % day] + fading * known_kw[-1]
    firsts = len(known_kw) - day * (2 + np.arange(max(1, len(past.days_back))))
    paths_kw = known_kw[firsts[:, None] + ahead] - fading * known_kw[firsts - 1, None]
    paths_kw = (paths_kw - paths_kw.mean(axis=0)) * (ahead > 0)
    surprises_kw = departures_kw - kept * np.roll(known_kw, 1)
    return mean_kw + paths_kw, surprises_kw.reshape(by_day.shape)


def _margins_c(store: HeatStore, surprises_c: Array) -> Array:
    """[time of day][group]: the mean surprise in each group of COLD_CHANCES, then of SPARE_CHANCES."""
    day = surprises_c.shape[1]
    pooled = surprises_c[:, (np.arange(day)[:, None] + NEIGHBOURS) % day].swapaxes(0, 1).reshape(day, -1)
    unseen_c = np.full((day, 1), UNSEEN_SHARE_OF_BAND * (store.max_c - store.min_c))
    sides = zip((pooled, -pooled), (COLD_CHANCES, SPARE_CHANCES), strict=True)
    return np.hstack([_tail_means(np.hstack([each, unseen_c]), chances) for each, chances in sides])


def _tail_means(samples: Array, chances: Array) -> Array:
    """[row][group]: of each row's highest samples, in groups of those shares. None is below 0."""
    highest_first, counts = -np.sort(-samples), np.isfinite(samples).sum(axis=1, keepdims=True)
    ends = np.append(0, chances.cumsum()) * counts
    shares = np.diff((ends[:, :, None] - np.arange(samples.shape[1])).clip(0, 1), axis=1)
    means: Array = (shares * or_zero(highest_first)[:, None]).sum(axis=2) / (chances * counts)
    return means.clip(min=0)


def _outdoor_c(site: Site, now_c: float, past: Past) -> Array:
    """[step], from this one: the forecast, and past its end the usual day with a fading departure."""
    known_c = np.append(
        now_c,
        past.outdoor_ahead_c if past.outdoor_ahead_c is not None else np.full(2 * site.steps_per_day, np.nan),
    )
    by_day, steps = past.series.get(OUTDOOR), np.arange(len(known_c))
    usual_c = np.full(len(steps), now_c)
    if by_day is not None and np.isfinite(by_day[-site.steps_per_day :]).any():
        usual_c = np.resize(_usual(by_day.reshape(KEPT_DAYS, -1)[-7:]), len(steps))
    latest = np.maximum.accumulate(steps * np.isfinite(known_c))
    kept = OUTDOOR_KEPT_PER_HOUR ** ((steps - latest) * site.step_hours)
    return np.asarray(usual_c + kept * (known_c - usual_c)[latest])


def _by_stage(values: Array, hours: float, edges_h: Array) -> Array:
    """[row][stage]: means of values that each hold for so many hours."""
    begins_h = hours * np.arange(values.shape[1])[:, None]
    means: Array = values @ (np.diff(edges_h.clip(begins_h, begins_h + hours)) / np.diff(edges_h))
    return means
