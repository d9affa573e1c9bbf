"""What a site does without gridhelm. The backtest and the service's saving both measure against it."""

from gridhelm.assets import kinds_of
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.plant.decision import Decision
from gridhelm.plant.events import without_draws
from gridhelm.plant.physics import drawn_kw
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


def charge_on_arrival(site: Site, state: State) -> Decision:
    """Each job runs at once on what PV and the link can spare. Batteries serve the rest of the load.

    Like any inverter's rule it exports at any price, and knows of no peak and nothing announced.
    The site's schedule is in its timer.
    """
    known = [
        each for each in state.limits_ahead if each.holds_at(state.time) or each.schedule_row is not None
    ]
    seen = state.model_copy(update={"export_price": 0.0, "limits_ahead": known})
    return merit_order_decision(site, seen, guard_peaks=False)


def self_consumption(site: Site, state: State) -> Decision:
    """What inverters ship with: store any surplus, and discharge before buying, into a car too."""
    first = charge_on_arrival(site, state)
    if not (more_kw := drawn_kw(site, first)):
        return first
    as_load = without_draws(site, state).model_copy(update={"load_kw": state.load_kw + more_kw})
    decision = charge_on_arrival(site, as_load)
    for kind in kinds_of(site):
        if kind.draws:
            decision = decision.model_copy(update=kind.decide(site, state, kind.points(site, first)))
    return decision
