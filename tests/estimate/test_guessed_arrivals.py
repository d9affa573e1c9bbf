"""With no past jobs, work is not put off into a link that idle loads may yet fill."""

import numpy as np
import pytest

from gridhelm.dispatch.convex.critic import day_one_critic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.observation import Observation
from tests.sites import grid, job, load, site, state


@pytest.mark.parametrize(
    ("names", "link_kw", "drawn_kw"),
    [(["car"], 10.0, 0), (["car", "van"], 10.0, 10), (["car", "van"], 40.0, 0)],
)
def test_a_job_waits_for_cheap_hours_only_if_another_could_not_take_them(names, link_kw, drawn_kw):
    """It needs three of its six hours at full power, and the last three are the cheap ones."""
    depot = site(grid(import_limit_kw=link_kw), *(load(name, max_kw=10.0, min_kw=0.0) for name in names))
    now = state(depot, load_kw=0.0, import_price=0.3, flexible_loads={"car": job(29.0, 6)})
    ahead = np.full((48, 4), np.nan)
    ahead[:, 2:] = [[0.3 if hour < 3 else 0.2, 0.0] for hour in range(1, 49)]
    seen = Observation(now.time, np.array(now.readings), np.tile(now.readings, (168, 1)), ahead)
    dispatcher = Dispatcher(depot, day_one_critic(depot))
    decided = dispatcher.decide(now, dispatcher.context(seen, now)).decision
    assert decided.flexible_kw["car"] == pytest.approx(drawn_kw)
