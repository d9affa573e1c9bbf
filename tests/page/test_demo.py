"""The simulated days of the demo site."""

import asyncio
import json
import shlex
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from benchmarks.serving import serving
from gridhelm.api.demo import SITE, simulate, simulated_ems
from gridhelm.registry.store import DEMO_REGISTRY, Registry
from gridhelm.runtime.service import Service
from gridhelm.runtime.settings import load_settings
from gridhelm.storage.tables import decisions

NOW = datetime(2027, 6, 10, 5, 30, tzinfo=UTC)


def test_serve_without_options_shows_a_living_page_on_which_its_curl_line_appears(new_visit, tmp_path):
    with serving(tmp_path) as server:
        visit = new_visit(server.url)
        visit.go()
        expect(visit.page.get_by_text("The data is simulated.")).to_be_visible()
        expect(visit.main.locator(".plot").get_by_text("Supply and load")).to_be_visible()

        lines = server.log.read_text().splitlines()
        curl = shlex.split(next(line for line in lines if line.startswith("curl")))
        answer = server.client.post(curl[1], content=curl[-1]).json()
        assert abs(datetime.fromisoformat(answer["valid_from"]) - datetime.now(UTC)) < timedelta(hours=1)
        visit.go(f"sites/{SITE}/decision?id={answer['id']}")
        expect(visit.main).to_contain_text("The load of 412 kW is met in full.")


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
    monkeypatch.setattr("gridhelm.api.demo.repeat", lambda *_: started.append(True))
    own = {"registry": tmp_path, "database_url": f"sqlite:///{tmp_path}/own.db"}
    service = Service(load_settings(**{option: own[option]}), Registry(DEMO_REGISTRY))

    async def start_and_stop():
        async with simulated_ems(service):
            pass

    asyncio.run(start_and_stop())
    service.ledger.close()
    assert started == []
