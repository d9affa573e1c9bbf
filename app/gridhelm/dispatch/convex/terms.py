"""V's coefficients for one context: the first estimate, and what a trained network makes of it."""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Context, Weights
from gridhelm.dispatch.convex.context import NET_LOAD_SOON, PRICE_UNIT, SIZE, WORTH, power_unit_kw
from gridhelm.dispatch.convex.controls import state_variables
from gridhelm.dispatch.estimate.storage_worth import SEGMENTS
from gridhelm.dispatch.network import Network
from gridhelm.plant.site import Generator, Site

LARGEST_INPUT = 5.0
"""In standard deviations of training: the network is not asked far outside what it saw."""
IDLE_START_SHARE, NEEDED_START_SHARE = 0.25, 0.75
"""With no network: a running generator is worth this share of a start, as the next hours need it or not."""
END_SHARE, END_PRICE_SHARE = 0.15, 0.02
"""With no network: of several batteries, none runs into its last part while another has room."""


@dataclass(frozen=True, slots=True)
class Terms:
    """In money."""

    worth_per_kwh: Array
    linear: Array
    hinge_weights: Array
    hinge_offsets: Array


class LearnedTerms:
    def __init__(self, weights: Weights) -> None:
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
        worth = price * np.sort(context[WORTH] + correction)[::-1]
        return Terms(worth, money * linear, money * np.logaddexp(0, weights), offsets)


class PlainTerms:
    """The first estimate as it is."""

    def __init__(self, site: Site, weights: Weights) -> None:
        variables, self._power_unit_kw = state_variables(site), power_unit_kw(weights)
        # [control]: the start that being on saves, and the net load from which the unit is needed.
        self._start_costs, self._needed_from_kw, self._needed_over_kw = np.ones((3, len(variables))) * [
            [0],
            [0],
            [1],
        ]
        names, cheaper_kw = [each.name for each in variables], site.grid.import_limit_kw if site.grid else 0.0
        for generator in sorted(site.generators, key=Generator.full_load_price):
            on = names.index(f"{generator.name}.on")
            self._start_costs[on], self._needed_from_kw[on] = generator.start_cost, cheaper_kw
            self._needed_over_kw[on] = generator.max_kw / 2
            cheaper_kw += generator.max_kw
        batteries = site.batteries if len(site.batteries) > 1 else []
        own = np.eye(len(batteries), len(variables))
        self.hinges = np.vstack([-own, own])
        self._offsets = np.repeat([END_SHARE, END_SHARE - 1], len(batteries))
        self._weights_kwh = END_PRICE_SHARE * np.tile([battery.usable_kwh for battery in batteries], 2)

    def __call__(self, context: Context) -> Terms:
        price, net_kw = float(context[PRICE_UNIT]), self._power_unit_kw * float(context[NET_LOAD_SOON].mean())
        need = ((net_kw - self._needed_from_kw) / self._needed_over_kw).clip(0, 1)
        linear = -self._start_costs * (IDLE_START_SHARE + (NEEDED_START_SHARE - IDLE_START_SHARE) * need)
        return Terms(price * context[WORTH].astype(float), linear, price * self._weights_kwh, self._offsets)
