"""The value network: from what is known of the coming hours to the coefficients of a convex function.

It reads and gives numbers of about size 1, so that a model follows its site to other levels of price.
"""

import math
from typing import NamedTuple

import numpy as np

from gridhelm.assets.past import Past
from gridhelm.dispatch.arrays import Array, Weights
from gridhelm.dispatch.network import Network
from gridhelm.dispatch.planner import Outlook
from gridhelm.dispatch.prior.risk import Risk
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

SPAN_ENDS_HOURS = np.array([0, 1, 2, 3, 5, 8, 12, 18, 26])
LARGEST_INPUT = 5.0
"""In standard deviations of training: the network is not asked far outside what it saw."""


class Terms(NamedTuple):
    """In money."""

    linear: Array
    hinge_weights: Array
    hinge_offsets: Array


def features(
    site: Site, state: State, outlook: Outlook, past: Past, risk: Risk, price: float, power_kw: float
) -> Array:
    """The net load, its spread and the prices by span of time; the clock, peaks, jobs and risk."""
    ends = outlook.hours.cumsum()
    shares = np.diff(SPAN_ENDS_HOURS[:, None].clip(ends - outlook.hours, ends), axis=0)
    net_kw = outlook.series[0] - outlook.series[1]
    by_stage = [
        net_kw.mean(axis=0) / power_kw,
        net_kw.std(axis=0) / power_kw,
        *(outlook.series[2:, 0] / price),
    ]
    by_span = by_stage @ shares.T / (shares.sum(axis=1) + 1e-9)
    angle, jobs = 2 * math.pi * past.clock_h / 24, state.flexible_loads.values()
    billed_kw = min((charge.billed_kw(state) for charge in site.demand_charges), default=0.0)
    owed_kw = sum(job.pace_kw(state.time, 1.0) for job in jobs)
    rest = [math.sin(angle), math.cos(angle), billed_kw / power_kw, owed_kw / power_kw, state.grid.available]
    return np.concatenate(
        [by_span.ravel(), rest, np.log1p(risk.worth_per_kwh[[0, 5]] / price)], dtype=np.float32
    )


class ValueNetwork:
    def __init__(self, weights: Weights) -> None:
        self.hinges = weights["critic.hinges"].astype(float)
        self._network = Network.from_weights(weights, "critic")
        self._input_mean, self._input_scale = weights["critic.input_mean"], weights["critic.input_scale"]

    def __call__(self, inputs: Array, money: float) -> Terms:
        """`money` is what an output of 1 stands for."""
        scaled = ((inputs - self._input_mean) / self._input_scale).clip(-LARGEST_INPUT, LARGEST_INPUT)
        linear, rest = np.split(self._network(scaled), [self.hinges.shape[1]])
        weights, offsets = rest.reshape(2, len(self.hinges))
        return Terms(money * linear, money * np.logaddexp(0, weights), offsets)
