"""How long the service takes to answer over HTTP in closed loop, beside the bare route."""

import time
from dataclasses import dataclass, field
from itertools import islice

import httpx
import numpy as np

from benchmarks.case import BARE, Case, Figures
from benchmarks.serving import serving
from gridhelm.client import Answer
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.decision import Decision
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm_training.closed_loop import Step, play
from gridhelm_training.ems import Ems
from gridhelm_training.simulation import decision_of, request_for

JSON = {"Content-Type": "application/json"}
BARE_MEANS = (
    '"÷ bare" is our median answer over HTTP, divided by that of a FastAPI route which decides nothing and\n'
    "only commits the same request to the same kind of database. So 1 is the least that can be had."
)


@dataclass
class Caller:
    """A policy that asks the service. Each body also goes to the bare route, so both meet the same noise."""

    site: Site
    service: httpx.Client
    bare: httpx.Client
    bodies: list[str] = field(default_factory=list)
    milliseconds: dict[httpx.Client, list[float]] = field(default_factory=dict)

    def __call__(self, state: State, observation: Observation) -> Decision:
        request = request_for(self.site, state, observation)
        self.bodies.append(request.model_dump_json(exclude_unset=True, by_alias=True))
        self._post(self.bare)
        return decision_of(Answer.model_validate_json(self._post(self.service)))

    def figures(self) -> Figures:
        median_ms, p99_ms = np.percentile(self.milliseconds[self.service], [50, 99])
        return {
            "median answer, ms": median_ms,
            "p99 answer, ms": p99_ms,
            "median ÷ bare": median_ms / float(np.median(self.milliseconds[self.bare])),
        }

    def _post(self, client: httpx.Client) -> bytes:
        started = time.perf_counter()
        response = client.post("/dispatch", content=self.bodies[-1], headers=JSON)
        self.milliseconds.setdefault(client, []).append(1e3 * (time.perf_counter() - started))
        return response.raise_for_status().content


def call_service(
    case: Case, stretches: list[range], ems: Ems, most_calls: int | None = None
) -> tuple[Caller, list[Step]]:
    with (
        serving(case.scratch, registry=case.registry) as service,
        serving(case.scratch, command=BARE, database_url=f"sqlite:///{case.scratch}/bare.db") as bare,
    ):
        caller = Caller(case.site, service.client, bare.client)
        return caller, list(islice(play(caller, case.timeline, stretches, ems), most_calls))
