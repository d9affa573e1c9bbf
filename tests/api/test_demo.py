"""The simulated days of the demo site."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from gridhelm.api.demo.ems import simulate, simulated_ems
from gridhelm.api.demo.registry import SITE, demo_registry
from gridhelm.registry.store import DEMO_REGISTRY, Registry
from gridhelm.runtime.service import Service
from gridhelm.runtime.settings import load_settings
from gridhelm.storage.tables import decisions

NOW = datetime(2027, 6, 10, 5, 30, tzinfo=UTC)


def test_the_simulated_plant_does_as_told_and_a_restart_goes_on_where_it_was(tmp_path):
    service = Service(load_settings(data_dir=tmp_path, deadline_s=60), Registry(DEMO_REGISTRY))

    async def three_starts():
        async with service.running():
            for now in (NOW, NOW, NOW + timedelta(hours=2)):
                await simulate(service, now)
            return await service.ledger.read(lambda db: db.execute(decisions.select().order_by("seq")).all())

    rows = asyncio.run(three_starts())
    assert len(rows) == 3 * 24 + 6 + 2
    assert "fallback" not in {each.status for each in rows}
    assert rows[24 + 19].unbalance_kw > 0
    for before, after in pairwise(rows):
        answer, request = json.loads(before.answer), json.loads(after.request)
        assert after.time_ms - before.time_ms == 3_600_000
        assert request["batteries"]["ess"]["soc"] == answer["batteries"]["ess"]["soc_after"]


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
    bundled = Registry(DEMO_REGISTRY).active_version(SITE)
    registry = demo_registry(tmp_path)
    other = next(version for version in registry.versions(SITE) if version != bundled)
    registry.activate(SITE, other)
    assert demo_registry(tmp_path).active_version(SITE) == other
    assert Registry(DEMO_REGISTRY).active_version(SITE) == bundled
