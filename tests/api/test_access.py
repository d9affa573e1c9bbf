import pytest

from gridhelm.api.access import Keys
from gridhelm.api.server import serve
from gridhelm.plant.errors import InputError
from gridhelm.runtime.settings import load_settings
from tests.api.support import PLANT, body, running, stored_ids

OTHER = PLANT.model_copy(update={"name": "other"})
PUBLIC = {"/healthz", "/readyz"}


def bearer(key: str) -> dict:
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    keys = "boss, viewer:read,ems:dispatch:plant,tenant:admin:other+absent"
    with running(tmp_path_factory.mktemp("registry"), PLANT, OTHER, api_keys=keys) as client:
        yield client


@pytest.mark.parametrize(
    "headers", [{}, bearer("bos"), bearer("boss:admin"), bearer(""), {"Authorization": "Basic boss"}]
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
    monkeypatch.setitem(client.headers, "Authorization", "Bearer tenant")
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


@pytest.mark.parametrize("keys", ["", " , "])
def test_without_keys_it_will_not_listen_beyond_loopback(keys, tmp_path):
    with pytest.raises(InputError, match="set GRIDHELM_API_KEYS"):
        serve(load_settings(host="0.0.0.0", api_keys=keys, registry=tmp_path / "absent"))


@pytest.mark.parametrize("entries", ["s3cret:raed", "s3cret:read:", ":read", "s3cret,s3cret:read", "s3 cret"])
def test_a_bad_key_entry_is_refused_without_being_shown(entries):
    with pytest.raises(InputError, match="entry") as refusal:
        Keys(entries)
    assert "cret" not in str(refusal.value)
