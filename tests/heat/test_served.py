"""A site with heat stores through the service and the commands."""

import csv
import json
import re

import pytest

from gridhelm.errors import InputError
from gridhelm.storage.database import parse_url
from gridhelm_training.history import read_history, write_history
from gridhelm_training.sent_history import read_sent_history
from tests.api.support import as_toml, body, codes, decide, running
from tests.dispatch.worlds import hourly
from tests.heat.support import history
from tests.lifecycle.support import gridhelm
from tests.sites import at, grid, site, store

ROOMS = store("rooms", cop=3, ambient_c=None, kwh_per_degree=8, loss_kw_per_degree=0.2, min_c=20, max_c=23)
TANK = store(loss_kw_per_degree=0.01)
HOME = site(grid(export_price_factor=0, day_ahead_prices=True), TANK, ROOMS, name="home")
PRICES = hourly(0.1, (4, 8, 0.5), hours=48)


def readings(hour, tank_c=50, rooms_c=21.5, ahead_c=5, **keys):
    forecast = [
        {"timestamp": at(later).isoformat(), "import_price": PRICES[later % 24], "outdoor_c": ahead_c}
        for later in range(hour + 1, hour + 36)
    ]
    stores = {"tank": {"temperature_c": tank_c}, "rooms": {"temperature_c": rooms_c}}
    usual = {
        "load_kw": 1,
        "pv_kw": 0,
        "import_price": PRICES[hour % 24],
        "outdoor_c": 5,
        "heat_stores": stores,
    }
    return usual | {"timestamp": at(hour).isoformat(), "forecast": forecast} | keys


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def client(folder):
    with running(folder, HOME) as running_client:
        yield running_client


@pytest.fixture(scope="module")
def answers(client):
    """Twelve hours in closed loop, from a cold tank that loses 1 kW to a draw."""
    found, tank_c, rooms_c = [], 38.0, 21.5
    for hour in range(12):
        found.append(decide(client, HOME, **readings(hour, tank_c, rooms_c)))
        tank_kw, rooms_kw = (each["power_kw"] for each in found[-1]["heat_stores"].values())
        tank_c += (tank_kw - 0.01 * (tank_c - 20) - 1) / 0.5
        rooms_c += (3 * rooms_kw - 0.2 * (rooms_c - 5)) / 8
    return found


def dry_run(client, **keys):
    return client.post("/dispatch?dry_run=true&plan=true", json=body(HOME, **readings(1000, **keys)))


def test_the_summary_the_series_and_the_export_hold_the_heat(client, answers):
    period = {"since": at(0).isoformat(), "until": at(12).isoformat()}
    heat_kw = [sum(each["power_kw"] for each in answer["heat_stores"].values()) for answer in answers]
    total = client.get("/sites/home/summary", params=period).json()["total"]
    assert total["heat_kwh"] == pytest.approx(sum(heat_kw))
    assert total["penalties"] == total["costs"]["discomfort"] == pytest.approx(2, abs=0.2)
    assert total["paid"] == pytest.approx(PRICES[:12] @ [1 + each for each in heat_kw])
    points = client.get("/sites/home/series", params=period).json()["points"]
    assert [point["heat_kw"] for point in points] == pytest.approx(heat_kw)
    assert points[0]["units"]["heat_stores"]["tank"] == {"temperature_c": 38, "min_c": 40, "max_c": 60}
    first = next(csv.DictReader(client.get("/sites/home/decisions.csv").text.splitlines()))
    assert (first["heat_stores.tank.temperature_c"], first["costs.discomfort"]) == ("38.0", "2.0")


def test_the_saving_is_against_a_thermostat_that_meets_the_same_draw(client, answers):
    """The rooms lose 3.3 kW at a COP of 3. The tank gets its loss, and what it is below 50 °C."""
    total = client.get(
        "/sites/home/summary", params={"since": at(0).isoformat(), "until": at(12).isoformat()}
    )
    tank_c, bill = 38.0, 0.0
    for price in PRICES[:12]:
        lost_kw = 0.01 * (tank_c - 20)
        tank_kw = min(4, (50 - tank_c) * 0.5 + lost_kw)
        bill, tank_c = bill + price * (1 + 1.1 + tank_kw), tank_c + (tank_kw - lost_kw - 1) / 0.5
    assert total.json()["total"]["baseline_cost"] == pytest.approx(bill)
    assert total.json()["total"]["saving"] > 2


def test_no_saving_is_claimed_for_a_unit_whose_meter_shows_that_it_ignores_its_orders(client):
    stores = {"tank": {"temperature_c": 30, "power_kw": 0}, "rooms": {"temperature_c": 21.5}}
    for hour in range(240, 244):
        decide(client, HOME, **readings(hour, heat_stores=stores))
    period = {"since": at(240).isoformat(), "until": at(244).isoformat()}
    assert client.get("/sites/home/summary", params=period).json()["total"]["saving"] is None


def test_the_explanation_says_when_and_why_it_heats_ahead(client, answers):
    words = [client.get(f"/decisions/{answers[hour]['id']}/explanation").json() for hour in (3, 4)]
    ahead, waiting = (next(asset for asset in each["assets"] if asset["name"] == "tank") for each in words)
    assert ahead["set_point"].startswith("Heats with")
    assert ahead["binding"] == ["It heats ahead because power costs more from 04:00 on 2024-01-01."]
    assert waiting["binding"][0].endswith("when power costs less.")
    assert words[0]["summary"].startswith("tank heats")
    assert re.match(r"The site heats tank to 5[\d.]+ °C by 04:00", words[0]["coming_day"][0])
    steady = client.get(f"/decisions/{answers[11]['id']}/explanation").json()
    assert "ahead" not in str(steady["assets"])


def test_what_was_sent_gives_a_history_with_the_draws(folder, answers):
    sent = read_sent_history(parse_url(f"sqlite:///{folder}/decisions.db"), HOME)
    assert (
        sent[["tank.draw_kw", "rooms.draw_kw", "outdoor_c"]][:11].to_numpy().tolist()
        == [pytest.approx([1, 0, 5], abs=1e-6)] * 11
    )
    assert sent["tank.power_kw"].iloc[0] == pytest.approx(answers[0]["heat_stores"]["tank"]["power_kw"])


def test_a_colder_forecast_plans_more_heat(client):
    def planned_kwh(ahead_c):
        plan = dry_run(client, ahead_c=ahead_c).json()["plan"]
        assert all(19.9 < row["heat_stores"]["rooms"]["temperature_c"] < 23.1 for row in plan)
        return sum(row["heat_stores"]["rooms"]["power_kw"] for row in plan)

    assert planned_kwh(-10) > 2 * planned_kwh(12)


@pytest.mark.parametrize(
    "broken",
    [
        {"rooms_c": None},
        {"rooms_c": -127},
        {"outdoor_c": None},
        {"heat_stores": {"tank": {"temperature_c": 30}}},
    ],
    ids=str,
)
def test_a_failed_sensor_leaves_its_store_alone_and_the_rest_is_dispatched(client, broken):
    answer = dry_run(client, tank_c=30, **broken).json()
    tank, rooms = answer["heat_stores"].values()
    assert (answer["status"], tank["power_kw"], rooms["mode"], rooms["target_c"]) == (
        "optimal",
        4,
        "normal",
        21.5,
    )
    assert "temperature_unknown" in codes(answer)
    assert answer["plan"][3]["heat_stores"]["rooms"]["temperature_c"] is None


@pytest.mark.parametrize(
    ("stores", "field"),
    [({"tnak": {}}, "heat_stores.tnak"), ({"tank": {"power_kw": 3000}}, "heat_stores.tank.power_kw")],
)
def test_a_wrong_reading_is_refused_by_name(client, stores, field):
    response = dry_run(client, heat_stores=stores)
    assert (response.status_code, field in response.text) == (422, True)


def test_the_backtest_sets_a_thermostat_beside_it_and_keeps_discomfort_out_of_the_bill(tmp_path):
    frame = history(2, import_price=PRICES, outdoor_c=5, tank__draw_kw=hourly(1, (10, 11, 12)))
    write_history(frame, tmp_path / "history.csv")
    (tmp_path / "site.toml").write_text(as_toml(HOME))
    options = "--since 2024-01-02 --workers 1 --exact-readings --thermostats"
    text = gridhelm(
        f"backtest {tmp_path}/site.toml {tmp_path}/history.csv {options} --json {tmp_path}/out.json"
    )
    found = json.loads((tmp_path / "out.json").read_text())
    ours, thermostat = (found["policies"][name] for name in ("day-one", "self-consumption"))
    assert "Degree-hours outside the band, not in the bill" in text
    assert thermostat["degree_hours"]["tank"] == pytest.approx(thermostat["cost"] - thermostat["bill"])
    assert thermostat["degree_hours"]["tank"] > 10
    assert found["bound"] < ours["cost"]
    assert ours["bill"] < thermostat["bill"]
    assert not any(policy["faults"] for policy in found["policies"].values())


def test_a_history_needs_the_outdoor_temperature_which_import_adds(tmp_path):
    write_history(history(2), tmp_path / "history.csv")
    (tmp_path / "site.toml").write_text(as_toml(HOME))
    with pytest.raises(InputError, match="no column 'outdoor_c'"):
        read_history(tmp_path / "history.csv", HOME)
    history(2, 30, temperature=hourly(-3, (12, 24, 4)))[["temperature"]].to_csv(tmp_path / "weather.csv")
    files = f"{tmp_path}/site.toml {tmp_path}/weather.csv --into {tmp_path}/history.csv"
    gridhelm(f"import {files} --as outdoor_c --unit C")
    assert read_history(tmp_path / "history.csv", HOME)["outdoor_c"].tolist() == ([-3] * 12 + [4] * 12) * 2
