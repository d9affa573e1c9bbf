"""What each risk adds to the cost to come, for each stage of one day. A table rests on whole past days alone.

A demand charge is solved over levels of its peak, each with its own price counted in. A shortage, by an
outage or a weak link, is set against the same site with a link that never fails and no limit to its supply.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np

from gridhelm.assets.local_time import is_weekend
from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.prior.days import Days
from gridhelm.dispatch.prior.induction import backward
from gridhelm.dispatch.prior.load_chain import LoadChain
from gridhelm.dispatch.prior.tiers import Caps
from gridhelm.plant.site import Site

LEVELS, CHARGING_SHARES = 14, np.array([0.3, 1.0])
"""The last levels lie above the highest load, on the way to charging at full power on top of it."""
LOWEST_LEVEL_SHARE = 0.9
"""Of the least peak that the units' power and energy allow on the mean day."""
LEVEL_CROWDING = 1.6
"""Above 1, the levels lie closer together at the low end."""
LEAST_SHRINK = 1e-3
LONG_OUTAGE_SHARE, LONG_OUTAGE_FACTOR, USUAL_OUTAGE_HOURS = 0.3, 3.0, 3.0
"""Outages last as those seen, beside one of the usual length. This share of one lasts so much longer."""


@dataclass(frozen=True, eq=False)
class Tables:
    """Each part is solved when it is first asked for."""

    days: Days

    @property
    def site(self) -> Site:
        return self.days.history.site

    def solve_part(self, number: int) -> None:
        """One of those that the day's first call would otherwise wait for, in the order of their use."""
        charges = self.site.demand_charges
        by_kw = ["working_day", "weekend_day", "peaks"] * any(not charge.tiers for charge in charges)
        by_tier = ["caps"] * any(charge.tiers for charge in charges)
        parts = [*["levels_kw"] * bool(charges), *by_tier, *by_kw, "chains", "shortage"]
        if len(self.days.history.days) and number < len(parts):
            getattr(self, parts[number])

    @cached_property
    def chains(self) -> list[LoadChain]:
        return [self.days.chain(weekend=each) for each in (False, True)]

    @cached_property
    def levels_kw(self) -> Array:
        """[charge][level]: they rise to more than can be imported."""
        site, windows = self.site, np.asarray(self._windows.any(axis=1))
        chains = self.chains
        highest_kw = np.max([chain.net_kw.max(axis=1) for chain in chains], axis=0)
        floor_kw = np.array([charge.floor_kw for charge in site.demand_charges])
        charge_kw = sum(b.charge_limit_kw for b in self.days.batteries)
        top_kw = np.maximum((highest_kw * windows).max(axis=1), 1.1 * floor_kw + 0.1 * charge_kw + 1e-3)
        least_kw = np.max([self._least_peak_kw(chain.mean_kw, windows, top_kw) for chain in chains], axis=0)
        lowest_kw = np.maximum(floor_kw, LOWEST_LEVEL_SHARE * least_kw)
        ways = np.linspace(0, 1, LEVELS - len(CHARGING_SHARES))[:, None] ** LEVEL_CROWDING
        beyond_kw = np.maximum(highest_kw.max() + charge_kw - top_kw, 0.1 * top_kw)
        levels_kw = [lowest_kw + ways * (top_kw - lowest_kw), top_kw + np.outer(CHARGING_SHARES, beyond_kw)]
        return np.concatenate(levels_kw, dtype=np.float32).T

    def _least_peak_kw(self, net_kw: Array, windows: Mask, top_kw: Array) -> Array:
        """[charge]: about the lowest that the units could hold on such a day. It only places the levels."""
        plant, tried_kw = self.days.plant, np.linspace(0, 1, 64)[:, None] * top_kw
        drawn_kw = np.tile(
            np.where(windows, net_kw - tried_kw[:, :, None] - plant.generator_kw, -top_kw[:, None]), 2
        )
        drawn_kwh = drawn_kw.cumsum(axis=2) * 24 / len(net_kw)
        holds = (drawn_kwh - np.minimum.accumulate(drawn_kwh, axis=2)).max(axis=2) <= plant.room_kwh
        holds &= (drawn_kw.max(axis=2) <= sum(b.discharge_limit_kw for b in self.days.batteries)) & (
            drawn_kwh[..., -1] <= 0
        )
        least_kw: Array = np.where(holds, tried_kw, top_kw).min(axis=0)
        return least_kw

    @cached_property
    def working_day(self) -> Array:
        return self._later_day(weekend=False)

    @cached_property
    def weekend_day(self) -> Array:
        return self._later_day(weekend=True)

    def peaks_after(self, stage: int) -> Array:
        """[node][charge][level][edge], as that stage of today ends, less what the highest level costs."""
        is_last = stage == self._windows.shape[2] - 1
        costs = self._at_midnight if is_last else self.peaks[1 + stage]
        return np.moveaxis(costs - costs[..., -1:], 0, -1)

    def make_room(self) -> None:
        """For the next day's largest table, which the last stage does not need of this day."""
        vars(self).pop("peaks", None)

    @cached_property
    def peaks(self) -> Array:
        """G through today, as `backward` gives it."""
        return self._through(bool(is_weekend(self._numbers[0])), self._windows[:, 0], self._at_midnight)

    @cached_property
    def _at_midnight(self) -> Array:
        """G as today ends.

        One day of each kind stands for the rest of the period. Each makes a rise of the peak cheaper by the
        chance that it would have made that rise anyway, and by what it trades with it.
        """
        later = self._in_period & (self._numbers > self._numbers[0])
        tomorrow = self.weekend_day if is_weekend(self._numbers[1]) else self.working_day
        rises = np.diff(np.where(later[:, 1:2], tomorrow, self._own_prices))
        later[:, 1] = False
        rises *= self._shrink(later)
        to_the_top = rises[..., ::-1].cumsum(axis=-1)[..., ::-1]
        costs = np.concatenate([tomorrow[..., -1:] - to_the_top, tomorrow[..., -1:]], axis=-1)
        return costs - costs[:1, :1, :, :1]

    @cached_property
    def next_period(self) -> Array:
        """[charge][between two levels]: the share of its price that a rise costs in the next period."""
        following = ~self._in_period
        return self._shrink(following & (following.cumsum(axis=1) < self._period_days[:, None]))

    @cached_property
    def caps(self) -> dict[int, Caps]:
        """By charge with tiers."""
        weekend = bool(is_weekend(self._numbers[0]))
        return {
            c: Caps.solved(
                self.days,
                charge,
                self.levels_kw[c],
                [self._later_windows(weekend=each)[c] for each in (False, True)],
                weekend=weekend,
            )
            for c, charge in enumerate(self.site.demand_charges)
            if charge.tiers
        }

    @cached_property
    def shortage(self) -> Array | None:
        """[stage][node][edge], with the grid up. None if nothing that is known of could make supply short."""
        site, plant, outages = self.site, self.days.plant, self.days.history.outages
        weekends = is_weekend(self._numbers[:2]).tolist()
        days = [self.days.day(weekend=each) for each in weekends]
        link_kw, (stages, nodes) = site.grid.import_limit_kw if site.grid else 0.0, days[0].net_kw.shape
        fails = bool(site.grid and not site.grid.outages_announced and outages.per_hour.any())
        if not self.days.batteries or not (fails or (days[0].net_kw > link_kw + days[0].generator_kw).any()):
            return None
        grid_moves = self._grid_moves(stages) if fails else np.ones((stages, 1, 1), np.float32)
        states = grid_moves.shape[1]
        caps_kw = np.zeros((stages, states * nodes, 1, 2), np.float32)
        caps_kw[:, :nodes, :, 0] = caps_kw[..., 1] = link_kw
        usual_price = max(plant.generator_price, days[0].import_price.max())
        price = (np.array([site.unbalance_cost_per_kwh, usual_price]) * 24 / stages).astype(np.float32)
        table = np.zeros((1, plant.cells + 1, *caps_kw.shape[1:]), np.float32)
        for day, weekend in zip(days[::-1], weekends[::-1], strict=True):
            powers = {
                name: np.tile(getattr(day, name), states) for name in ("net_kw", "charge_kw", "discharge_kw")
            }
            in_outage_kw = self.days.rated_kw(weekend=weekend, in_outage=True)["generator_kw"]
            powers["generator_kw"] = np.hstack([day.generator_kw, *[in_outage_kw] * (states - 1)])
            moves = np.einsum("tab,tij->taibj", grid_moves, day.moves).reshape(stages, states * nodes, -1)
            table = backward(
                plant, replace(day, moves=moves, **powers), caps_kw, price, np.zeros(stages, bool), table[0]
            )
        return np.ascontiguousarray((table[1:, :, :nodes, 0, 0] - table[1:, :, :nodes, 0, 1]).mT)

    def _grid_moves(self, stages: int) -> Array:
        """[stage][up, in a usual outage, in a long one][the same, next]"""
        outages, hours = self.days.history.outages, 24 / stages
        seen_h = outages.hours[outages.weights == 1]
        mean_h = (seen_h.sum() + USUAL_OUTAGE_HOURS) / (len(seen_h) + 1)
        begins = -np.expm1(-hours * outages.per_hour[(np.arange(1, stages + 1) * hours).astype(int) % 24])
        long_share = LONG_OUTAGE_SHARE / (len(seen_h) + 2)
        moves = np.zeros((stages, 3, 3), np.float32)
        moves[:, 0, 1:] = np.outer(begins, [1 - long_share, long_share])
        moves[:, 1:, 0] = np.minimum(1, hours / (mean_h * np.array([1, LONG_OUTAGE_FACTOR])))
        moves[:, range(3), range(3)] = 1 - moves.sum(axis=2)
        return moves

    def _later_day(self, *, weekend: bool) -> Array:
        """G as a day of that kind begins, if it were the period's last."""
        return np.array(self._through(weekend, self._later_windows(weekend=weekend), self._own_prices)[0])

    def _later_windows(self, *, weekend: bool) -> Mask:
        """[charge][stage]"""
        of_kind = (is_weekend(self._numbers) == weekend) & (self._numbers > self._numbers[0])
        windows = self._windows[:, of_kind]
        # Out of season, a charge is solved in the window that it will have.
        nearest: Mask = windows[np.arange(len(windows)), windows.any(axis=2).argmax(axis=1)]
        return nearest

    def _shrink(self, counted: Mask) -> Array:
        """[charge][between two levels]: what those days, [charge][day], leave of the price of a rise."""
        shrink, counted = np.ones(1, np.float32), counted & self._windows.any(axis=2)
        for weekend, costs in ((False, self.working_day), (True, self.weekend_day)):
            # From half full: without grid charging, later days do not all begin with a full battery.
            share = np.diff(costs[self.days.plant.cells // 2]).sum(axis=0) / (
                np.diff(self._own_prices[0]).sum(axis=0) + 1e-12
            )
            count = (counted & (is_weekend(self._numbers) == weekend)).sum(axis=1, keepdims=True)
            shrink = shrink * share.clip(LEAST_SHRINK, 1) ** count.astype(np.float32)
        return shrink

    def _through(self, weekend: bool, window: Mask, costs: Array) -> Array:
        caps_kw = np.where(window.T[:, None, :, None], self.levels_kw, self.levels_kw[:, -1:])
        return backward(
            self.days.plant, self.days.day(weekend=weekend), caps_kw, self._prices, window.max(axis=0), costs
        )

    @cached_property
    def _prices(self) -> Array:
        return np.array([[charge.slot_price_per_kw] for charge in self.site.demand_charges], np.float32)

    @cached_property
    def _own_prices(self) -> Array:
        """G as a period ends."""
        shape = (
            self.days.plant.cells + 1,
            self.days.chain(weekend=False).net_kw.shape[1],
            *self.levels_kw.shape,
        )
        return np.broadcast_to(self._prices * (self.levels_kw - self.levels_kw[:, :1]), shape).copy()

    @cached_property
    def _numbers(self) -> Indices:
        """Today and the days after it, to the end of the next billing period, and a week at least."""
        return self.days.history.today + np.arange(max([7, *2 * self._period_days]) + 1)

    @cached_property
    def _period_days(self) -> Array:
        return np.array(
            [{"day": 1, "month": 31, "year": 366}[c.period] for c in self.site.demand_charges], int
        )

    @cached_property
    def _calendar(self) -> tuple[Mask, Mask]:
        site, stages = self.site, len(self.days.chain(weekend=False).net_kw)
        midnight = datetime(1970, 1, 1, tzinfo=site.zone) + timedelta(days=self.days.history.today)
        days, hours = self._numbers.astype(np.int64)[:, None], np.arange(stages) * 24 / stages
        windows = np.array([c.covers(site, days, hours) for c in site.demand_charges])
        ends = [c.period_of(site.zone, midnight.astimezone(UTC))[1] for c in site.demand_charges]
        left = np.array([[round((end - midnight) / timedelta(days=1))] for end in ends])
        return windows, np.arange(len(days)) < left

    @property
    def _windows(self) -> Mask:
        """[charge][day][stage]"""
        return self._calendar[0]

    @property
    def _in_period(self) -> Mask:
        """[charge][day]"""
        return self._calendar[1]
