import pytest

from gridhelm.api.access import Keys
from gridhelm.api.server import serve
from gridhelm.errors import InputError
from gridhelm.runtime.settings import load_settings
from tests.api.support import PLANT, api_key, api_keys, bearer, body, publish, running, service_of, stored_ids

OTHER = PLANT.model_copy(update={"name": "other"})
PUBLIC = {"/healthz", "/readyz"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    keys = api_keys("boss", " viewer:read", "ems:dispatch:plant", "tenant:admin:other+absent")
    with running(tmp_path_factory.mktemp("registry"), PLANT, OTHER, api_keys=keys) as client:
        yield client


@pytest.mark.parametrize(
    "headers",
    [
        {},
        bearer("bos"),
        {"Authorization": f"Bearer {api_key('boss')}:admin"},
        {"Authorization": "Bearer "},
        {"Authorization": f"Basic {api_key('boss')}"},
    ],
)
def test_every_documented_route_but_the_probes_asks_for_a_key(client, headers):
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method in methods:
            response = client.request(method, path.replace("{", "").replace("}", ""), headers=headers)
            assert response.status_code == (200 if path in PUBLIC else 401), path


@pytest.mark.parametrize(
    ("key", "statuses"),
    [
        ("boss", (200, 200, 200, 200, 200)),
        ("viewer", (200, 200, 403, 403, 200)),
        ("ems", (200, 200, 200, 403, 403)),
        ("tenant", (403, 403, 403, 403, 403)),
    ],
)
def test_a_key_does_what_its_role_and_sites_allow(client, key, statuses):
    version = client.get("/models", headers=bearer("boss")).json()["models"][1]["version"]
    responses = (
        client.get(f"/models/plant/{version}", headers=bearer(key)),
        client.post("/dispatch?dry_run=true", json=body(), headers=bearer(key)),
        client.post("/dispatch", json=body(), headers=bearer(key)),
        client.post(f"/models/plant/{version}/activate", headers=bearer(key)),
        client.get("/metrics", headers=bearer(key)),
    )
    assert tuple(response.status_code for response in responses) == statuses


def test_a_key_for_some_sites_sees_nothing_of_the_others(client, monkeypatch):
    hidden = client.post("/dispatch", json=body(), headers=bearer("boss")).json()["id"]
    monkeypatch.setitem(client.headers, "Authorization", f"Bearer {api_key('tenant')}")
    own = client.post("/dispatch", json=body(site=None)).json()
    assert (own["site"], stored_ids(client)) == ("other", [own["id"]])
    assert client.get(f"/decisions/{hidden}").status_code == 404
    assert client.get("/decisions?site=plant").status_code == 403
    assert {model["site"] for model in client.get("/models").json()["models"]} == {"other"}
    assert "plant" not in client.post("/dispatch", json=body(site="absent")).text


def test_without_keys_only_local_hosts_and_origins_are_served(tmp_path):
    expected = {
        ("127.0.0.1:8000", None): 200,
        ("[::1]:8000", None): 200,
        ("localhost:8000", "http://localhost:8000"): 200,
        ("example.com", None): 403,
        ("localhost.example.com:8000", None): 403,
        ("localhost:8000", "https://example.com"): 403,
        ("localhost:8000", "http://localhost:3000"): 403,
        ("localhost:8000", "null"): 403,
    }
    with running(tmp_path, PLANT) as client:
        for (host, origin), status in expected.items():
            headers = {"Host": host} | ({"Origin": origin} if origin else {})
            assert client.post("/dispatch", json=body(), headers=headers).status_code == status, headers
        assert len(stored_ids(client)) == 3


@pytest.mark.parametrize("header", ["X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Forwarded", "Via"])
def test_a_forwarded_request_needs_keys(client, tmp_path, header):
    forwarded = {header: "192.0.2.1"}
    assert client.get("/models", headers=forwarded | bearer("boss")).status_code == 200
    with running(tmp_path) as keyless:
        assert keyless.get("/models", headers=forwarded).status_code == 403
        assert keyless.get("/healthz", headers=forwarded).status_code == 200


@pytest.mark.parametrize(
    "stray", ["south", "admin", "south:read", "the-southern-warehouse", "east+the-southern-warehouse"]
)
def test_a_comma_between_sites_makes_no_key(stray):
    with pytest.raises(InputError, match=r"entry 2 .* join the sites of one key with \+"):
        Keys(f"{api_key('ems')}:dispatch:north,{stray}", lambda: ["the-southern-warehouse"])


def test_the_name_of_a_site_that_is_added_later_is_no_key(tmp_path):
    name = "the-southern-warehouse"
    with running(tmp_path, api_keys=f"{api_key('ems')}:dispatch:north,{name}") as client:
        publish(service_of(client).fleet.registry, PLANT.model_copy(update={"name": name}))
        service_of(client).fleet.refresh()
        assert client.get("/models", headers={"Authorization": f"Bearer {name}"}).status_code == 401


@pytest.mark.parametrize("keys", ["", " , "])
def test_without_keys_it_will_not_listen_beyond_loopback(keys, tmp_path):
    with pytest.raises(InputError, match="set GRIDHELM_API_KEYS"):
        serve(load_settings(host="0.0.0.0", api_keys=keys, registry=tmp_path / "absent"))


@pytest.mark.parametrize("entries", ["s3cret:raed", "s3cret:read:", ":read", "s3cret,s3cret:read", "s3 cret"])
def test_a_bad_key_entry_is_refused_without_being_shown(entries):
    with pytest.raises(InputError, match="entry") as refusal:
        Keys(entries.replace("cret", api_key("cret")))
    assert "cret" not in str(refusal.value)
