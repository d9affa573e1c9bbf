"""What a demand charge makes of stored energy and of jobs, and what it really costs to raise the peak.

The MIP prices each apart, but they depend on each other. So each is taken at the *aim*: the peak at which
one more kW costs as much as the energy that it lets in is worth.
"""

from dataclasses import dataclass

from gridhelm.dispatch.arrays import Array

SPANS = 20
LEAST_CHANCE = 0.004
"""That a rise is billed in the end. None is taken to be free, so none is made for nothing."""


@dataclass(frozen=True, slots=True)
class PeakWorth:
    aim_kw: float
    lowest_kw: float
    span_kw: float
    rise_price_per_kw: Array
    """[span]: of raising the peak through each span above `lowest_kw`."""
    storage_per_kwh: Array
    """[segment]"""
    job_per_kwh: Array
    """[stage]: of a kWh that a job would otherwise get, at its latest, in that stage."""
