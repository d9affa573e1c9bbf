"""A service in this process, on sites with untrained models."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from fastapi.testclient import TestClient

from benchmarks.serving import ANY_CLOCK
from gridhelm.api.factory import create_app
from gridhelm.plant.site import Site
from gridhelm.registry.manifest import Score, Training, TrainingData, Validation
from gridhelm.registry.store import Registry
from gridhelm.runtime.service import Service
from gridhelm.runtime.settings import load_settings
from tests.sites import CURTAILABLE, battery, generator, grid, site
from tests.untrained import untrained_weights

NOON = "2027-01-21T12:00:00Z"
PATIENT_S = 60
"""A deadline that a loaded machine does not miss."""

PLANT = site(
    grid(import_limit_kw=200, export_limit_kw=50, export_price_factor=0.5),
    CURTAILABLE,
    generator(max_kw=200, min_kw=40, cost_c=2, start_cost=5),
    battery(capacity_kwh=200, charge_limit_kw=100, discharge_limit_kw=100, soc_min=0.2, soc_max=0.8,
            charge_efficiency=0.95, discharge_efficiency=0.95),
    name="plant",
)  # fmt: skip
"""500 kW of supply in all."""


def api_key(name: str) -> str:
    """An API key that is long enough."""
    return f"{name}-0123456789abcdef"


def bearer(name: str) -> dict:
    return {"Authorization": f"Bearer {api_key(name)}"}


def api_keys(*entries: str) -> str:
    """GRIDHELM_API_KEYS, from entries that each have a name in place of the key."""
    return ",".join(api_key(name) + colon + rest for name, colon, rest in (e.partition(":") for e in entries))


def as_toml(of: Site) -> str:
    def value(item) -> str:
        if isinstance(item, dict):
            return "{" + ", ".join(f"{key} = {value(each)}" for key, each in item.items()) + "}"
        return f"[{', '.join(map(value, item))}]" if isinstance(item, list) else json.dumps(item)

    return "".join(f"{key} = {value(item)}\n" for key, item in of.model_dump(exclude_none=True).items())


@cache
def _weights(definition: str, seed: int):
    return untrained_weights(Site.model_validate_json(definition), seed)


def publish(registry: Registry, of: Site, *, seed=0, active=True, ranges=None) -> str:
    """Add the site and a model of it, and give the version."""
    score = Score(cost=0, unbalance_kwh=0)
    training = Training(
        algorithm="convex",
        seed=seed,
        settings={},
        data=TrainingData(fingerprint="", rows=0, periods=[], ranges=ranges or {}),
        validation=Validation(days=0, model=score, myopic=score, bound=score),
        curves={},
        trained_for=of,
    )
    registry.put_site(as_toml(of))
    version = registry.publish(training, _weights(of.model_dump_json(), seed)).version
    if active:
        registry.activate(of.name, version)
    return version


@contextmanager
def running(folder: Path, *sites: Site, **settings) -> Iterator[TestClient]:
    """Serves the registry in `folder`, after adding `sites` to it."""
    registry = Registry(folder)
    for each in sites:
        publish(registry, each)
    usual = {"registry": folder, "database_url": f"sqlite:///{folder}/decisions.db", "deadline_s": PATIENT_S}
    service = Service(load_settings(**usual | ANY_CLOCK | settings), registry)
    with TestClient(create_app(service), base_url="http://localhost") as client:
        yield client


def service_of(client: TestClient) -> Service:
    return client.app.state.service


def body(of: Site = PLANT, **keys) -> dict:
    """A request with engines off and batteries half full, but for fields and assets by name."""
    assets = {
        "generators": {g.name: {"power_kw": 0} | keys.pop(g.name, {}) for g in of.generators},
        "batteries": {b.name: {"soc": 0.5} | keys.pop(b.name, {}) for b in of.batteries},
    }
    return (
        {"site": of.name, "timestamp": NOON, "load_kw": 120, "pv_kw": 30, "import_price": 0.2} | assets | keys
    )


def decide(client, of: Site = PLANT, **keys) -> dict:
    response = client.post("/dispatch", json=body(of, **keys))
    assert response.status_code == 200, response.text
    return response.json()


def codes(answer: dict) -> set[str]:
    return {warning["code"] for warning in answer["warnings"]}


def set_points(answer: dict) -> dict:
    return {key: answer[key] for key in ("generators", "batteries", "grid_kw", "pv_kw", "pv_limit_kw")}


def stored_ids(client, **query) -> list[str]:
    page = client.get("/decisions", params={"limit": 1000} | query).json()
    return [decision["id"] for decision in page["decisions"]]
