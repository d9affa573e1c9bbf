"""How long the service takes to answer over HTTP in closed loop, beside the bare route."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice, pairwise

import httpx
import numpy as np

from benchmarks.case import BARE, Case, Figures
from benchmarks.serving import GRIDHELM, serving
from gridhelm.client import Answer
from gridhelm.dispatch.arrays import Mask
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.clock import step_start
from gridhelm.plant.decision import Decision
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm_training.closed_loop import Step, play
from gridhelm_training.ems import Ems
from gridhelm_training.simulation import decision_of, request_for

JSON = {"Content-Type": "application/json"}
BARE_MEANS = (
    'The "first call" in a step looks ahead. A "further call" in that step may keep the standing order.\n'
    '"÷ bare" is our median answer over HTTP, divided by that of a FastAPI route which decides nothing and\n'
    "only commits the same request to the same kind of database. So 1 is the least that can be had."
)


@dataclass
class Caller:
    """A policy that asks the service. Each body goes to every route in turn, so all meet the same noise."""

    site: Site
    service: httpx.Client
    bare: httpx.Client
    planning: httpx.Client | None = None
    """A second service, which is always asked for the plan. So neither does the other's work."""
    states: list[State] = field(default_factory=list)
    bodies: list[str] = field(default_factory=list)
    milliseconds: dict[httpx.Client, list[float]] = field(default_factory=dict)
    fallbacks: int = 0

    def __call__(self, state: State, observation: Observation) -> Decision:
        request = request_for(self.site, state, observation)
        self.states.append(state)
        self.bodies.append(request.model_dump_json(exclude_unset=True, by_alias=True))
        self._post(self.bare)
        answer = Answer.model_validate_json(self._post(self.service))
        if self.planning:
            self._post(self.planning, "?plan=true")
        self.fallbacks += answer.status == "fallback"
        return decision_of(answer)

    @property
    def opens_a_day(self) -> Mask:
        return _changes([state.time.astimezone(self.site.zone).date() for state in self.states])

    def figures(self, warm_up_calls: int = 1) -> Figures:
        ours_ms, bare_ms = (np.array(self.milliseconds[client]) for client in (self.service, self.bare))
        timed = np.arange(len(ours_ms)) >= warm_up_calls
        first = _changes([step_start(self.site, state.time) for state in self.states])
        with_jobs = np.array([bool(state.flexible_loads) for state in self.states])
        groups = {
            "first call": first,
            "first call with jobs": first & with_jobs,
            "further call": ~first,
            "call at midnight": self.opens_a_day,
        }
        figures = {"bare route, ms": float(np.median(bare_ms[timed]))}
        for name, group in groups.items():
            if (calls := group & timed).any():
                figures[f"{name}, ms"] = median_ms = float(np.median(ours_ms[calls]))
                figures[f"{name} ÷ bare"] = median_ms / float(np.median(bare_ms[calls]))
                if self.planning:
                    planned_ms = float(np.median(np.array(self.milliseconds[self.planning])[calls]))
                    figures[f"{name}: with plan ÷ without"] = planned_ms / median_ms
        p99_ms = float(np.percentile(ours_ms[first & timed], 99))
        return figures | {
            "p99 of first calls, ms": p99_ms,
            "p99 ÷ median": p99_ms / figures["first call, ms"],
            "slowest call, ms": ours_ms[timed].max(),
            "fallbacks": self.fallbacks,
        }

    def _post(self, client: httpx.Client, query: str = "") -> bytes:
        started = time.perf_counter()
        response = client.post(f"/dispatch{query}", content=self.bodies[-1], headers=JSON)
        self.milliseconds.setdefault(client, []).append(1e3 * (time.perf_counter() - started))
        return response.raise_for_status().content


def _changes(values: Sequence[object]) -> Mask:
    return np.array([False, *(now != before for before, now in pairwise(values))])


def call_service(
    case: Case, stretches: list[range], ems: Ems, most_calls: int | None = None, *, plan: bool = False
) -> tuple[Caller, list[Step]]:
    with ExitStack() as servers:

        def client(name: str, command: list[str] = GRIDHELM) -> httpx.Client:
            url = f"sqlite:///{case.scratch}/{name}.db"
            server = serving(case.scratch, command=command, registry=case.registry, database_url=url)
            return servers.enter_context(server).client

        caller = Caller(case.site, client("ours"), client("bare", BARE), client("plans") if plan else None)
        return caller, list(islice(play(caller, case.timeline, stretches, ems), most_calls))
