"""The Python client and `gridhelm simulate`, against the service in this process."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import httpx
import pytest

from gridhelm import client as module
from gridhelm.client import Answer, Client, DispatchRequest, NoAnswerError, RefusedError
from gridhelm.errors import InputError
from gridhelm.runtime.plans import PlannedAnswer
from gridhelm_training.demo import synthetic_history
from tests.api.support import PLANT, api_key, api_keys, as_toml, body, running, stored_ids
from tests.lifecycle.support import gridhelm, invoke, shop, write_site
from tests.sites import battery, generator, site

NOON = datetime(2027, 1, 21, 12, tzinfo=UTC)
SIMULATE = "simulate site.toml history.csv --url http://localhost --exact-readings"


def reading(**keys):
    return DispatchRequest(**body(**{"timestamp": NOON} | keys))


def relay(service, request):
    answer = service.request(
        request.method, str(request.url), headers=dict(request.headers), content=request.content
    )
    return httpx.Response(answer.status_code, content=answer.content)


def client_of(handler, key=None, **options):
    return Client("http://localhost", key, transport=httpx.MockTransport(handler), **options)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(module, "sleep", taken.append)
    return taken


@pytest.fixture
def service(registry):
    with running(registry.root, PLANT) as service:
        yield service


@pytest.fixture
def serve(registry, tmp_path, monkeypatch):
    """Writes a site's files, and serves it to every client."""
    with ExitStack() as stack:

        def start(of, **settings):
            write_site(tmp_path, of, days=1)
            service = stack.enter_context(running(registry.root, of, **settings))
            monkeypatch.setattr(httpx, "HTTPTransport", lambda: httpx.MockTransport(partial(relay, service)))
            return service

        yield start


def test_the_client_knows_every_field_of_an_answer():
    def fields(model) -> set[frozenset]:
        schema = model.model_json_schema()
        as_dicts = ("Costs", "Override", "Limits", "GridWindow")
        parts = [schema, *(part for name, part in schema["$defs"].items() if not name.endswith(as_dicts))]
        return {frozenset(part["properties"]) for part in parts}

    assert fields(Answer) == fields(PlannedAnswer)


def test_it_asks_for_a_plan_with_a_decision_or_after_it(service):
    with client_of(partial(relay, service)) as client:
        assert client.dispatch(reading(), dry_run=True).plan is None
        plan = client.dispatch(reading(), plan=True).plan
        assert (plan[0].start, client.plan("plant")) == (NOON, plan)


def test_a_retry_after_a_lost_answer_gets_that_answer_and_stores_no_second_one(service, pauses):
    answers = []

    def lossy(request):
        answers.append(relay(service, request))
        if len(answers) == 1:
            raise httpx.ReadTimeout("lost")
        return httpx.Response(503, headers={"Retry-After": "1"}) if len(answers) == 2 else answers[-1]

    with client_of(lossy) as client:
        answer = client.dispatch(reading())
        assert stored_ids(service) == [answer.id] == [answers[0].json()["id"]]
        assert answer.valid_until == NOON + timedelta(hours=1)
        assert pauses == [0.25, 1]
        assert client.dispatch(reading()).id != answer.id
        assert client.dispatch(reading(), dry_run=True).id is None


def test_a_refusal_names_the_field_and_is_not_retried(service, pauses):
    with pytest.raises(RefusedError, match=r"load_kw.*watts") as refusal:
        client_of(partial(relay, service)).dispatch(reading(load_kw=120_000))
    assert (refusal.value.status, pauses) == (422, [])


def test_the_client_gives_up_without_waiting_long(pauses):
    busy = httpx.Response(502, text="<html>", headers={"Retry-After": "3600"})
    with pytest.raises(NoAnswerError, match=r"3 attempts.*502: Bad Gateway"):
        client_of(lambda _: busy).dispatch(reading())
    assert pauses == [2, 2]
    with pytest.raises(NoAnswerError, match="not a gridhelm service"):
        client_of(lambda _: httpx.Response(200, text="<html>")).dispatch(reading())


def test_a_bad_key_is_refused_without_being_shown():
    with pytest.raises(ValueError, match="API key") as error:
        Client(api_key="secret\n")
    assert "secret" not in str(error.value)


def test_decisions_follow_the_pages_and_let_new_fields_through(service):
    def short_pages(request):
        if request.method == "GET":
            request.url = request.url.copy_set_param("limit", 2)
        return httpx.Response(200, json=relay(service, request).json() | {"of_a_later_release": 1})

    client = client_of(short_pages)
    made = [client.dispatch(reading(timestamp=NOON + timedelta(hours=hour))) for hour in range(6)]
    assert list(client.decisions("plant", since=NOON + timedelta(hours=1))) == made[:0:-1]


@pytest.mark.parametrize(
    "of",
    [
        shop(day_ahead_prices=True),
        site(generator(max_kw=900, min_kw=90, start_cost=9, min_up_minutes=120), battery()),
    ],
)
def test_a_simulated_day_costs_what_the_service_accounts_for(serve, of):
    service = serve(of)
    facts = dict(line.split("  ", 1) for line in gridhelm(SIMULATE).splitlines())
    assert (facts["decisions"].strip(), facts["faults"].strip()) == ("24 optimal", "0")
    total = service.get(f"/sites/{of.name}/summary").json()["total"]
    assert float(facts["cost"].replace(",", "")) == pytest.approx(total["cost"], abs=0.01)
    assert total["load_kwh"] == pytest.approx(synthetic_history(of, 1)["load_kw"].sum())
    second, first = service.get("/decisions").json()["decisions"][-2:]
    assert second["request"]["batteries"]["ess"]["soc"] == first["batteries"]["ess"]["soc_after"]
    assert len(first["request"].get("forecast", [])) == (23 if of.grid else 0)


def test_simulate_keeps_off_stored_decisions_unless_forced(serve):
    service, line = serve(shop()), f"{SIMULATE} --until 2025-01-01T02:00"
    gridhelm(line)
    with pytest.raises(InputError, match="stored decisions"):
        gridhelm(line)
    gridhelm(f"{line} --dry-run")
    assert len(stored_ids(service)) == 2
    gridhelm(f"{line} --force")
    assert len(stored_ids(service)) == 4


def test_simulate_needs_the_key_and_reports_limits_that_the_service_does_not_know(serve, monkeypatch):
    serve(shop(), api_keys=api_keys("k"))
    with pytest.raises(InputError, match="401"):
        gridhelm(SIMULATE)
    monkeypatch.setenv("GRIDHELM_API_KEY", api_key("k"))
    Path("site.toml").write_text(as_toml(shop(import_limit_kw=10)))
    result = invoke(f"{SIMULATE} --until 2025-01-01T01:00")
    assert result.exit_code == 1
    assert "2025-01-01T00:00:00+00:00: grid at" in result.output
