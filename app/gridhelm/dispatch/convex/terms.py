"""V's coefficients for one context: the first estimate, and what a trained network makes of it."""

import math
from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Context, Weights
from gridhelm.dispatch.convex.context import (
    IMPORT_PRICES,
    NET_LOAD_SOON,
    PRICE_UNIT,
    SIZE,
    WORTH,
    power_unit_kw,
)
from gridhelm.dispatch.convex.controls import state_variables
from gridhelm.dispatch.estimate.storage_worth import SEGMENTS
from gridhelm.dispatch.network import Network
from gridhelm.plant.site import Generator, Site

LARGEST_INPUT = 5.0
"""In standard deviations of training: the network is not asked far outside what it saw."""
FLAT_SPREAD = 0.01
"""Prices within this share of each other are a flat tariff."""
IDLE_START_SHARE, NEEDED_START_SHARE = 0.25, 0.75
"""With no network: a running generator is worth this share of a start, as the next hours need it or not."""
END_SHARE, END_PRICE_SHARE = 0.15, 0.02
"""With no network: of several batteries, none runs into its last part while another has room."""
LAG_PRICE_SHARE = 0.01
"""Nor does one fall behind the others, as the power of all may be needed."""
OWN_WEAR_SHARE = 0.5
"""Of the wear that a kWh will pay above the pool's: the battery that wears least fills and empties first."""


@dataclass(frozen=True, slots=True)
class Terms:
    """In money."""

    worth_per_kwh: Array
    linear: Array
    hinge_weights: Array
    hinge_offsets: Array


class LearnedTerms:
    def __init__(self, site: Site, weights: Weights) -> None:
        self._pays_energy_alone = site.grid is not None and not site.demand_charges
        self._cheapest_fuel = min(map(Generator.full_load_price, site.generators), default=math.inf)
        self._batteries = len(site.batteries)
        self.hinges = weights["hinges"].astype(float)
        self._network = Network.from_weights(weights, "value")
        self._input_mean, self._input_scale = weights["input_mean"], weights["input_scale"]
        self._power_unit_kw = power_unit_kw(weights)

    def __call__(self, context: Context) -> Terms:
        inputs = (context[1:SIZE] - self._input_mean) / self._input_scale
        outputs = self._network(inputs.clip(-LARGEST_INPUT, LARGEST_INPUT)).astype(float)
        hinges, controls = self.hinges.shape
        correction, linear = outputs[:SEGMENTS], outputs[SEGMENTS : SEGMENTS + controls]
        weights, offsets = outputs[SEGMENTS + controls :].reshape(2, hinges)
        price = float(context[PRICE_UNIT])
        money = price * self._power_unit_kw
        if self._is_flat_and_ample(context):
            # Self-consumption is then best, but by so little in each step that any correction would stop it.
            correction[:], linear[: self._batteries] = 0, 0
            weights[self.hinges[:, : self._batteries].any(axis=1)] = -np.inf
        worth = price * np.sort(context[WORTH] + correction)[::-1]
        return Terms(worth, money * linear, money * np.logaddexp(0, weights), offsets)

    def _is_flat_and_ample(self, context: Context) -> bool:
        """The grid has one price, below any fuel's, and no shortage is foreseen."""
        prices = context[IMPORT_PRICES].tolist()
        return (
            self._pays_energy_alone
            and max(prices) <= (1 + FLAT_SPREAD) * min(prices)
            and context[WORTH.start] <= min(prices) < self._cheapest_fuel / context[PRICE_UNIT]
        )


class PlainTerms:
    """The first estimate as it is."""

    def __init__(self, site: Site, weights: Weights) -> None:
        variables, self._power_unit_kw = state_variables(site), power_unit_kw(weights)
        # [control]: the start that being on saves, and the net load from which the unit is needed.
        self._start_costs, self._needed_from_kw = np.zeros((2, len(variables)))
        self._needed_over_kw = np.ones(len(variables))
        names, cheaper_kw = [each.name for each in variables], site.grid.import_limit_kw if site.grid else 0.0
        for generator in sorted(site.generators, key=Generator.full_load_price):
            on = names.index(f"{generator.name}.on")
            self._start_costs[on], self._needed_from_kw[on] = generator.start_cost, cheaper_kw
            self._needed_over_kw[on] = generator.max_kw / 2
            cheaper_kw += generator.max_kw
        batteries = site.batteries if len(site.batteries) > 1 else []
        own = np.eye(len(batteries), len(variables))
        usable_kwh = np.array([battery.usable_kwh for battery in batteries])
        shares = usable_kwh / usable_kwh.sum()
        wear = np.array([battery.wear_cost_per_kwh * battery.discharge_efficiency for battery in batteries])
        self._own_wear = OWN_WEAR_SHARE * ((wear - shares @ wear) * usable_kwh) @ own
        self.hinges = np.vstack([-own, own, shares @ own - own])
        self._offsets = np.repeat([END_SHARE, END_SHARE - 1, 0], len(batteries))
        self._weights_kwh = np.outer([END_PRICE_SHARE, END_PRICE_SHARE, LAG_PRICE_SHARE], usable_kwh).ravel()

    def __call__(self, context: Context) -> Terms:
        price = float(context[PRICE_UNIT])
        net_kw = self._power_unit_kw * float(context[NET_LOAD_SOON].sum() / len(NET_LOAD_SOON))
        need = ((net_kw - self._needed_from_kw) / self._needed_over_kw).clip(0, 1)
        saved = self._start_costs * (IDLE_START_SHARE + (NEEDED_START_SHARE - IDLE_START_SHARE) * need)
        linear = self._own_wear - saved
        return Terms(price * context[WORTH].astype(float), linear, price * self._weights_kwh, self._offsets)
