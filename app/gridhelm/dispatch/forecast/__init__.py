"""The one forecast of load, PV and prices, with its scenarios."""

from gridhelm.dispatch.forecast.forecast import Forecast, PastWeek
from gridhelm.dispatch.forecast.forecaster import Forecaster

__all__ = ["Forecast", "Forecaster", "PastWeek"]
