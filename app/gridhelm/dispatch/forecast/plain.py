"""A forecast with nothing learned in it: the yardstick for MPC, and what MIP-DQN reads."""

import numpy as np

from gridhelm.dispatch.forecast.cleaning import without_wild
from gridhelm.dispatch.forecast.forecast import Forecast, PastWeek
from gridhelm.dispatch.observation import PAST_DAYS, Observation
from gridhelm.plant.site import Site


def plain_forecast(site: Site, observation: Observation, error_kept_per_hour: float) -> Forecast:
    """The past week's mean day plus today's fading error, and what the EMS sent as it is.

    It has one scenario, and a stage for each later step of the 24 hours that start with this one.
    """
    day, now = site.steps_per_day, np.nan_to_num(observation.now)
    past = without_wild(observation.past, day).reshape(PAST_DAYS, day, -1)
    known = ~np.isnan(past)
    known_days = known.sum(axis=0)
    usual = np.where(known_days, np.where(known, past, 0).sum(axis=0) / np.maximum(known_days, 1), now)
    error = np.nan_to_num(observation.now - usual[0])
    later = usual[1:] + error * error_kept_per_hour ** (np.arange(1, day) * site.step_hours)[:, None]
    later[:, :2] = later[:, :2].clip(min=0)
    sent = observation.ahead[: day - 1]
    load_kw, pv_kw, import_price, export_price = np.where(np.isnan(sent), later, sent).T
    past_load_kw, past_pv_kw, *_ = np.vstack([np.where(known, past, usual).reshape(-1, len(now))[1:], now]).T
    return Forecast(
        step_hours=site.step_hours,
        hours=np.full(day - 1, site.step_hours),
        load_kw=load_kw[:, None],
        pv_kw=pv_kw[:, None],
        import_price=import_price,
        export_price=export_price,
        sent=observation.ahead,
        past=PastWeek(past_load_kw, past_pv_kw, np.append(known[:, :, 0].ravel()[1:], True)),
    )
