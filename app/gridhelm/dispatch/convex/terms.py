"""V's coefficients for one context: the first estimate, and what a trained network makes of it."""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Context, Weights
from gridhelm.dispatch.convex.context import PRICE_UNIT, SIZE, WORTH
from gridhelm.dispatch.convex.controls import state_variables
from gridhelm.dispatch.estimate.storage_worth import SEGMENTS
from gridhelm.dispatch.network import Network
from gridhelm.plant.site import Site

LARGEST_INPUT = 5.0
"""In standard deviations of training: the network is not asked far outside what it saw."""
START_SHARE_SAVED = 0.6
"""With no network: a running generator is worth this share of a start."""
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
        self._power_unit_kw = float(weights["power_unit_kw"][0])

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

    def __init__(self, site: Site) -> None:
        variables, start_costs = state_variables(site), {g.name: g.start_cost for g in site.generators}
        self._linear = np.array(
            [
                -START_SHARE_SAVED * start_costs.get(each.unit, 0) * (each.quantity == "on")
                for each in variables
            ]
        )
        batteries = site.batteries if len(site.batteries) > 1 else []
        own = np.eye(len(batteries), len(variables))
        self.hinges = np.vstack([-own, own])
        self._offsets = np.repeat([END_SHARE, END_SHARE - 1], len(batteries))
        self._weights_kwh = END_PRICE_SHARE * np.tile([battery.usable_kwh for battery in batteries], 2)

    def __call__(self, context: Context) -> Terms:
        price = float(context[PRICE_UNIT])
        return Terms(
            price * context[WORTH].astype(float), self._linear, price * self._weights_kwh, self._offsets
        )
