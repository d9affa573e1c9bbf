"""Rounding down the switches that a look-ahead's later stages barely use.

Those stages are relaxed, so they can count on a fiftieth of a generator for a fiftieth of its start. A site
that plans so puts off the alternative from step to step, and in the end pays for the whole start.
"""

from contextlib import suppress

from gridhelm.assets import kinds_of
from gridhelm.dispatch.foresight import foreseen
from gridhelm.dispatch.planner import Plan, Planner
from gridhelm.dispatch.solver import NoSolutionError, SolveLimits


def rounded_down(planner: Planner, plan: Plan, solve_limits: SolveLimits) -> Plan:
    """The plan without such a switch, if it costs less than a real run and foresees no new trouble."""
    site, state = planner.site, plan.problem.state
    for kind in kinds_of(site):
        for switch, unpaid in kind.unpaid(site, state, planner.solved(plan)).items():
            if not unpaid.any():
                continue
            with suppress(NoSolutionError):
                rounded = planner.without(plan, switch, unpaid > 0, solve_limits)
                if rounded.objective < plan.objective + plan.problem.chances @ unpaid and (
                    foreseen(site, state, planner, rounded).keys()
                    <= foreseen(site, state, planner, plan).keys()
                ):
                    plan = rounded
    return plan
