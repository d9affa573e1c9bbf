"""The site's clock: which step a call belongs to."""

from datetime import datetime, timedelta

from gridhelm.plant.site import Site

EARLY_CALL = timedelta(seconds=5)


def step_start(site: Site, time: datetime) -> datetime:
    return site.start_of(time, site.step_minutes)


def decision_start(site: Site, timestamp: datetime) -> datetime:
    """A call in a step's last seconds is an early one for the next."""
    return max(timestamp, step_start(site, timestamp + EARLY_CALL))
