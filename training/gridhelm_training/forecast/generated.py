"""Generated sites of many kinds, from which the day-one forecaster learns. No measurement went into them.

Each call draws a site's character and then its days. Levels are about 1, as the forecaster is free of scale.
"""

import numpy as np

from gridhelm.assets.local_time import SATURDAY
from gridhelm.dispatch.arrays import Array, Mask

TICK_MINUTES = 5
TICKS_PER_HOUR = 60 // TICK_MINUTES
TICKS_PER_DAY = 24 * TICKS_PER_HOUR


class GeneratedSite:
    """Whole days from a Monday's midnight, in ticks."""

    def __init__(self, rng: np.random.Generator, days: int) -> None:
        self._rng, self._days, self._ticks = rng, days, days * TICKS_PER_DAY
        self._day = np.arange(self._ticks) // TICKS_PER_DAY
        # Some sites keep a clock, such as UTC, that is far from their sun's.
        offset_hours = rng.integers(-10, 11) if self._chance(0.08) else 0
        self._hour = ((np.arange(self._ticks) + 0.5) / TICKS_PER_HOUR + offset_hours) % 24
        self._weekend: Mask = self._day % 7 >= SATURDAY

    def readings(self, step_minutes: int) -> Array:
        """A row of SERIES for each step."""
        ticks = np.column_stack([self._load(), self._renewables(), *self._prices()])
        means: Array = ticks.reshape(-1, step_minutes // TICK_MINUTES, ticks.shape[1]).mean(axis=1)
        return means

    def _load(self) -> Array:
        kinds = [self._homes, self._workplace, self._town]
        first, second = self._rng.choice(len(kinds), 2, p=[0.42, 0.43, 0.15])
        load = kinds[first]()
        if self._chance(0.25):
            load = load + self._between(0.1, 1) * kinds[second]()
        if self._chance(0.1):
            load = load * np.where(self._after_some_time(), np.exp(self._rng.normal(0, 0.35)), 1)
        return np.asarray(load * np.exp(self._between(0.01, 0.15) * self._drift(self._between(24, 300))))

    def _homes(self) -> Array:
        """Habits, appliances, and heating or cooling. The more homes, the smoother."""
        homes = 1 if self._chance(0.4) else self._between(2, 40)
        uniform, wobble = self._rng.uniform, homes**-0.4
        later = uniform(0, 2) * self._weekend + uniform(0.2, 1.2) * wobble * self._daily()
        activity = uniform(0.03, 0.3) + uniform(0, 0.8) * self._bump(
            uniform(6, 8.5) + later, uniform(0.6, 1.8)
        )
        activity += (uniform(0, 0.7) + uniform(0, 0.4) * self._weekend) * self._bump(uniform(11, 15), 3)
        activity += uniform(0.4, 1.2) * self._bump(uniform(17, 21) + wobble * self._daily(), uniform(1.2, 3))
        activity *= np.exp(uniform(0.1, 0.5) * wobble * self._daily(uniform(0, 0.6)))
        if self._chance(0.2 / homes):
            activity *= np.where(self._drift(80) > 1, 0.1, 1)  # Away from home.
        appliances = self._pulses(uniform(0.3, 1.2) * homes * activity, self._between(0.2, 1.2)) / homes
        load = uniform(0.15, 0.7) + uniform(0.1, 0.8) * activity + uniform(0.5, 2) * appliances
        if self._chance(0.55):
            weather = np.maximum(0, uniform(-0.5, 1.5) + self._drift(self._between(20, 120)))
            hours = self._bump(uniform(13, 18), uniform(2, 5)) if self._chance(0.6) else 0.5 + activity / 2
            load += self._between(0.15, 1.5) * weather * hours * np.exp(0.5 * wobble * self._drift(2))
        if self._chance(0.25):  # A car or a water heater, at about the same hour on some days.
            start = uniform(0, 24) + uniform(0, 2) * self._daily()
            running = (self._hour - start) % 24 < uniform(0.5, 3) * np.exp(0.3 * self._daily())
            load += self._between(1, 6) * wobble * running * (self._daily() > uniform(-2, 0.7))
        noise = uniform(0.05, 0.3) * self._drift(self._between(1, 8)) + uniform(0, 0.25) * self._drift(0.2)
        return np.asarray(load * np.exp(wobble * noise))

    def _workplace(self) -> Array:
        """An office, a shop or a factory: shifts, days off, and machines that start and stop."""
        uniform, rough = self._rng.uniform, self._between(0.04, 0.6)
        start = uniform(4.5, 9.5) + self._between(0.02, 0.7) * self._daily()
        length = self._rng.choice([uniform(7, 12), uniform(12, 18), 24], p=[0.65, 0.27, 0.08])
        length = (
            length
            + self._between(0.1, 2) * self._daily()
            - uniform(0, 3) * self._chance(0.4) * (self._day % 7 == 4)
        )
        inside_hours = length / 2 - np.abs((self._hour - start - length / 2 + 12) % 24 - 12)
        shift = 0.5 + 0.5 * np.tanh(inside_hours / self._between(0.1, 1.5))
        shift *= 1 - uniform(0, 0.8) * self._chance(0.5) * self._bump(uniform(12, 13), uniform(0.3, 0.6))
        shift *= np.exp(uniform(0, 0.35) * self._own_shape())
        saturday = self._rng.choice([0, uniform(0, 1), 1], p=[0.55, 0.25, 0.2])
        by_weekday = np.array([1, 1, 1, 1, 1, saturday, saturday * self._chance(0.4)])
        by_weekday = np.roll(by_weekday * np.exp(self._rng.normal(0, rough / 4, 7)), -self._chance(0.04))
        worked = by_weekday[self._day % 7]
        holiday = (self._daily() > 1.85) | (self._daily(0.85) > 2)
        worked = np.where(
            holiday, 0, np.where(self._daily() > 2.3 - 2 * rough, np.maximum(worked, 0.6), worked)
        )
        work = worked * shift * np.exp(uniform(0.2, 0.7) * rough * self._daily(uniform(0, 0.6)))
        busy = uniform(0.3, 1) * self._drift(self._between(0.7, 5)) + uniform(0.3, 1) * self._drift(0.2)
        work *= np.maximum(0.05, 1 + rough * busy) if self._chance(0.6) else np.exp(0.8 * rough * busy)
        base = self._between(0.03, 1.2) * np.exp(
            self._between(0.02, 0.2) * (self._drift(6) + self._drift(0.3))
        )
        rate = self._between(0.02, 1) * (worked * shift + self._between(0.01, 0.5))
        machines = self._between(0.05, 0.8) * self._pulses(rate, self._between(0.15, 1.5))
        return np.asarray(
            base * np.exp(uniform(0, 0.15) * self._own_shape()) + work + self._chance(0.6) * machines
        )

    def _town(self) -> Array:
        uniform = self._rng.uniform
        shape = uniform(0.08, 0.35) * self._own_shape() + uniform(0, 0.4) * self._bump(uniform(17, 23), 2)
        shape += self._weekend * (uniform(-0.2, 0.08) + uniform(0, 0.08) * self._own_shape())
        slow, fast = self._drift(self._between(3, 30)), self._drift(self._between(0.2, 2))
        shape += self._between(0.02, 0.2) * slow + self._between(0.01, 0.15) * fast
        return np.asarray(np.exp(shape))

    def _renewables(self) -> Array:
        if self._chance(0.85):
            return self._solar()
        return np.asarray(self._wind() + self._chance(0.4) * self._between(0.3, 3) * self._solar())

    def _solar(self) -> Array:
        """A clear sky's output, times a clearness that holds for hours or days."""
        uniform = self._rng.uniform
        latitude = np.radians(uniform(10, 60) if self._chance(0.4) else uniform(42, 55))
        declination = 0.41 * np.sin(uniform(0, 2 * np.pi) + self._day * 2 * np.pi / 365)
        angle = np.pi * (self._hour - uniform(11.5, 13.9)) / 12
        height = np.sin(latitude) * np.sin(declination) + np.cos(latitude) * np.cos(declination) * np.cos(
            angle
        )
        clear = np.maximum(height, 0) ** uniform(1, 1.6) * np.exp(self._rng.normal(0, 0.15) * np.sin(angle))
        weather = uniform(0.4, 0.9) * self._daily(uniform(0.1, 0.6)) + uniform(0.4, 0.9) * self._drift(
            self._between(6, 50)
        )
        clouds = uniform(0.2, 0.55) * self._drift(self._between(0.8, 3)) + uniform(0.05, 0.5) * self._drift(
            0.2
        )
        sunny = self._rng.normal(1.5 * height.max() - 0.8, 0.7)
        dullest = uniform(0.02, 0.2) * np.exp(0.4 * weather)
        clearness = dullest + (1 - dullest) / (1 + np.exp(-uniform(1.2, 2.6) * (sunny + weather + clouds)))
        pv = clear * clearness * np.exp(0.03 * self._drift(20))
        if self._chance(0.06):
            pv *= np.where(self._daily(0.8) > 0.8, 0.05, 1)  # Snow, or a failed inverter.
        return np.asarray(np.minimum(pv, clear.max() * uniform(0.75, 1.8)))

    def _wind(self) -> Array:
        uniform = self._rng.uniform
        speed = uniform(0.45, 0.8) + uniform(0, 0.1) * self._bump(15, 4)
        speed *= np.exp(0.45 * self._drift(self._between(10, 50)) + uniform(0.04, 0.15) * self._drift(0.7))
        return np.asarray((speed**3 - 0.02).clip(0, 1))

    def _prices(self) -> tuple[Array, Array]:
        """Import and export. One that never moves needs no learning, so few are flat."""
        price = self._market() if self._chance(0.75) else self._time_of_use()
        export = self._rng.uniform(0.3, 1) * price if self._chance(0.95) else np.full(self._ticks, 0.3)
        return price + self._chance(0.6) * self._between(0.1, 3), export

    def _market(self) -> Array:
        uniform = self._rng.uniform
        peaks = (
            uniform(0.1, 0.6)
            * self._bump(uniform(7, 10), uniform(1, 2.5))
            * (1 - uniform(0, 0.9) * self._weekend)
        )
        peaks += uniform(0.15, 0.9) * self._bump(uniform(17, 21), uniform(1, 2.5))
        peaks *= np.exp(uniform(0.1, 0.5) * self._drift(self._between(10, 60)))
        sun = uniform(0, 0.9) * self._chance(0.7) * self._bump(uniform(12.5, 14.5), uniform(2, 3))
        sun *= np.exp(uniform(0.2, 0.5) * self._daily(0.5)) * (1 + uniform(0, 0.8) * self._weekend)
        swing = self._between(0.05, 0.35)
        price = 1 + peaks - sun - uniform(0, 0.3) * self._weekend + uniform(0, 0.12) * self._own_shape()
        price += swing * (self._drift(self._between(12, 120)) + uniform(0, 0.6) * self._daily())
        price += swing * uniform(0.2, 0.7) * self._drift(self._between(1, 5))
        price += self._chance(0.4) * self._pulses(0.03 * peaks, 1.5)
        price = np.maximum(price, uniform(0, 0.3) * price) if self._chance(0.7) else np.exp(price - 1)
        held = TICKS_PER_HOUR if self._chance(0.7) else TICKS_PER_HOUR // 4
        return np.repeat(price[held // 2 :: held], held)

    def _time_of_use(self) -> Array:
        price = np.ones(self._ticks)
        for _ in range(self._rng.integers(1, 4)):
            within = (self._hour - self._rng.integers(24)) % 24 < self._rng.integers(2, 15)
            price *= np.where(within & ~(self._weekend & self._chance(0.5)), self._between(0.4, 2.5), 1)
        return price * np.where(self._after_some_time() & self._chance(0.15), self._between(0.7, 1.4), 1)

    def _drift(self, memory_hours: float) -> Array:
        return _fading_noise(self._rng, self._ticks, np.exp(-1 / (memory_hours * TICKS_PER_HOUR)))

    def _daily(self, kept: float = 0.0) -> Array:
        """One standard normal value a day, with that correlation from day to day."""
        return _fading_noise(self._rng, self._days, kept)[self._day]

    def _pulses(self, per_hour: Array, hours: float) -> Array:
        """Things that switch on at random, draw about 1, and switch off after about that long."""
        starts = np.repeat(np.arange(self._ticks), self._rng.poisson(per_hour / TICKS_PER_HOUR))
        ticks = np.ceil(hours * TICKS_PER_HOUR * self._rng.lognormal(-0.3, 0.7, len(starts))).astype(int)
        sizes = self._rng.lognormal(-0.1, 0.5, len(starts))
        changes = np.bincount(np.append(starts, starts + ticks), np.append(sizes, -sizes), self._ticks)
        return np.cumsum(changes[: self._ticks], dtype=float)

    def _bump(self, at_hour: float | Array, width_hours: float) -> Array:
        return np.exp(-0.5 * np.square(((self._hour - at_hour + 12) % 24 - 12) / width_hours))

    def _own_shape(self) -> Array:
        """A random curve of size about 1 that is the same each day."""
        harmonics = np.arange(1, 9)[:, None]
        sizes = self._rng.normal(0, 1, harmonics.shape) / harmonics ** self._rng.uniform(0.7, 1.5)
        phases = harmonics * self._hour[:TICKS_PER_DAY] / 24 + self._rng.random(harmonics.shape)
        return np.tile((sizes * np.cos(2 * np.pi * phases)).sum(axis=0), self._days)

    def _after_some_time(self) -> Mask:
        return np.arange(self._ticks) > self._rng.integers(self._ticks)

    def _between(self, low: float, high: float) -> float:
        """Evenly on a logarithmic scale."""
        return float(low * (high / low) ** self._rng.random())

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability


def _fading_noise(rng: np.random.Generator, size: int, kept: float) -> Array:
    """Standard normal, with x[t] = kept·x[t−1] + noise, summed by doubling in log₂(size) passes."""
    values = rng.standard_normal(size)
    values[1:] *= np.sqrt(1 - kept**2)
    for lag in 2 ** np.arange(size.bit_length()):
        values[lag:] += kept**lag * values[:-lag]
    return values
