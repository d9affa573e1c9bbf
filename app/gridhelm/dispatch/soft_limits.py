"""Windows that give way, as rows: a unit's supply ≤ what they leave it + an excess, which has a price."""

from typing import Any

import numpy as np

from gridhelm.assets.kind import Fields, Horizon, Ratings, Terms
from gridhelm.dispatch.compiler import Model
from gridhelm.plant.site import Site

SUPPLY_RATINGS = {"generators": "generator_kw", "batteries": "discharge_kw", "grid": "import_kw"}
EXCESS_SHARE_OF_UNBALANCE_COST = 0.75
"""A plan gives up the reserve and a battery's target before a window, and a window before any load."""


def eased(kept: Ratings, if_needed: Ratings) -> Ratings:
    """Only supply gives way."""
    return {**kept, **{name: if_needed[name] for name in (*SUPPLY_RATINGS.values(), "on_grid")}}


def add_soft_limits(m: Model, terms: dict[str, Terms]) -> None:
    supplies = [unit for key in SUPPLY_RATINGS for unit in terms[key].given_kw]
    units = range(len(supplies))
    m.soft_limit_kw, m.given_way_kw = m.parameter(units, m.steps), m.variable(units, m.steps)
    for u, t in m.soft_limit_kw:
        m.row("soft_limit", supplies[u][t] <= m.soft_limit_kw[u, t] + m.given_way_kw[u, t])


def soft_limit_inputs(site: Site, horizon: Horizon) -> Fields:
    """A lower bound pays nothing for an excess, so it keeps a window only where the link covers the load."""
    if horizon.kept is horizon.ratings:
        return {"soft_limit_kw": 0.0, "given_way_kw.upper": 0.0, "soft_limit.applies": False}
    kept_kw, most_kw = (
        np.vstack([each[name] for name in SUPPLY_RATINGS.values()])
        for each in (horizon.kept, horizon.ratings)
    )
    passed_kw = np.minimum(horizon.series.pv_kw, site.pv.inverter_kw or np.inf)
    may_need: Any = ~horizon.on_grid | (horizon.series.load_kw - passed_kw > horizon.kept["import_kw"])
    may_need[:, 0] = True
    price = EXCESS_SHARE_OF_UNBALANCE_COST * site.unbalance_cost_per_kwh * horizon.steers
    return {
        "soft_limit_kw": kept_kw,
        "given_way_kw.upper": (most_kw - kept_kw) * may_need[:, None],
        "given_way_kw.cost": price * horizon.hours,
        "soft_limit.applies": (kept_kw < most_kw).ravel(),
    }
