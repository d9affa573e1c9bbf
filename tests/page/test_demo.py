"""The demo, as a newcomer sees it."""

import shlex
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from benchmarks.serving import serving, wait_until
from gridhelm.registry.store import DEMO_DEPOT, DEMO_SITE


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
        visit.go(f"sites/{DEMO_SITE}/decision?id={answer['id']}")
        expect(visit.main).to_contain_text("The load of 412 kW is met in full.")

        wait_until(lambda: _is_live(server, DEMO_DEPOT))
        visit.go(f"sites/{DEMO_DEPOT}")
        expect(visit.main.locator(".plot").get_by_text("Plan", exact=True)).to_be_visible()
        expect(visit.main.locator(".outlook h2")).to_contain_text(
            ["Standing order", "Peak", "Announced limits"]
        )


def _is_live(server, name):
    decisions = server.client.get("/decisions", params={"site": name, "limit": 1}).json()["decisions"]
    return decisions and datetime.fromisoformat(decisions[0]["valid_until"]) > datetime.now(UTC)
