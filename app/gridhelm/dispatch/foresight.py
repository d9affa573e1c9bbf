"""What a look-ahead's solution foresees that someone should be warned of."""

from collections.abc import Iterator
from datetime import UTC, datetime

from gridhelm.assets import kinds_of
from gridhelm.assets.kind import median
from gridhelm.assets.words import kwh, when
from gridhelm.dispatch.arrays import Array, Notes
from gridhelm.dispatch.planner import Plan, Planner
from gridhelm.plant.decision import Notice
from gridhelm.plant.physics import TOLERANCE_KW
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

UNSERVED = "unserved ahead"


def foreseen(site: Site, state: State, planner: Planner, plan: Plan) -> dict[str, list[float]]:
    """Notes, which outlast the solution. A trouble counts if it is more likely than not."""
    horizon, solved, notes = plan.problem.horizon, planner.solved(plan), dict[str, list[float]]()
    for kind in kinds_of(site):
        notes |= kind.foresee(site, state, horizon, solved)
    likely_kwh = likely_unserved_kwh(planner, plan)
    if likely_kwh[-1] > TOLERANCE_KW:
        first_h = horizon.edges_hours[1 + (likely_kwh > TOLERANCE_KW).argmax()]
        notes[UNSERVED] = [float(likely_kwh[-1]), round(state.time.timestamp() + 3600 * float(first_h))]
    return notes


def likely_unserved_kwh(planner: Planner, plan: Plan) -> Array:
    """[later stage]: up to its end, in the middle scenario."""
    unserved_kwh = planner.solved(plan)("unserved_kw") * plan.problem.horizon.hours
    return median(unserved_kwh[:, 1:].cumsum(axis=1), plan.problem.chances)


def unserved_ahead(site: Site, notes: Notes) -> Iterator[Notice]:
    if UNSERVED in notes:
        energy_kwh, first_s = notes[UNSERVED]
        since = when(datetime.fromtimestamp(first_s, UTC), site.zone)
        yield Notice(
            code="unserved_ahead",
            message=f"The plan foresees {kwh(energy_kwh)} of unserved load, from {since}.",
        )
