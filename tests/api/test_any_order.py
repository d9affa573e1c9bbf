"""One history is sent twice: in order, and mixed with all that may happen on its way."""

import random
from contextlib import ExitStack
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest
from numpy.testing import assert_equal

from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.registry.store import Registry
from tests.api.support import as_toml, body, running, service_of
from tests.sites import battery, charge, grid, load, site

CHARGES = [charge("month"), charge("evening", period="day", hours=[17, 24], price_per_kw=1)]
WORKS = site(
    grid(import_limit_kw=300, export_price_factor=0.5, demand_charges=CHARGES),
    battery(),
    load(max_kw=1),
    name="works",
    step_minutes=15,
    timezone="Europe/Berlin",
)
CALLS = 45
NO_PLAN = {"plan": [], "plan_summary": {"costs": {}}}
MISHAPS = ("retry", "correction", "late", "dry run", "plan", "restart", "outage", "other replica", "none")


def history(rng: random.Random) -> list[dict]:
    """At a month's end. Only the last two calls may use the battery, or their order changes the import."""
    time, calls = datetime(2027, 1, 31, 22, tzinfo=UTC) - timedelta(hours=rng.choice([0, 1, 30])), []
    for number in range(CALLS):
        to_step_end_s = 900 - time.timestamp() % 900
        time += timedelta(
            seconds=rng.choice([10, 60, 60, 300, max(1, to_step_end_s - 3), to_step_end_s, 4000])
        )
        calls.append(request(rng, time, ess={"available": number >= CALLS - 2}))
    return calls


def request(rng: random.Random, time: datetime, **keys) -> dict:
    load_kw = rng.choice([50, 50, 200, 400]) + rng.randrange(20)
    meter = {
        "power_kw": rng.randrange(290),
        "interval_kwh": rng.randrange(40),
        "peak_kw": {rng.choice(["month", "evening"]): rng.randrange(200)},
    }
    sent = {key: value for key, value in meter.items() if rng.random() < (0.4 if key == "power_kw" else 0.1)}
    sent |= {"available": rng.random() < 0.85}
    # It can draw nothing, so that no order of the calls changes the import.
    due = time.replace(minute=0, second=0) + timedelta(hours=rng.choice([2, 2, 2, 5]))
    jobs = {"car": {"energy_kwh": rng.random(), "deadline": due.isoformat(), "max_kw": 0}}
    keys |= {"grid": sent, "flexible_loads": jobs if rng.random() < 0.7 else {}}
    return body(WORKS, timestamp=time.isoformat(), load_kw=load_kw, pv_kw=rng.randrange(30), **keys)


def post(client, sent: dict, **query) -> dict:
    key = f"{sent['timestamp']} {hash(str(sent))}"
    response = client.post("/dispatch", json=sent, params=query, headers={"Idempotency-Key": key})
    assert response.status_code == 200, response.text
    return response.json()


class Replicas:
    """Two of them. Their background work is done only when the test says so."""

    def __init__(self, folder, stack: ExitStack) -> None:
        self._folder, self._stacks = folder, [stack.enter_context(ExitStack()) for _ in range(2)]
        self.clients = [each.enter_context(running(folder)) for each in self._stacks]

    def swap(self) -> None:
        self._stacks.reverse()
        self.clients.reverse()

    def restart(self) -> None:
        self._stacks[0].close()
        self.clients[0] = self._stacks[0].enter_context(running(self._folder))

    def catch_up(self) -> None:
        for client in self.clients:
            client.portal.call(service_of(client).ledger.catch_up)
        for client in self.clients:
            client.portal.call(service_of(client)._memory.follow_database)
            client.portal.call(service_of(client).keeper.keep_all)


def send_mixed(rng: random.Random, replicas: Replicas, calls: list[dict]) -> None:
    sent, waiting = [calls[0]], []
    post(replicas.clients[0], calls[0])
    for call in calls[1:]:
        client, mishap, earlier = replicas.clients[0], rng.choice(MISHAPS), rng.choice(sent)
        then = datetime.fromisoformat(earlier["timestamp"])
        if mishap == "correction":
            post(client, request(rng, datetime.fromisoformat(call["timestamp"]), ess={"available": False}))
        if mishap in ("correction", "late"):
            waiting.append(call)
        else:
            post(client, call)
            sent.append(call)
        if mishap == "retry":
            post(client, earlier)
        elif mishap == "dry run":
            post(client, request(rng, then + timedelta(days=rng.choice([0, 0, -40, 400]))), dry_run=True)
        elif mishap == "plan":
            assert client.get("/sites/works/plan", params={"at": then.isoformat()}).status_code in (200, 404)
        elif mishap == "restart":
            replicas.restart()
        elif mishap == "outage":
            service_of(client).ledger.database_up = False
        elif mishap == "other replica":
            replicas.swap()
        elif mishap == "none":
            replicas.catch_up()
        if waiting and rng.random() < 0.15:
            post(replicas.clients[0], waiting.pop())
    for call in waiting:
        post(rng.choice(replicas.clients), call)
    replicas.catch_up()


@pytest.mark.parametrize("seed", range(2))
def test_the_peak_and_the_next_decision_are_the_same(tmp_path, monkeypatch, seed):
    async def never(*_):
        pass

    monkeypatch.setattr("gridhelm.runtime.service.repeat", never)
    monkeypatch.setattr("gridhelm.runtime.service.Plans._plan_again", lambda *_: NO_PLAN)
    monkeypatch.setattr("gridhelm.runtime.past.MOST_CALLS", 8)
    monkeypatch.setattr("gridhelm.runtime.past.CALLS_READ_EACH_WAY", 3)
    seen, grounds = [], Dispatcher.grounds
    monkeypatch.setattr(Dispatcher, "grounds", lambda *given: seen.append(given[1]) or grounds(*given))
    rng = random.Random(seed)
    *calls, last_but_one, last = history(rng)

    def outcome(client) -> tuple:
        post(client, last_but_one)
        answer = post(client, last) | {"id": None}
        summary = client.get("/sites/works/summary").json()
        # These two rest on the stored answers, which differ with the order.
        summary["peaks"] = [peak | dict.fromkeys(("decision_id", "baseline_kw")) for peak in summary["peaks"]]
        return answer, summary, seen[-1]

    for folder in ("in order", "mixed"):
        Registry(tmp_path / folder).put_site(as_toml(WORKS))
    with running(tmp_path / "in order") as client:
        for call in calls:
            post(client, call)
        answer, summary, observed = outcome(client)
    with ExitStack() as stack:
        replicas = Replicas(tmp_path / "mixed", stack)
        send_mixed(rng, replicas, calls)
        mixed_answer, mixed_summary, mixed_observed = outcome(replicas.clients[0])
    assert mixed_answer == answer
    assert mixed_summary["peaks"] == summary["peaks"] != []
    assert mixed_summary["total"]["costs"]["demand"] == summary["total"]["costs"]["demand"]
    assert_equal(asdict(mixed_observed), asdict(observed))
    assert len(observed.weeks.jobs) > 1
    assert (observed.weeks.series["grid_available"] < 1).any()
