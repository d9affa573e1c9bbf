"""A sent load or PV forecast as evidence: corrected by its record at this site, and blended with our own.

Readings are regressed on what was sent for them, each as a departure from its mean at that time of day. That
gives a corrected forecast, which leaves a share r of the readings' variance unexplained. Our own forecast
leaves a share q. Taken as independent evidence about a normal variable, their departures combine as

    (r · own + q · corrected) / (r + q − r·q),    with r / (r + q − r·q) of our own variance left.

So an exact forecast (r = 0) is followed, and a useless one (r = 1, no departure) changes nothing.
"""

from typing import NamedTuple

import numpy as np

from gridhelm.assets.past import KEPT_DAYS
from gridhelm.dispatch.arrays import Array, Weights
from gridhelm.dispatch.forecast.evidence import TINY, Evidence
from gridhelm.dispatch.forecast.stages import STAGES, Stages
from gridhelm.dispatch.observation import FORECAST_COLUMNS, LEAD_HOURS, Observation, noted_leads
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES

RECORD_DAYS = 14
FADING = np.exp(np.arange(1 - RECORD_DAYS, 1, dtype=np.float32) / 10)
"""The weight of each day of a record: 1 when new, and 1/e after ten days."""
UNTESTED = np.array([1.0, 1.0, 0.0, 1.0], np.float32)
"""A `Prior` that takes the forecast as sent."""
UNTESTED_SPREAD = 0.4
"""The least share of our own spread that stays while a forecast has no record."""
SLOPE_PRIOR_DAYS = 0.2
"""Holds the slope near 1 where the forecast has hardly varied, so that its first unusual day is believed."""
WILD_FACTOR = 2.0
"""A reading above so many times the week's highest, and the highest that was sent, is left out."""
WHOLE_DAY = slice(2, 26)
"""Of the stages: one for each hour."""


class Prior(NamedTuple):
    """What is assumed of a forecast until the site's last weeks show better."""

    gain: float
    """The mean reading over the mean forecast."""
    slope: float
    """As `Record.slope`, for the forecast times that gain."""
    unexplained: float
    days: float
    """A record of so many days counts as much."""


class Record(NamedTuple):
    """How some forecasts have done."""

    days: Array
    """[forecast][stage]"""
    read_kw: Array
    """[forecast][stage]: the mean at that time of day."""
    sent_kw: Array
    slope: Array
    """[forecast]: of the reading's departure on the forecast's."""
    unexplained: Array

    @classmethod
    def of(cls, read_kw: Array, sent_kw: Array, mean_of_day: Array) -> "Record":
        """The powers are [forecast][day][step], oldest first, with NaN in gaps."""
        known, paired = np.isfinite(read_kw + sent_kw), np.zeros((3, *sent_kw.shape), np.float32)
        np.copyto(paired[0], read_kw, where=known)
        np.copyto(paired[1], sent_kw, where=known)
        paired[2] = known
        sums = (paired.reshape(-1, paired.shape[-1]) @ mean_of_day.T).reshape(*paired.shape[:3], -1)
        fading = FADING[-paired.shape[2] :]
        faded, days = fading @ sums, sums[2].sum(axis=1)
        means_kw = faded[:2] / (faded[2] + TINY)
        # Each stage's departure, times the root of its weight.
        departures = (sums[:2] - sums[2] * means_kw[:, :, None]) * np.sqrt(fading[:, None] / (sums[2] + TINY))
        read, sent = departures[..., WHOLE_DAY].reshape(2, len(sent_kw), -1)
        products = (
            np.vecdot(*pair) for pair in ((read, read), (sent, sent), (read, sent), (means_kw[0],) * 2)
        )
        fits = map(_fit, *(each.tolist() for each in products), days.max(axis=1).tolist())
        return cls(days, *means_kw, *np.array(list(fits), np.float32).T)


def _fit(of_read: float, of_sent: float, shared: float, level: float, days: float) -> tuple[float, float]:
    """The slope and the unexplained share, from the sums of squares and of products."""
    # The share of the level keeps rounding noise from looking like a signal.
    noise, shared, days = 1e-8 * level + TINY, max(shared, 0), max(days, 1)
    fitted = shared**2 / (of_sent + noise)
    # A slope fitted to a few days explains something by chance. That part is taken off.
    residual = min(max(of_read - fitted, 0) * (1 + 1 / days), of_read)
    shared *= (of_read - residual + noise) / (fitted + noise)
    ridge = SLOPE_PRIOR_DAYS * residual / days + noise
    return (shared + ridge) / (of_sent + ridge), residual / (of_read + noise)


def prior_name(series: int) -> str:
    """Among a model's weights."""
    return f"vendor.{FORECAST_COLUMNS[series]}"


class Vendor:
    """Weighs a site's sent load and PV. It holds no state."""

    def __init__(self, site: Site, weights: Weights) -> None:
        self._site, powers = site, range(len(FORECAST_COLUMNS))
        self._leads = [noted_leads(site, series) for series in powers]
        self._priors = np.array([weights.get(prior_name(series), UNTESTED) for series in powers]).T[..., None]
        self._none_sent = np.full(KEPT_DAYS * site.steps_per_day, np.nan, np.float32)

    def follow(self, observation: Observation, quantiles: Array, evidence: Evidence, stages: Stages) -> Array:
        """Moves our own [series][quantile][stage] in place, in the share of each stage that was sent.

        Returns `Observation.ahead` with load and PV as far as they are believed.
        """
        has_load, has_pv = (bool(share.any()) for share in evidence.sent_share[:2])
        if not (has_load or has_pv):
            return observation.ahead
        sent = slice(1 - has_load, 1 + has_pv)
        read_kw, explained_kw, slope, r, doubt = self._skill(observation, sent, evidence, stages)
        own_kw = quantiles[sent].sum(axis=1) / quantiles.shape[1]
        departures = quantiles[sent] - own_kw[:, None]
        own_variance = np.square(departures).sum(axis=1) / quantiles.shape[1] + TINY
        week_variance = evidence.variance[sent] @ stages.neighbours
        q = np.maximum(own_variance / np.maximum(week_variance, own_variance), 1e-3)
        total = r + q - r * q
        base_kw, weight = read_kw + (r * (own_kw - read_kw) - q * explained_kw) / total, q * slope / total
        spread, share = np.maximum(np.sqrt(r / total), UNTESTED_SPREAD * doubt), evidence.sent_share[sent]
        shift_kw = share * (base_kw - own_kw) + weight * evidence.sent[sent]
        quantiles[sent] += shift_kw[:, None] + (share * (spread - 1))[:, None] * departures

        believed, steps = observation.ahead.copy(), np.rint(stages.hours / self._site.step_hours).astype(int)
        base_kw, weight = np.array([base_kw, weight]).repeat(steps, axis=2)[..., : len(believed)]
        said_kw = believed[: weight.shape[1], sent].T
        np.maximum(base_kw + weight * said_kw, np.minimum(said_kw, 0), out=said_kw)
        return believed

    def _skill(
        self, observation: Observation, sent: slice, evidence: Evidence, stages: Stages
    ) -> list[Array]:
        """By [series][stage]: mean reading, slope × mean forecast, slope, r, and the prior's weight."""
        record = self._record(observation, sent, evidence, stages)
        by_lead = np.empty((5, *record.days.shape), np.float32)
        by_lead[0], by_lead[1], by_lead[2] = (
            record.days,
            record.read_kw,
            record.slope[:, None] * record.sent_kw,
        )
        by_lead[3], by_lead[4] = record.slope[:, None], record.unexplained[:, None]
        by_lead = by_lead.reshape(5, -1, len(LEAD_HOURS), STAGES)
        # A stage goes by the nearest leads, of those that the vendor's forecast reaches.
        shares = by_lead[0] * stages.near_leads
        found = (shares * by_lead).sum(axis=2) / (shares.sum(axis=1) + TINY)
        gain, slope, unexplained, prior_days = self._priors[:, sent]
        doubt, assumed = 1 / (1 + (found[0] / prior_days) ** 3), np.empty_like(found[1:])
        usual_kw = evidence.usual[sent]
        assumed[0], assumed[1], assumed[2], assumed[3] = usual_kw, slope * usual_kw, slope * gain, unexplained
        return [*(found[1:] + doubt * (assumed - found[1:])), doubt]

    def _record(self, observation: Observation, sent: slice, evidence: Evidence, stages: Stages) -> Record:
        """For each series and each lead."""
        kept, day = observation.weeks.series if observation.weeks else {}, self._site.steps_per_day
        count, none = RECORD_DAYS * day, self._none_sent
        sent_kw = np.array(
            [
                [kept.get(name, none)[-count - steps : -steps] for name, steps in leads.items()]
                for leads in self._leads[sent]
            ]
        )
        read_kw = np.array([kept.get(name, none)[-count:] for name in SERIES[sent]])
        week_kw = np.abs([evidence.past.load_kw, evidence.past.pv_kw][sent]).max(axis=1)
        most_kw = WILD_FACTOR * np.fmax(np.fmax.reduce(sent_kw, axis=(1, 2)), week_kw)
        read_kw[np.abs(read_kw) > most_kw[:, None]] = np.nan
        shape = (-1, RECORD_DAYS, day)
        return Record.of(
            read_kw.repeat(len(LEAD_HOURS), 0).reshape(shape), sent_kw.reshape(shape), stages.mean_from_now
        )
