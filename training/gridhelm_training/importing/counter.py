"""A meter's running total, which may reset, be replaced, or read wrongly for a moment."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gridhelm.assets.local_time import SECONDS_PER_DAY
from gridhelm_training.importing.clock import Floats
from gridhelm_training.importing.intervals import JITTER, Intervals, usual_spacing

JUMP = 10
"""A change this many times a high rise is not taken at face value without looking at its neighbours."""
IMPOSSIBLE_JUMP = 100


@dataclass(frozen=True)
class CounterEnergy:
    intervals: Intervals
    resets: int
    glitches: int
    kwh_in_gaps: float


def looks_like_counter(values: Floats) -> bool:
    changes = np.diff(values)
    rises = changes[changes > 0]
    nearly_never_falls = len(rises) >= 24 and (changes < 0).sum() <= len(rises) / 100
    return bool(nearly_never_falls and np.median(values) > 100 * np.median(rises))


def often_falls(values: Floats) -> bool:
    changes = np.diff(values)
    falls = (changes < 0).sum()
    return bool(falls > 5 and falls > (changes > 0).sum() / 2 and (changes[:-1] < 0) @ (changes[1:] < 0))


def counter_energy(seconds: Floats, kwh: Floats, max_gap_seconds: float, site_kw: float) -> CounterEnergy:
    """The mean power between readings, wherever they are close enough to tell.

    `site_kw` is the size of the site: a burst within it is real, however quiet the meter is otherwise.
    """
    trusted = ~_glitches(seconds, kwh, site_kw)
    seconds, kwh = seconds[trusted], kwh[trusted]
    energy_kwh, resets = _energy_between(seconds, kwh, site_kw)
    spacing = np.diff(seconds)
    usual = usual_spacing(spacing)
    stood_still = (np.diff(kwh) == 0) & (spacing <= SECONDS_PER_DAY)
    is_late = (spacing > JITTER * usual) & ~stood_still
    in_gap = is_late & (spacing > usual + max_gap_seconds + 60)
    intervals = Intervals(seconds[:-1], seconds[1:], energy_kwh * 3600 / spacing, is_late)
    known = intervals.take(~in_gap & ~np.isnan(energy_kwh))
    return CounterEnergy(known, resets, int((~trusted).sum()), float(np.nansum(energy_kwh[in_gap])))


def _high_rise(seconds: Floats, kwh: Floats) -> Floats:
    """For each pair of readings, a rise that is high but ordinary for the time between them."""
    spacing = np.diff(seconds)
    periods = np.maximum(1, spacing / np.median(spacing))
    rises = np.diff(kwh) / periods
    high = np.quantile(rises[rises > 0], 0.9, method="lower") if (rises > 0).any() else 0.0
    return np.asarray(high * periods)


def _glitches(seconds: Floats, kwh: Floats, site_kw: float) -> NDArray[np.bool_]:
    """Readings between a jump and the jump that undoes it, such as zeros from a meter that is offline."""
    changes, high = np.diff(kwh), _high_rise(seconds, kwh)
    wrong = np.full(len(kwh), False)
    jumps = np.flatnonzero((changes > JUMP * high) | (changes < -high))
    for away, back in pairwise(jumps):
        net = kwh[back + 1] - kwh[away]
        undone = changes[away] * changes[back] < 0 and 0 <= net <= abs(changes[away]) / 4
        is_stuck = np.ptp(kwh[away + 1 : back + 1]) == 0
        is_too_fast = abs(changes[back]) * 3600 > site_kw * (seconds[back + 1] - seconds[back])
        if undone and (is_stuck or is_too_fast) and kwh[away] > 0 and not wrong[away]:
            wrong[away + 1 : back + 1] = True
    return wrong


def _energy_between(seconds: Floats, kwh: Floats, site_kw: float) -> tuple[Floats, int]:
    """NaN where the meter was exchanged. Also the number of resets and exchanges."""
    changes, high = np.diff(kwh), _high_rise(seconds, kwh)
    from_zero = (changes < 0) & (kwh[1:] < 0.9 * kwh[:-1]) & (kwh[1:] <= JUMP * high)
    impossible_kwh = np.maximum(IMPOSSIBLE_JUMP * high, JUMP * site_kw * np.diff(seconds) / 3600)
    exchanged = ~from_zero & ((changes < -JUMP * high) | (changes > impossible_kwh))
    restarts = np.flatnonzero(from_zero | exchanged) + 1
    # Any other fall is rounding, and the climb back is not new energy.
    steady = np.concatenate([np.maximum.accumulate(run) for run in np.split(kwh, restarts)])
    energy_kwh = np.select([from_zero, exchanged], [kwh[1:], np.nan], np.diff(steady))
    return energy_kwh, len(restarts)
