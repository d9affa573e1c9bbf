"""The chart: the site's own clock, an unbalance that stays visible, and moving about in it."""

import re

import pytest
from playwright.sync_api import expect

from tests.api.support import decide
from tests.page.fleet import ENGINE_RAN_AT, LONE_UNBALANCE_AT, SWAP, ms
from tests.page.visit import RED_MARKER

WHOLE_YEAR = "sites/year?since=2024-12-31T23:00Z&until=2025-12-31T23:00Z"


def readout(visit):
    return visit.main.locator(".readout")


def choose(visit, first, last):
    visit.page.get_by_label("From").fill(first)
    visit.page.get_by_label("To", exact=True).fill(last)
    visit.button("Show").click()


def press(visit, *keys):
    for key in keys:
        visit.page.get_by_role("slider").press(key)


def test_one_small_unbalance_is_marked_in_a_year_and_a_zoom_leads_to_it(visit):
    visit.go(WHOLE_YEAR)
    expect(visit.main).to_contain_text("35,040 decisions")
    expect(visit.main).to_contain_text("Unbalance in this period: 0.1 kWh unserved")
    expect(visit.link("0.4 kW unserved on 9 Jul 2025, 12:15")).to_be_visible()

    marker = visit.main.locator(RED_MARKER)
    marker.scroll_into_view_if_needed()
    box, track = marker.bounding_box(), visit.main.locator(".track").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    assert box["width"] > 8
    assert 365 * (x - track["x"]) / track["width"] == pytest.approx(189.5, abs=0.5)

    visit.page.mouse.move(x, y)
    expect(readout(visit)).to_contain_text(re.compile("^9 Jul 2025, 00:00.*Peak unbalance 0.4 kW unserved"))
    visit.link("zoom in").click()
    expect(visit.main).to_contain_text("96 decisionsLoad")
    expect(visit.link("0.4 kW unserved on 9 Jul 2025, 12:15")).to_be_visible()
    assert visit.page.evaluate("document.querySelector('.plot').data.find(t => t.marker?.symbol).x") == [
        ms(LONE_UNBALANCE_AT) + 450_000
    ]


def test_days_on_which_the_clocks_change_have_their_true_hours(visit):
    visit.go("sites/year")
    expect(visit.main).to_contain_text("Times in Europe/Berlin")
    ticks = visit.main.locator(".xtick text")

    choose(visit, "2025-03-30", "2025-03-30")
    expect(visit.main).to_contain_text("92 decisionsLoad1,840 kWhover 23 hours")
    expect(ticks.first).to_have_text("30 Mar")
    assert "02:00" not in ticks.all_text_contents()
    visit.settle()
    press(visit, "Home", *["ArrowRight"] * 8)
    expect(readout(visit)).to_contain_text(re.compile("30 Mar 2025, 03:00.03:15 CEST"))

    choose(visit, "2025-10-26", "2025-10-26")
    expect(visit.main).to_contain_text("100 decisionsLoad2,000 kWhover 25 hours")
    visit.settle()
    press(visit, "Home", *["ArrowRight"] * 8)
    expect(readout(visit)).to_contain_text(re.compile("26 Oct 2025, 02:00.02:15 CEST"))
    press(visit, *["ArrowRight"] * 3)
    expect(readout(visit)).to_contain_text("26 Oct 2025, 02:45 CEST \N{EN DASH} 26 Oct 2025, 02:00 CET")
    press(visit, "ArrowRight")
    expect(readout(visit)).to_contain_text(re.compile("26 Oct 2025, 02:00.02:15 CET"))


def test_the_clock_finds_local_times_in_awkward_zones(visit):
    visit.go()
    instant_of = """async ([timezone, wall]) =>
        (await import("./page/clock.js")).clockOf({ definition: { timezone } }).instantOf(wall)"""
    for zone, wall, expected in [
        ("Asia/Kathmandu", "2025-06-01T00:00", "2025-05-31T18:15Z"),
        ("America/St_Johns", "2025-01-01T00:00", "2025-01-01T03:30Z"),
        ("America/Santiago", "2025-09-07T00:00", "2025-09-07T04:00Z"),  # Midnight is skipped.
        ("Europe/Berlin", "2025-10-26T02:30", "2025-10-26T00:30Z"),  # It comes twice.
        ("Unknown/To_The_Browser", "2025-06-01T00:00", "2025-06-01T00:00Z"),
    ]:
        assert visit.page.evaluate(instant_of, [zone, wall]) == ms(expected), zone


def test_supply_is_stacked_up_to_the_load_and_a_drag_zooms(visit):
    visit.go("sites/plant?since=2025-01-21T13:00Z&until=2025-01-21T14:00Z")
    tops = dict(visit.page.evaluate("document.querySelector('.plot').data.map(t => [t.name, t.y[1]])"))
    layers = ("generator_kw", "import_kw", "pv_kw", "discharge_kw", "unserved_kw", "load_kw")
    assert [tops[name] for name in layers] == pytest.approx([200, 400, 430, 487, 600, 600])

    track = visit.main.locator(".track").bounding_box()
    visit.page.mouse.move(track["x"] + 0.26 * track["width"], track["y"] + 60)
    visit.page.mouse.down()
    visit.page.mouse.move(track["x"] + 0.76 * track["width"], track["y"] + 60, steps=3)
    visit.page.mouse.up()
    expect(visit.page).to_have_url(re.compile(r"plant\?since=2025-01-21T13%3A15.*until=2025-01-21T13%3A45"))
    expect(visit.main).to_contain_text("over 30 minutes")


def test_an_ems_whose_clock_is_not_set_still_gets_a_chart(visit, server):
    decide(server.client, SWAP, timestamp="1970-01-01T00:00:00Z")
    decide(server.client, SWAP, timestamp="1970-01-01T00:00:02Z", load_kw=77)
    visit.go("sites/swap")
    expect(readout(visit)).to_contain_text("1 Jan 1970, 01:00")
    # Two calls close together, of which the second stood for an hour, must come apart in the end.
    for _ in range(2):
        visit.go(visit.link("zoom in").get_attribute("href").removeprefix("#/"))
    expect(readout(visit)).to_contain_text("Explain this decisionLoad 77 kW")


def test_a_refresh_keeps_the_focus_the_place_being_read_and_the_dates_chosen(new_visit, server):
    visit = new_visit(server.url).with_key("only-plant")
    visit.page.clock.install()
    visit.go()
    press(visit, "Home")
    before = visit.page.get_by_role("slider").element_handle()
    visit.page.clock.fast_forward(10_000)
    before.wait_for_element_state("hidden")
    expect(visit.page.get_by_role("slider")).to_be_focused()
    expect(readout(visit)).to_contain_text("Load 120 kW")

    visit.link("plant").first.click()
    visit.link("Today").click()
    expect(visit.main).to_contain_text("No decision in this period")
    visit.settle()
    visit.page.get_by_label("From").fill("2025-01-20")
    visit.page.get_by_label("From").blur()
    before = visit.page.get_by_label("From").element_handle()
    visit.page.clock.fast_forward(30_000)
    before.wait_for_element_state("hidden")
    expect(visit.page.get_by_label("From")).to_have_value("2025-01-20")


@pytest.mark.parametrize("until", ["2025-01-25", "2025-12-25"], ids=["week", "year"])
def test_a_click_on_the_edge_of_a_red_marker_opens_its_decision(visit, until):
    visit.go(f"sites/plant?since=2025-01-18&until={until}")
    marker = visit.main.locator(RED_MARKER)
    marker.scroll_into_view_if_needed()
    box = marker.bounding_box()
    visit.page.mouse.click(box["x"] + box["width"] - 1, box["y"] + box["height"] - 1)
    expect(visit.main).to_contain_text("113 kW cannot be served")


def test_a_date_in_the_address_is_the_sites_and_a_gap_opens_nothing(visit):
    address = "sites/plant?since=2025-01-21&until=2025-01-21T23:00"
    visit.go(address)
    assert visit.page.evaluate("document.querySelector('.plot').layout.xaxis.range") == [
        ms("2025-01-21T00:00+01:00"),
        ms("2025-01-21T23:00+01:00"),
    ]
    expect(readout(visit)).to_contain_text("Import price 0.2 EUR/kWh")
    track = visit.main.locator(".track").bounding_box()
    visit.page.mouse.click(track["x"] + 0.9 * track["width"], track["y"] + 60)
    expect(readout(visit)).to_contain_text("No decision stood at this time")
    assert visit.page.evaluate("location.hash") == f"#/{address}"


def test_the_past_keeps_the_energy_of_generators_that_the_site_no_longer_has(visit):
    visit.go(f"sites/year?since={ENGINE_RAN_AT}&until=2023-05-06")
    expect(visit.main).to_contain_text("Generated11 kWh")
    expect(readout(visit)).to_contain_text("Generators 44 kW")


def test_the_panels_titles_follow_a_switch_to_dark_mode(emulating, visit):
    visit.go("sites/plant")
    title = visit.main.locator(".plot").get_by_text("Supply and load")
    for scheme, ink in (("dark", "rgb(230, 236, 234)"), ("light", "rgb(29, 42, 44)")):
        visit.page.emulate_media(color_scheme=scheme)
        expect(title).to_have_css("fill", ink)
