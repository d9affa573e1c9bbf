"""Cost and latency of the service in closed loop over HTTP, beside MPC and the bare route."""

import time
from dataclasses import dataclass, field

import httpx
import numpy as np

from benchmarks.case import BARE, Case, Figures
from benchmarks.serving import serving
from gridhelm.client import Answer
from gridhelm.dispatch.observation import PAST_DAYS, Observation
from gridhelm.plant.decision import Decision
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm_training.backtest.run import BOUND_SOLVE_LIMITS
from gridhelm_training.baselines import mpc_policy, myopic_policy, perfect_foresight_bound
from gridhelm_training.closed_loop import Policy, Step, drive
from gridhelm_training.simulation import decision_of, request_for

JSON = {"Content-Type": "application/json"}


@dataclass
class Caller:
    """A policy that asks the service. Each body also goes to the bare route, so both meet the same noise."""

    site: Site
    service: httpx.Client
    bare: httpx.Client
    bodies: list[str] = field(default_factory=list)
    milliseconds: dict[httpx.Client, list[float]] = field(default_factory=dict)

    def __call__(self, state: State, observation: Observation) -> Decision:
        self.bodies.append(request_for(self.site, state, observation).model_dump_json(exclude_unset=True))
        self._post(self.bare)
        return decision_of(Answer.model_validate_json(self._post(self.service)))

    def _post(self, client: httpx.Client) -> bytes:
        started = time.perf_counter()
        response = client.post("/dispatch", content=self.bodies[-1], headers=JSON)
        self.milliseconds.setdefault(client, []).append(1e3 * (time.perf_counter() - started))
        return response.raise_for_status().content


def judge(case: Case, months: list[int]) -> tuple[Figures, list[str]]:
    """The figures, and the request bodies that were sent."""
    stretches, timeline = case.scored_stretches(months), case.timeline

    def run(policy: Policy, each: list[range]) -> list[Step]:
        return [step for rows in each for step in drive(policy, timeline, rows)]

    with (
        serving(case.scratch, registry=case.registry) as service,
        serving(case.scratch, command=BARE, database_url=f"sqlite:///{case.scratch}/bare.db") as bare,
    ):
        caller, ours = Caller(case.site, service.client, bare.client), []
        for rows in stretches:
            week_before = range(max(0, rows.start - PAST_DAYS * case.site.steps_per_day), rows.start)
            run(caller, [week_before])
            ours += run(caller, [rows])
    mpc, myopic = run(mpc_policy(case.site), stretches), run(myopic_policy(case.site), stretches)
    bound = perfect_foresight_bound(timeline, stretches, BOUND_SOLVE_LIMITS)

    def regret(steps: list[Step]) -> float:
        return sum(step.outcome.costs.total for step in steps) - bound

    median_ms, p99_ms = np.percentile(caller.milliseconds[service.client], [50, 99])
    bare_ms = float(np.median(caller.milliseconds[bare.client]))
    mpc_ms = 1e3 * float(np.median([step.seconds for step in mpc]))
    figures = {
        "regret ÷ MPC's": regret(ours) / regret(mpc),
        "regret ÷ myopic's": regret(ours) / regret(myopic),
        "faults": sum(len(step.outcome.faults) for step in ours),
        "median ms": median_ms,
        "p99 ÷ median": p99_ms / median_ms,
        "MPC ms": mpc_ms,
        "median ÷ MPC's": median_ms / mpc_ms,
        "median ÷ bare": median_ms / bare_ms,
    }
    return figures, caller.bodies
