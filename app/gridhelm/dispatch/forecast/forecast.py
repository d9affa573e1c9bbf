"""What a forecaster gives, and critics, MPC and plans read."""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Mask


@dataclass(frozen=True, slots=True)
class PastWeek:
    """Seven days at the site's step that end with the current one, cleaned, and with the gaps filled."""

    load_kw: Array
    pv_kw: Array
    known: Mask
    """By step, whether the load was really read."""


@dataclass(frozen=True, slots=True)
class Forecast:
    """What follows the current step, in stages of whole steps. The scenarios are equally likely."""

    step_hours: float
    hours: Array
    """Each stage's length. It may be 0."""
    load_kw: Array
    """[stage][scenario]"""
    pv_kw: Array
    """[stage][scenario]"""
    import_price: Array
    """[stage]"""
    export_price: Array
    """[stage]"""
    sent: Array
    """As `Observation.ahead`, but with load and PV as far as they are believed. The stages follow it."""
    past: PastWeek

    @property
    def starts_h(self) -> Array:
        """When each stage starts, from the start of the current step."""
        starts_h: Array = self.step_hours + np.cumsum(self.hours) - self.hours
        return starts_h

    def mean_by_step(self) -> Array:
        """A row of SERIES for each step of the stages. What the EMS sent keeps its detail inside a stage."""
        means = [self.load_kw.mean(axis=1), self.pv_kw.mean(axis=1), self.import_price, self.export_price]
        by_step = np.column_stack(means).repeat(np.rint(self.hours / self.step_hours).astype(int), axis=0)
        sent = self.sent[: len(by_step)]
        return np.where(np.isnan(sent), by_step, sent)
