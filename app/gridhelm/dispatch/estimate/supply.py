"""The bus's supply curve in each stage and scenario: the power to spare if all is bought up to a price.

The curve is a staircase. Its steps are the prices of the grid and the fuel, 0 for PV, and the penalty.
Level k of it holds from `prices[k − 1]` to `prices[k]`.
"""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Mask
from gridhelm.dispatch.estimate.outages import Scenarios
from gridhelm.dispatch.estimate.outlook import Outlook
from gridhelm.plant.site import Generator, Site

MOST_GRID_PRICES = 28
MOST_FUEL_PRICES = 16
OFFERS_PER_GENERATOR = 8
BEYOND_ANY_KW = 1e12
TINY = 1e-9


@dataclass(frozen=True, slots=True)
class Cap:
    """Import above a level costs more, for the peak that it would set. Arrays are [stage]."""

    level_kw: Array
    premium_per_kwh: float


@dataclass(frozen=True, slots=True)
class Supply:
    """Powers are [stage][level][scenario]."""

    prices: Array
    dearest_price: float
    """Of what is bought in ordinary running."""
    chances: Array
    keeps_targets: Mask
    """[stage][scenario]: an outage may use them."""
    for_charging_kw: Array
    """What is there for the batteries to take, where it is above 0."""
    for_discharging_kw: Array
    """What they could replace or sell, where it is below 0."""


class SupplyCurve:
    """Before any battery. Jobs take their part out of `spare_kw`, and the batteries get the rest."""

    def __init__(
        self, site: Site, offers: "FuelOffers", outlook: Outlook, cases: Scenarios, cap: Cap | None
    ) -> None:
        self._site, self._outlook, self._cases = site, outlook, cases
        fuel_prices = offers.prices * outlook.fuel_price[offers.generators]
        bought, sold = _one_way_prices(site, outlook)
        dearer = [bought + cap.premium_per_kwh] if cap else []
        self.prices, grid_prices = _price_levels(site, np.array([bought, sold, *dearer]), fuel_prices)
        between = np.concatenate([[-np.inf], (self.prices[1:] + self.prices[:-1]) / 2, [np.inf]])

        offered_kw = outlook.generator_kw[:, offers.generators] * offers.shares
        self._fuel_kw = (offered_kw @ (fuel_prices[:, None] < between)).astype(np.float32)
        buys, sells, *buys_more = grid_prices[:, :, None] < between
        limit_kw = outlook.import_limit_kw[:, None]
        cheap_kw = np.minimum(limit_kw, cap.level_kw[:, None]) if cap else limit_kw
        grid_kw = cheap_kw * buys - outlook.export_limit_kw[:, None] * ~sells
        if cap:
            grid_kw += (limit_kw - cheap_kw) * buys_more[0]

        self.dearest_price = float(bought.max())
        if len(fuel_prices):
            # An engine that only stands by sets no price.
            net_kw = (outlook.load_kw - outlook.pv_kw).sum(axis=1, keepdims=True) / outlook.load_kw.shape[1]
            short = int(((grid_kw + self._fuel_kw)[:, 1:-1] < net_kw).sum(axis=1).max())
            self.dearest_price = max(self.dearest_price, min(self.prices[short], fuel_prices.max()))

        self._pv_kw = outlook.pv_kw[:, cases.of_forecast][:, None]
        self._grid_kw = grid_kw.astype(np.float32)[:, :, None]
        if not cases.on_grid.all():
            self._grid_kw = self._grid_kw * cases.on_grid[:, None, :]
        self.spare_kw: Array = self._grid_kw + (self._pv_kw - outlook.load_kw[:, cases.of_forecast][:, None])
        if len(fuel_prices):
            self.spare_kw += self._fuel_kw[:, :, None]
        self._paid_to_take = int(between.searchsorted(0))
        if site.pv.curtailable:
            self.spare_kw[:, : self._paid_to_take] -= self._pv_kw
        self.spare_kw[:, 0], self.spare_kw[:, -1] = -BEYOND_ANY_KW, BEYOND_ANY_KW

    def for_batteries(self) -> Supply:
        """Under the connection's rules."""
        grid, pool = self._site.grid, self._outlook.pool
        taken_kw = given_kw = self.spare_kw
        if grid and not grid.allow_grid_charging:
            taken_kw = np.minimum(taken_kw, self._pv_kw + self._fuel_kw[:, :, None])
        if grid and not grid.allow_battery_export:
            # Export takes all own production at most, which leaves the batteries the load and the jobs.
            unsold_kw = np.minimum(self._grid_kw + self._pv_kw + self._fuel_kw[:, :, None], 0)
            given_kw = given_kw - unsold_kw
        if pool.inverter_share:
            clipped_kw = self._outlook.clipped_kw[:, self._cases.of_forecast][:, None]
            inverter_kw, apart = self._site.pv.inverter_kw or np.inf, 1 - pool.inverter_share
            taken_kw = taken_kw.clip(0, inverter_kw + self._pv_kw + apart * pool.charge_kw[:, None, None])
            taken_kw[:, self._paid_to_take :] += clipped_kw
            free_kw = inverter_kw - self._pv_kw + apart * pool.discharge_kw[:, None, None]
            given_kw = np.maximum(given_kw, -free_kw)
        cases = self._cases
        return Supply(
            self.prices, self.dearest_price, cases.chances, cases.on_grid | (grid is None), taken_kw, given_kw
        )


class FuelOffers:
    """Each generator's output in blocks of rising price, in fuel per kWh and as shares of its rating.

    A unit joins at its lowest cost per kWh, as if it could run for any share of the time.
    """

    def __init__(self, generators: list[Generator]) -> None:
        offers = [(g, *offer) for g, generator in enumerate(generators) for offer in _offers(generator)]
        positions, self.prices, self.shares = np.array(offers).reshape(-1, 3).T
        self.generators = positions.astype(np.intp)


def _offers(generator: Generator) -> list[tuple[float, float]]:
    least_kw = generator.min_kw or generator.max_kw / OFFERS_PER_GENERATOR
    powers_kw = np.linspace(least_kw, generator.max_kw, OFFERS_PER_GENERATOR)
    costs = np.array([generator.fuel_per_hour(power_kw) for power_kw in powers_kw])
    best = 0 if generator.must_run else int(np.argmin(costs / powers_kw))
    offers = [(-BEYOND_ANY_KW if generator.must_run else costs[best] / powers_kw[best], powers_kw[best])]
    if generator.max_kw > generator.min_kw:
        more_kw = np.diff(powers_kw[best:])
        offers += zip(np.diff(costs[best:]) / more_kw, more_kw, strict=True)
    return [(price, power_kw / generator.max_kw) for price, power_kw in offers]


def _one_way_prices(site: Site, outlook: Outlook) -> tuple[Array, Array]:
    """The link cannot import and export at once, so where export pays more, one price stands for both.

    It is the mean price over the grid power that the batteries can span. In a short run of such stages
    they only sell. In one that is long enough for a whole cycle they must buy as well.
    """
    bought, sold, pool = outlook.import_price, outlook.export_price, outlook.pool
    premium = (sold > bought) & (outlook.export_limit_kw > 0)
    if not premium.any():
        return bought, np.minimum(sold, bought)
    run = np.cumsum(~premium)
    run_h = np.bincount(run, outlook.hours * premium)[run]
    room_kwh = pool.ceiling_kwh - pool.floor_kwh
    cycle_h = sum(room_kwh / (power_kw + TINY) for power_kw in (pool.charge_kw, pool.discharge_kw))
    own_kw = outlook.pv_kw + outlook.generator_kw.sum(axis=1, keepdims=True)
    net_kw, most_export_kw = outlook.load_kw - outlook.pv_kw, outlook.export_limit_kw[:, None]
    if site.grid and not site.grid.allow_battery_export:
        most_export_kw = np.minimum(most_export_kw, own_kw)
    low_kw = np.maximum(
        net_kw - np.minimum(pool.discharge_kw, room_kwh / site.step_hours)[:, None], -most_export_kw
    )
    high_kw = net_kw + (pool.charge_kw * (run_h > cycle_h))[:, None]
    if site.grid and not site.grid.allow_grid_charging:
        high_kw = np.minimum(high_kw, net_kw + own_kw)
    exported = (-low_kw / np.maximum(high_kw - low_kw, TINY)).clip(0, 1).mean(axis=1)
    both = bought + exported * (sold - bought)
    return np.where(premium, both, bought), np.where(premium, both, np.minimum(sold, bought))


def _price_levels(site: Site, grid_prices: Array, fuel_prices: Array) -> tuple[Array, Array]:
    """The staircase's steps, and the grid's prices moved onto them.

    Prices are thinned to keep the work small, but none crosses a price of now: those decide.
    """
    penalty = site.unbalance_cost_per_kwh
    grid_prices = grid_prices.clip(-penalty, penalty)
    fuel_levels = _spread(sorted({p for p in fuel_prices.tolist() if abs(p) < penalty}), MOST_FUEL_PRICES)
    distinct = sorted(set(grid_prices.ravel().tolist()))
    ranks_now = map(distinct.index, grid_prices[:, 0].tolist())
    around_now = [price for rank in ranks_now for price in distinct[max(rank - 1, 0) : rank + 2]]
    own = [0.0, -penalty, penalty]
    levels = np.array(sorted({*own, *around_now, *fuel_levels, *_spread(distinct, MOST_GRID_PRICES)}))
    return levels, levels[((levels[1:] + levels[:-1]) / 2).searchsorted(grid_prices)]


def _spread(rising: list[float], most: int) -> list[float]:
    """At most so many of them, evenly by rank, with the lowest and the highest."""
    if len(rising) <= most:
        return rising
    return [rising[k * (len(rising) - 1) // (most - 1)] for k in range(most)]
