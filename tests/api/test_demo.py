"""The simulated days of the demo's sites."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from gridhelm.api.demo.ems import simulate, simulated_ems
from gridhelm.api.demo.registry import demo_registry
from gridhelm.api.openapi import EXAMPLE_REQUEST
from gridhelm.registry.store import DEMO_DEPOT, DEMO_REGISTRY, DEMO_SITE, Registry
from gridhelm.runtime.service import Service
from gridhelm.runtime.settings import load_settings
from gridhelm.storage.tables import decisions
from tests.api.support import running

NOW = datetime(2027, 6, 10, 5, 30, tzinfo=UTC)


def test_the_simulated_plant_does_as_told_and_a_restart_goes_on_where_it_was(tmp_path):
    service = Service(load_settings(data_dir=tmp_path, deadline_s=60), Registry(DEMO_REGISTRY))

    async def three_starts():
        async with service.running():
            for now in (NOW, NOW, NOW + timedelta(hours=2)):
                await simulate(service, now)
            rows = await service.ledger.read(lambda db: db.execute(decisions.select().order_by("seq")).all())
            return [await service.ledger.find(row.id) for row in rows]

    both = asyncio.run(three_starts())
    rows, depot = ([row for row in both if row.site == name] for name in (DEMO_SITE, DEMO_DEPOT))
    assert len(rows) == 3 * 24 + 6 + 2
    assert "fallback" not in {each.status for each in rows}
    assert rows[24 + 19].unbalance_kw > 0
    for before, after in pairwise(rows):
        answer, request = json.loads(before.answer), json.loads(after.request)
        assert after.time_ms - before.time_ms == 3_600_000
        assert request["batteries"]["ess"]["soc"] == answer["batteries"]["ess"]["soc_after"]

    assert len(depot) == 2 * len(rows)
    jobs = [json.loads(row.request)["flexible_loads"].get("van4") for row in depot]
    asked_kwh = [job["energy_kwh"] for before, job in pairwise(jobs) if job and not before]
    given_kwh = sum(json.loads(row.answer)["flexible_loads"]["van4"]["power_kw"] / 2 for row in depot[:144])
    assert given_kwh == pytest.approx(sum(asked_kwh[:3]))
    assert not any(row.unbalance_kw or row.missed_kwh for row in depot)


@pytest.mark.parametrize("option", ["registry", "database_url"])
def test_nothing_is_simulated_into_a_users_own_registry_or_database(tmp_path, monkeypatch, option):
    started = []
    monkeypatch.setattr("gridhelm.api.demo.ems.repeat", lambda *_: started.append(True))
    own = {"registry": tmp_path, "database_url": f"sqlite:///{tmp_path}/own.db"}
    service = Service(load_settings(**{option: own[option]}), Registry(DEMO_REGISTRY))

    async def start_and_stop():
        async with simulated_ems(service):
            pass

    asyncio.run(start_and_stop())
    service.ledger.close()
    assert started == []


def test_a_model_activated_in_the_demo_is_active_after_a_restart(tmp_path):
    bundled = Registry(DEMO_REGISTRY).active_version(DEMO_SITE)
    registry = demo_registry(tmp_path)
    other = next(version for version in registry.versions(DEMO_SITE) if version != bundled)
    registry.activate(DEMO_SITE, other)
    assert demo_registry(tmp_path).active_version(DEMO_SITE) == other
    assert Registry(DEMO_REGISTRY).active_version(DEMO_SITE) == bundled


def test_a_request_that_names_no_site_still_goes_to_the_first(tmp_path):
    unnamed = {key: value for key, value in EXAMPLE_REQUEST.items() if key != "site"}
    with running(demo_registry(tmp_path).root) as client:
        assert [each["name"] for each in client.get("/sites").json()["sites"]] == [DEMO_SITE, DEMO_DEPOT]
        assert client.post("/dispatch", json=unnamed).json()["site"] == DEMO_SITE
