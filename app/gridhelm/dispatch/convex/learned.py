"""The value network: from what is known of the coming hours to the worth of stored energy after them.

It reads and gives numbers of about size 1, so that a model follows its site to other levels of price.
"""

import math

import numpy as np

from gridhelm.assets.local_time import clock_hours
from gridhelm.assets.peaks import peaks_of
from gridhelm.dispatch.arrays import Array, Context, Weights
from gridhelm.dispatch.convex.beyond import LEAST_SHARE
from gridhelm.dispatch.convex.rows import END_PARTS
from gridhelm.dispatch.network import Network
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

NAME = "worth"
SPAN_ENDS_HOURS = np.array([0, 12, 24, 48])
LARGEST_INPUT = 3.0
"""In standard deviations of training: the network is not asked far outside what it saw."""


def features(site: Site, state: State, context: Context, power_kw: float) -> Array:
    """The net load, its spread and the prices by span of time, and those of the past week; then the rest."""
    hours, price = context["stage_steps"] * site.step_hours, float(context["price"][0])
    ends = hours.cumsum()
    shares = np.diff(SPAN_ENDS_HOURS[:, None].clip(ends - hours, ends), axis=0)
    net_kw = context["powers_kw"][0] - context["powers_kw"][1]
    by_stage = [net_kw.mean(axis=0) / power_kw, net_kw.std(axis=0) / power_kw, *(context["prices"] / price)]
    by_span = by_stage @ shares.T / (shares.sum(axis=1) + 1e-9)
    end_h = clock_hours(site.zone, state.end(site)) + ends[-1]
    angles = 2 * math.pi * end_h / np.array([24, 7 * 24])
    usual_kw, usual_price = context["usual"].tolist()
    billed_kw = min((each.billed_kw for each in peaks_of(site, state)), default=0.0)
    owed_kw = sum(job.pace_kw(state.time, 1.0) for job in state.flexible_loads.values())
    powers_kw = np.array([usual_kw, billed_kw, owed_kw])
    worths = np.concatenate(
        [[usual_price], context["risk_per_kwh"][[0, 5]], context["end_prices"][:END_PARTS]]
    )
    rest = [np.sin(angles), np.cos(angles), powers_kw / power_kw, np.log1p(worths / price)]
    return np.concatenate([by_span.ravel(), *rest], dtype=np.float32)


class EndWorth:
    """With no network in its weights it gives the prior."""

    def __init__(self, site: Site, weights: Weights) -> None:
        self._site, self._weights = site, weights
        self._network = Network.from_weights(weights, NAME)

    def __call__(self, state: State, context: Context) -> Array:
        """[battery][part of its charge, from the lowest]: per kWh at the bus."""
        prior = np.tile(context["end_prices"][:END_PARTS], (len(self._site.batteries), 1))
        if not self._network.layers:
            return prior
        weights, price = self._weights, context["price"][0]
        read = features(self._site, state, context, float(weights["power_unit_kw"][0]))
        scaled = (read - weights[f"{NAME}.input_mean"]) / weights[f"{NAME}.input_scale"]
        more = self._network(scaled.clip(-LARGEST_INPUT, LARGEST_INPUT)).reshape(prior.shape)
        # The MIP fills the dearest part first, so the worth is concave whatever their order.
        return np.asarray(np.maximum(prior + price * more, LEAST_SHARE * price))
