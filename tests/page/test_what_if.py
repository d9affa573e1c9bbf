"""The what-if form: what it reads, what it refuses, and what it keeps."""

from playwright.sync_api import expect

from tests.api.support import stored_ids


def test_a_what_if_solves_new_readings_and_stores_nothing(visit, server):
    before = stored_ids(server.client, site="plant")
    visit.go("sites/plant/what-if")
    load = visit.page.get_by_label("Load, kW")
    expect(load).to_have_value("150")
    load.fill("300")
    visit.page.get_by_role("group", name="Grid").get_by_label("Available").uncheck()
    visit.solve()
    # 30 of PV, 200 from the generator, and the 7 to which the last request held the battery.
    expect(visit.main).to_contain_text("Of a load of 300 kW, 63 kW cannot be served")

    visit.page.get_by_label("Keep that request's forecast and limits").uncheck()
    outdated = visit.main.get_by_text("The readings have changed")
    expect(outdated).to_be_visible()
    visit.solve()
    expect(visit.main).to_contain_text("Of a load of 300 kW, 13 kW cannot be served")
    expect(outdated).to_be_hidden()

    assert stored_ids(server.client, site="plant") == before
    assert {url for url in visit.requested if "/dispatch" in url} == {
        f"{server.url}/dispatch?dry_run=true&plan=true"
    }


def test_a_decimal_comma_is_read_as_one(visit):
    visit.go("sites/plant/what-if")
    visit.page.get_by_label("Load, kW").fill("412,5")
    visit.page.get_by_label("Import price, EUR/kWh").fill("-0,250")
    visit.solve()
    expect(visit.main).to_contain_text("load of 412.5 kW")
    expect(visit.main).to_contain_text("from the grid costs -0.25 EUR")


def test_what_is_refused_is_said_at_its_field_in_the_forms_words(visit):
    visit.go("sites/plant/what-if")
    for label, text, words in [
        ("Load, kW", "1,250", "write 1250 or 1.25, whichever is meant"),
        ("Load, kW", "1.200", "write 1200 or 1.2, whichever is meant"),
        ("SOC, %", "0.55", "write 55 or 0.55%, whichever is meant"),
        ("Load, kW", "12 kW", "enter a number, such as 12.5"),
        ("SOC, %", "120", "enter at most 100"),
        ("Power now, kW", "150000", "150000 is above 2000 kW; it looks like watts, send kW"),
    ]:
        entry = visit.page.get_by_label(label)
        before = entry.input_value()
        entry.fill(text)
        visit.solve()
        expect(visit.page.get_by_role("alert")).to_have_text(f"{label}: {words}")
        expect(visit.page.get_by_role("alert")).to_be_in_viewport()
        expect(entry).to_be_focused()
        expect(entry).to_have_attribute("aria-invalid", "true")
        entry.fill(before)


def test_a_timer_unit_that_was_out_needs_its_minutes_only_once_it_is_back(visit):
    visit.go("sites/timed/what-if")
    visit.solve()
    expect(visit.main).to_contain_text("It was reported unavailable.")
    visit.page.get_by_label("Available", exact=True).check()
    visit.solve()
    expect(visit.page.get_by_role("alert")).to_contain_text("Minutes on or off: is required")


def test_going_back_finds_what_was_entered_and_a_new_visit_does_not(visit):
    load = visit.page.get_by_label("Load, kW")
    on_grid = visit.page.get_by_role("group", name="Grid").get_by_label("Available")
    visit.go("sites/plant/what-if")
    load.fill("333")
    on_grid.uncheck()
    visit.link("Decision").click()
    expect(visit.link("Earlier decision")).to_be_visible()
    visit.page.evaluate("history.back()")
    expect(load).to_have_value("333")
    expect(on_grid).not_to_be_checked()
    visit.link("What if").click()
    expect(load).to_have_value("150")
