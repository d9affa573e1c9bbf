"""The page keeps to the service's keys."""

from playwright.sync_api import expect

from tests.api.support import api_key
from tests.page.visit import SITES


def enter(visit, key):
    visit.page.get_by_label("API key").fill(key)
    visit.page.keyboard.press("Enter")


def active_versions(server):
    models = server.client.get("/models").json()["models"]
    return [each["version"][:2] for each in models if each["site"] == "swap" and each["active"]]


def test_a_key_is_asked_for_kept_in_the_tab_and_forgotten(new_visit, server):
    visit = new_visit(server.url)
    visit.go("sites/plant/decision")
    expect(visit.page.get_by_label("API key")).to_be_focused()
    enter(visit, "guess")
    expect(visit.page.get_by_role("alert")).to_have_text("The service does not know that key.")
    enter(visit, f" {api_key('reader')} ")
    expect(visit.main).to_contain_text("The load of 150 kW is met in full.")
    visit.page.reload()
    expect(visit.main).to_contain_text("The load of 150 kW is met in full.")
    assert visit.page.context.storage_state() == {"cookies": [], "origins": []}
    assert not any("reader" in url for url in visit.requested)

    visit.go("sites/plant/what-if")
    visit.page.evaluate("sessionStorage.setItem('gridhelm-key', 'withdrawn')")
    visit.button("Solve").click()
    expect(visit.page.get_by_role("alert")).to_have_text("The service does not know that key.")
    enter(visit, api_key("reader"))
    expect(visit.button("Solve")).to_be_visible()

    hanging = []
    visit.page.route(SITES, lambda route: hanging.append(route))
    visit.button("Forget key").click()
    assert visit.main.get_by_role("heading").all_inner_texts() == ["Enter your key"]
    assert (hanging, visit.page.evaluate("sessionStorage.length")) == ([], 0)


def test_a_read_key_for_one_site_sees_only_that_and_may_try_but_not_activate(new_visit, server):
    visit = new_visit(server.url).with_key("only-plant")
    visit.go()
    expect(visit.main.locator("article h2")).to_have_text(["plant"])
    expect(visit.page.get_by_role("slider")).to_be_visible()
    visit.go("sites/swap/models")
    expect(visit.main).to_contain_text("your key is not for it")
    visit.go("sites/plant/what-if")
    visit.solve()
    expect(visit.main).to_contain_text("The load of 150 kW is met in full.")
    visit.go("sites/plant/models")
    visit.link("v1-").click()
    expect(visit.main).to_contain_text("Activating needs an admin key.")
    expect(visit.button("Activate")).to_have_count(0)


def test_a_key_for_no_served_site_is_told_so(new_visit, server):
    visit = new_visit(server.url).with_key("stranger")
    visit.go()
    expect(visit.main).to_contain_text("No site yet")


def test_an_admin_activates_a_model_only_after_confirming(visit, server):
    visit.go("sites/swap/models")
    visit.link("v2-").click()
    visit.page.once("dialog", lambda dialog: dialog.dismiss())
    visit.button("Activate").click()
    assert active_versions(server) == ["v1"]
    assert not any(url.endswith("/activate") for url in visit.requested)

    visit.page.once("dialog", lambda dialog: dialog.accept())
    visit.button("Activate").click()
    expect(visit.page.get_by_role("row", name="v2-")).to_contain_text("Active")
    assert active_versions(server) == ["v2"]
