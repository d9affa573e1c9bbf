"""Ways for a solver to fail. `python -m benchmarks.faulty_solver FAULT serve` runs gridhelm with one."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace

from gridhelm.cli import main
from gridhelm.dispatch.arrays import Context
from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.planner import Plan
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.state import State

HANG_S = 30
sound = ConvexCritic.plan


def hangs(critic: ConvexCritic, state: State, context: Context, solve_limits: SolveLimits) -> Plan:
    time.sleep(HANG_S)
    raise TimeoutError


def crashes(critic: ConvexCritic, state: State, context: Context, solve_limits: SolveLimits) -> Plan:
    raise RuntimeError("a fault that was put in on purpose")


def breaks_a_limit(critic: ConvexCritic, state: State, context: Context, solve_limits: SolveLimits) -> Plan:
    plan = sound(critic, state, context, solve_limits)
    return replace(plan, decision=plan.decision.model_copy(update={"grid_kw": 1e6}))


FAULTS: dict[str, Callable[[ConvexCritic, State, Context, SolveLimits], Plan]] = {
    fault.__name__: fault for fault in (hangs, crashes, breaks_a_limit)
}

if __name__ == "__main__":
    ConvexCritic.plan = FAULTS[sys.argv.pop(1)]  # type: ignore[method-assign,assignment]
    main()
