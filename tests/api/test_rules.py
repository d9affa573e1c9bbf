"""The site's schedule, as the service keeps, stores and explains it."""

import pytest

from tests.api.support import body, codes, decide, running
from tests.sites import battery, generator, site

QUIET = {"from": "11:00", "to": "15:00", "unless_needed": True, "generators": {"gen": {"available": False}}}
LODGE = site(generator(), battery(), schedule=[QUIET], name="lodge")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with running(
        tmp_path_factory.mktemp("models"), LODGE, data_dir=tmp_path_factory.mktemp("data")
    ) as client:
        yield client


def explained(client, soc):
    answer = decide(client, LODGE, load_kw=20, pv_kw=0, batteries={"ess": {"soc": soc}})
    return answer, client.get(f"/decisions/{answer['id']}/explanation").json()


def test_quiet_hours_hold_and_are_explained_from_the_stored_decision(client):
    answer, explanation = explained(client, 0.9)
    assert not answer["generators"]["gen"]["on"]
    assert explanation["limits_ahead"] == [
        "By the site's schedule, from now until 15:00, gen is out, unless load would go unserved."
    ]
    (engine,) = (each for each in explanation["assets"] if each["name"] == "gen")
    assert engine["binding"] == ["The window of schedule[0] keeps it out of service."]


def test_quiet_hours_give_way_with_a_warning(client):
    answer, _ = explained(client, 0)
    assert (answer["generators"]["gen"]["power_kw"], answer["unbalance_kw"]) == (20, 0)
    assert "window_gave_way" in codes(answer)


@pytest.mark.parametrize(
    ("limits", "advice"),
    [
        ({"generators": {"gen": {"fuel_price": 2}}}, "it belongs in generators.NAME"),
        ({"soc_min": 1}, "it belongs in limits_ahead[].batteries.NAME"),
        ({"generators": {"gen": {"only_in_outages": True}}}, "it belongs in the site file"),
        ({"unless_neded": True}, "did you mean 'unless_needed'?"),
    ],
)
def test_a_misplaced_field_is_told_where_it_belongs(client, limits, advice):
    window = {"from": "2027-01-21T12:00:00Z", "until": "2027-01-21T13:00:00Z"} | limits
    refusal = client.post("/dispatch", json=body(LODGE, limits_ahead=[window]))
    assert refusal.json()["detail"].endswith(f"unknown field; {advice}")
