"""The convex curve that prices the peak of each slot in a look-ahead, for every form of demand charge."""

from datetime import timedelta

import numpy as np

from gridhelm.assets.demand_charge import periods_within
from gridhelm.assets.peaks import Peaks, Slot, peaks_of
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.lookahead.scenarios import MOST_HOURS
from gridhelm.dispatch.prior.tiers import Caps, aim
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

LEAST_SHARE = 0.04
"""Of its price: no rise of a peak is free."""
SPAN_ENDS = np.array([0.045, 0.07, 0.12, 0.2, 0.31, 0.45, 0.6, 0.77, 0.93])
"""A peak's curve is cut where a rise costs these shares of its price. The last span pays all of it."""
LIKELY_SHARE = 0.5
AIM_SHARE = 0.1
"""Stored energy is valued at the peak up to which a rise costs less than this share."""


def spans_of(site: Site) -> int:
    """A free one, those that SPAN_ENDS make, and one for each month that a ratchet may bill."""
    months = max((each.ratchet_months for each in site.demand_charges if each.ratchet_share), default=0)
    return 2 + len(SPAN_ENDS) + months


class PeakCurves:
    """Each charge's curves are set by one of the methods."""

    def __init__(self, site: Site, state: State) -> None:
        count = periods_within(site, MOST_HOURS)
        self._site = site
        self._slots = [each.ahead(site.zone, state.time, count) for each in peaks_of(site, state)]
        self.span_kw, self.price_shares = np.zeros((2, len(self._slots), count, spans_of(site)))
        """[charge][slot][span]: of a rise from `Peaks.reached_kw`, as shares of `slot_price_per_kw`."""
        self.aimed_tiers = np.zeros(len(self._slots))

    def at_full_price(self, c: int) -> None:
        """With no days to go by, a rise costs its whole price, and the tier that is billed is kept."""
        charge = self._site.demand_charges[c]
        self.aimed_tiers[c] = charge.tier_of(self._slots[c][0].peaks.billed_kw)
        for p, slot in enumerate(self._slots[c]):
            self._set(c, p, np.array([min(slot.peaks.free_kw, self._site.supply_kw)]), np.ones(1))

    def by_tiers(self, c: int, caps: Caps) -> float:
        """Gives the cap that the first slot aims for."""
        site, charge, aims = self._site, self._site.demand_charges[c], []
        for p, slot in enumerate(self._slots[c]):
            left = charge.period_of(site.zone, slot.start)[1] - slot.start
            aims.append(aim(slot.peaks, caps, left / timedelta(days=1), site.supply_kw))
            self._set(c, p, aims[p].edges_kw, aims[p].prices / (charge.slot_price_per_kw or 1))
        self.aimed_tiers[c] = aims[0].tier
        return float(aims[0].edges_kw[0])

    def by_shares(self, c: int, levels_kw: Array, now: Array, next_period: Array) -> float:
        """From the share of its price that a rise costs at each level. Gives the first slot's likely peak."""
        likely_kw = []
        for p, slot in enumerate(self._slots[c]):
            curve = _rising(_among_the_highest(next_period if slot.period else now, levels_kw, slot.peaks))
            edges_kw = np.maximum(np.append(0, np.interp(SPAN_ENDS, curve, levels_kw)), slot.peaks.free_kw)
            shares = np.append(np.interp((edges_kw[1:] + edges_kw[:-1]) / 2, levels_kw, curve), 1)
            # What the next period will reach anyway is no reason to do anything now.
            self._set(c, p, edges_kw, shares * (shares > LIKELY_SHARE) if slot.period else shares)
            likely_kw.append(max(edges_kw[0], np.interp(AIM_SHARE, curve, levels_kw)))
        return float(likely_kw[0])

    def _set(self, c: int, p: int, edges_kw: Array, shares: Array) -> None:
        """A rise is free up to the first edge, and costs each share from its edge on."""
        peaks = self._slots[c][p].peaks
        if peaks.months_kw and not peaks.charge.tiers:
            binds_kw = _ratchet_binds_kw(self._site, self._slots[c][p]).clip(min=edges_kw[0])
            joined_kw = np.sort(np.append(edges_kw, binds_kw))
            months = binds_kw.searchsorted(joined_kw, "right")
            shares = shares[edges_kw.searchsorted(joined_kw, "right") - 1]
            edges_kw, shares = joined_kw, shares * (1 + peaks.charge.ratchet_share * months)
        starts_kw = np.append(0, edges_kw).clip(min=peaks.reached_kw)
        self.span_kw[c, p, -len(starts_kw) :] = np.diff(starts_kw, append=np.inf)
        self.price_shares[c, p, -len(shares) :] = shares


def _among_the_highest(shares: Array, levels_kw: Array, peaks: Peaks) -> Array:
    """From the chance that no later day passes a level, to the chance that too few do to fill the mean.

    The number of such days is taken to be Poisson distributed.
    """
    if not peaks.days_kw:
        return shares
    count, expected = peaks.charge.mean_of_days, -np.log(shares.clip(1e-12, 1))
    free_days = count - np.less.outer(levels_kw, peaks.counted_days_kw[1:count]).sum(axis=1)
    factors = np.column_stack([np.exp(-expected), np.outer(expected, 1 / np.arange(1, count))])
    return np.asarray((factors.cumprod(axis=1) * (np.arange(count) < free_days[:, None])).sum(axis=1))


def _ratchet_binds_kw(site: Site, slot: Slot) -> Array:
    """Rising, for each coming month in the charge's season: the peak now above which its bill would rise.

    A month is expected to peak as it did a year before, or else at the median of the known months.
    """
    charge, (own_kw, *earlier_kw) = slot.peaks.charge, slot.peaks.months_kw
    usual_kw = float(np.median([kw for kw in earlier_kw if kw] or [own_kw]))
    a_year_before_kw = [own_kw, *earlier_kw, *[0.0] * 11][11::-1]
    month, found = charge.period_of(site.zone, slot.start)[0].astimezone(site.zone).month, []
    for k in range(charge.ratchet_months):
        if (month + k) % 12 + 1 in charge.months:
            expected_kw = max(a_year_before_kw[k] or usual_kw, charge.floor_kw)
            found.append(max(expected_kw / charge.ratchet_share, own_kw, *earlier_kw[: -k - 1]))
    return np.sort(found)


def _rising(shares: Array) -> Array:
    rising: Array = np.maximum.accumulate(shares.clip(LEAST_SHARE, 1)) + 1e-9 * np.arange(len(shares))
    return rising
