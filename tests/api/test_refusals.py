"""Bad input is a 4xx that names the field, and stores nothing."""

import json
import math

import pytest

from tests.api.support import NOON, PLANT, body, running, stored_ids
from tests.sites import generator, grid, site

TIMED = site(grid(), generator(min_up_minutes=60), name="timed")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with running(tmp_path_factory.mktemp("registry"), PLANT, TIMED) as client:
        yield client


def refusal(client, content, status=422, **options) -> str:
    response = client.post(
        "/dispatch", content=json.dumps(content) if isinstance(content, dict) else content, **options
    )
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert stored_ids(client) == []
    return response.json()["detail"]


def without(field: str) -> dict:
    return {key: value for key, value in body().items() if key != field}


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, None, "unavailable", True, [], 10**400])
@pytest.mark.parametrize(
    ("field", "put"),
    [
        ("load_kw", lambda value: body(load_kw=value)),
        ("pv_kw.roof", lambda value: body(pv_kw={"barn": 1, "roof": value})),
        ("import_price", lambda value: body(import_price=value)),
        ("export_price", lambda value: body(export_price=value)),
        ("batteries.ess.soc", lambda value: body(ess={"soc": value})),
        ("batteries.ess.charge_limit_kw", lambda value: body(ess={"charge_limit_kw": value})),
        ("generators.gen.power_kw", lambda value: body(gen={"power_kw": value})),
        ("grid.import_limit_kw", lambda value: body(grid={"import_limit_kw": value})),
        ("forecast[0].pv_kw", lambda value: body(forecast=[{"timestamp": NOON, "pv_kw": value}])),
    ],
)
def test_what_is_no_number_is_refused_by_name(client, field, put, value):
    assert refusal(client, put(value)).startswith(f"{field}: ")


@pytest.mark.parametrize(
    ("sent", "field", "words"),
    [
        (body(ess={"soc": 65}), "batteries.ess.soc", "a fraction"),
        (body(ess={"state_of_health": 90}), "batteries.ess.state_of_health", "a fraction"),
        (body(load_kw=250_000), "load_kw", "looks like watts"),
        (body(load_kw={"a": 2600, "b": 2401}), "load_kw", "looks like watts"),
        (body(load_kw={"a": 1e308, "b": 1e308}), "load_kw", "looks like watts"),
        (body(load_kw=120_000, pv_kw=30_000), "load_kw", "looks like watts"),
        (body(pv_kw=30_000), "pv_kw", "looks like watts"),
        (body(gen={"power_kw": 150_000}), "generators.gen.power_kw", "looks like watts"),
        (body(forecast=[{"timestamp": NOON, "load_kw": 9e4}]), "forecast[0].load_kw", "looks like watts"),
        (body(pv_kw=-96), "pv_kw", "sign"),
        (body(load_kw=-96), "load_kw", "sign"),
        (body(timestamp="2027-01-21T12:00:00"), "timestamp", "offset"),
        (body(timestamp="9999-12-31T23:59:59Z"), "timestamp", "years"),
        (body(timestamp="0001-01-01T00:00:00+14:00"), "timestamp", "years"),
        (body(forecast=[{"timestamp": "2027-01-21T13:00:00"}]), "forecast[0].timestamp", "offset"),
        (body(forecast=[{"timestamp": NOON, "pv_kw": kw} for kw in (1, 2)]), "forecast[1].pv_kw", "another"),
        (body(forecast=[{"timestamp": NOON}] * 3001), "forecast", "3000"),
        (body(batteries={}), "batteries.ess", "missing"),
        (body(batteries={"es": {"soc": 0.5}}), "batteries.es", "did you mean 'ess'"),
        (body(batteries={f"b{n}": {"soc": 0} for n in range(51)}), "batteries", "50"),
        (body(exprot_price=1), "exprot_price", "did you mean 'export_price'"),
        (body(gen={"availble": False}), "generators.gen.availble", "did you mean 'available'"),
        (without("pv_kw"), "pv_kw", "required"),
        (without("import_price"), "import_price", "required"),
        (without("site"), "site", "2 sites"),
        (body(TIMED, export_price=0), "generators.gen.minutes_in_state", "required"),
        (body(TIMED), "export_price", "export_price_factor"),
        (b"", "body", "JSON"),
        (b"\xff{}", "body", "JSON"),
        (b"[" * 5000, "body", "JSON"),
        (b"[]", "body", "object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_refusal_names_field_and_cause(client, sent, field, words):
    detail = refusal(client, sent)
    assert detail.startswith(f"{field}: ")
    assert words in detail


def test_an_unknown_site_is_not_found(client):
    assert "did you mean 'plant'" in refusal(client, body(site="plan"), 404)


@pytest.mark.parametrize("keys", [{"timestamp": "2027012114"}, {"forecast": [{"timestamp": "2027.5"}]}])
def test_bare_digits_are_not_taken_for_unix_time(client, keys):
    assert "timestamp: must be ISO 8601" in refusal(client, body(**keys))


def test_a_huge_body_is_refused_with_or_without_a_stated_length(client):
    assert "1,000,000 bytes" in refusal(client, b" " * 1_000_001, 413)
    assert "1,000,000 bytes" in refusal(client, iter([b" " * 600_000] * 2), 413)


@pytest.mark.parametrize("query", [{"dry_run": "maybe"}, {"dryrun": "true"}])
def test_a_misspelt_dry_run_stores_nothing(client, query):
    assert "dry_run=true" in refusal(client, body(), params=query)


@pytest.mark.parametrize(
    "query",
    [
        {"limit": 0},
        {"limit": 1001},
        {"cursor": "x"},
        {"since": "2027-01-01T00:00:00"},
        {"until": "2027"},
        {"site": "a\0"},
    ],
)
def test_a_bad_query_is_refused_by_name(client, query):
    response = client.get("/decisions", params=query)
    assert (response.status_code, [fault["field"] for fault in response.json()["errors"]]) == (
        422,
        list(query),
    )
