"""Any text, any screen, and no mouse."""

from playwright.sync_api import expect

from tests.page.fleet import MARKUP, ODD
from tests.page.visit import PHONE, RED_MARKER

VIEWS = ("", "/decision", "/what-if", "/models")


def test_names_and_addresses_are_shown_as_text(visit):
    for address, text in [
        ("", f"{MARKUP} is off and measures 5 kW."),
        (f"sites/{ODD.name}", "0.2 <b>$</b>"),
        (f"sites/{ODD.name}/decision", MARKUP),
        (f"sites/{ODD.name}/models", MARKUP),
        (f"sites/plant/models?version={MARKUP}", MARKUP),
        (f"sites/{ODD.name}/what-if", MARKUP),
    ]:
        visit.go(address)
        expect(visit.main).to_contain_text(text)
        expect(visit.main.locator("img, b:text-is('$')")).to_have_count(0)
    visit.solve()
    expect(visit.main.locator(".assets h3")).to_have_text(["PV", "__proto__", MARKUP, "W" * 64, "Grid"])


def test_no_view_scrolls_sideways_on_a_small_phone_even_with_large_text(new_visit, server):
    visit = new_visit(server.url, **PHONE).with_key("boss")
    for address in ["", *(f"sites/{name}{view}" for name in (ODD.name, "plant") for view in VIEWS)]:
        visit.go(address)
        if address.endswith("what-if"):
            visit.solve()
        for font_size in ("200%", ""):
            visit.page.evaluate("size => (document.documentElement.style.fontSize = size)", font_size)
            assert visit.page.evaluate("document.documentElement.scrollWidth") <= 320, (address, font_size)


def test_a_tap_reads_the_chart_and_opens_a_red_marker(emulating, new_visit, server):
    visit = new_visit(server.url, **PHONE).with_key("boss")
    visit.go("sites/plant?since=2025-01-21T12:00Z&until=2025-01-21T15:00Z")
    visit.page.get_by_role("slider").tap()
    expect(visit.main.locator(".readout")).to_contain_text("Load 600 kW")
    visit.go("sites/plant?since=2025-01-18&until=2025-01-25")
    visit.main.locator(RED_MARKER).tap(force=True, position={"x": 12, "y": 8})
    expect(visit.main).to_contain_text("113 kW cannot be served")


def test_the_keyboard_alone_leads_from_the_sites_to_a_what_if(visit):
    keyboard, chart = visit.page.keyboard, visit.page.get_by_role("slider")
    visit.go()
    visit.tab_to(visit.link("plant"))
    keyboard.press("Enter")
    expect(visit.page.get_by_role("heading", level=1, name="plant")).to_be_visible()

    visit.tab_to(chart)
    expect(chart).to_have_css("outline-style", "solid")
    keyboard.press("ArrowLeft")
    assert "Unbalance 113 kW unserved" in chart.get_attribute("aria-valuetext")
    keyboard.press("Enter")
    expect(visit.page.get_by_role("heading", level=1)).to_be_focused()

    visit.tab_to(visit.link("What if, from here"))
    keyboard.press("Enter")
    visit.tab_to(visit.page.get_by_label("Load, kW"))
    keyboard.type("500\n")
    expect(visit.main.locator(".result")).to_be_focused()
    expect(visit.main).to_contain_text("Of a load of 500 kW, 13 kW cannot be served")
