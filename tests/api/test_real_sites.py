"""Jobs, peaks and limits ahead, as an EMS sends them and an operator reads them."""

import pytest

from tests.api.support import body, codes, decide, running
from tests.sites import battery, charge, grid, load, site

DEPOT = site(
    grid(export_limit_kw=0, demand_charges=[charge(floor_kw=20)]),
    battery(),
    load(min_kw=4),
    load("washer", max_kw=2, min_kw=2, interruptible=False),
    name="depot",
)


def time(clock):
    return f"2027-01-21T{clock}:00Z"


def car(energy_kwh, clock, **keys):
    return {"flexible_loads": {"car": {"energy_kwh": energy_kwh, "deadline": time(clock)} | keys}}


def ahead(*windows, **limits):
    return {
        "limits_ahead": [{"from": time(start), "until": time(until)} | limits for start, until in windows]
    }


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with running(
        tmp_path_factory.mktemp("models"), DEPOT, data_dir=tmp_path_factory.mktemp("data")
    ) as client:
        yield client


def ask(client, **keys):
    return decide(client, DEPOT, **{"load_kw": 10, "pv_kw": 0} | keys)


def explanation(client, answer):
    assets = client.get(f"/decisions/{answer['id']}/explanation").json()["assets"]
    return {asset["name"]: " ".join([asset["set_point"], *asset["binding"]]) for asset in assets}


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (car(1, "13:00"), (1, 4, 0, 0)),
        (car(13, "13:00"), (10, 10, 3, 3)),
        (car(25, "14:00"), (10, 10, 0, 5)),
        (car(4, "12:30"), (4, 8, 0, 0)),
        (car(5, "14:00", max_kw=3), (0, 0, 0, 5)),
        ({}, (0, 0, 0, 0)),
    ],
)
def test_a_load_gets_its_mean_its_set_point_and_what_it_misses(client, sent, expected):
    answer = ask(client, **sent)
    assert tuple(answer["flexible_loads"]["car"].values()) == pytest.approx(expected)
    assert answer["costs"]["missed_jobs"] == pytest.approx(10 * expected[2])
    assert ("job_cannot_finish" in codes(answer)) == (expected[3] > 0)


def test_an_early_call_for_a_new_month_leaves_the_old_peak_behind(client):
    meter = {"peak_kw": {"peak": 90}, "interval_kwh": 80}
    answer = ask(
        client, timestamp="2027-01-31T23:59:57Z", load_kw=30, grid=meter, ess={"soc": 0.5, "available": False}
    )
    assert (answer["valid_from"], answer["valid_until"]) == ("2027-02-01T00:00:00Z", "2027-02-01T01:00:00Z")
    assert answer["costs"]["demand"] == pytest.approx(100)


def test_the_explanation_names_the_deadline_the_target_and_the_peak(client):
    target = ahead(("13:00", "15:00"), batteries={"ess": {"soc_min": 1}})
    words = explanation(
        client, ask(client, **car(18, "14:00", max_kw=9), **target, grid={"peak_kw": {"peak": 0}})
    )
    assert "Draws 9 kW, with 18 kWh owed by 14:00" in words["car"]
    assert "could not finish in time" in words["car"]
    assert "Its target holds it here" in words["ess"]
    assert "above the 20 kW that the demand charge peak already bills" in words["Grid"]


@pytest.mark.parametrize(
    ("sent", "code", "named"),
    [
        (car(90, "22:00") | {"grid": {"import_limit_kw": 3}}, "jobs_exceed_supply", "car by 20 kWh"),
        (car(5, "11:00"), "deadline_passed", "flexible_loads.car.deadline"),
        (
            {"flexible_loads": {"washer": {"energy_kwh": 1, "deadline": time("18:00")}}},
            "load_state_unknown",
            "power_kw",
        ),
        (
            ahead(("13:00", "15:00"), ("14:00", "16:00"), grid={"available": False}),
            "windows_overlap",
            "limits_ahead[1]",
        ),
        (ahead(("09:00", "10:00"), grid={"available": False}), "window_passed", "limits_ahead[0].until"),
        (ahead(("12:20", "14:00"), grid={"available": False}), "window_within_step", "12:20"),
        (
            ahead(("13:00", "14:00"), batteries={"ess": {"soc_min": 0.9}}) | {"ess": {"soc": 0.1}},
            "soc_target_missed",
            "60%",
        ),
        ({"ess": {"soc": 0.4, "soc_min": 0.9}}, "soc_out_of_range", "limits_ahead"),
    ],
)
def test_what_is_doubtful_earns_a_warning_that_names_it(client, sent, code, named):
    assert named in {each["code"]: each["message"] for each in ask(client, **sent)["warnings"]}[code]


@pytest.mark.parametrize(
    ("sent", "field", "cause"),
    [
        (car(23_500, "20:00"), "flexible_loads.car.energy_kwh", "Wh"),
        (car(5, "20:00", power_kw=7400), "flexible_loads.car.power_kw", "watts"),
        (car(5, "20:00", maxkw=3), "flexible_loads.car.maxkw", "did you mean 'max_kw'"),
        (
            {"flexible_loads": {"cars": car(1, "20:00")["flexible_loads"]["car"]}},
            "flexible_loads.cars",
            "'car'",
        ),
        (
            {"flexible_loads": {"car": {"energy_kwh": 1, "deadline": "2027-01-21T20:00"}}},
            "flexible_loads.car.deadline",
            "offset",
        ),
        (ahead(("15:00", "13:00")), "limits_ahead[0].until", "not after"),
        (ahead(("13:00", "15:00"), batteries={"es": {}}), "limits_ahead[0].batteries.es", "'ess'"),
        (ahead(("13:00", "15:00"), grid={"availble": False}), "limits_ahead[0].grid.availble", "'available'"),
        (
            ahead(("13:00", "15:00"), batteries={"ess": {"soc_min": 80}}),
            "limits_ahead[0].batteries.ess.soc_min",
            "fraction",
        ),
        (ahead(*[("13:00", "15:00")] * 501), "limits_ahead", "500"),
        ({"grid": {"peak_kw": {"peek": 1}}}, "grid.peak_kw.peek", "'peak'"),
        ({"grid": {"peak_kw": {"peak": 40_000}}}, "grid.peak_kw.peak", "watts"),
        ({"grid": {"interval_kwh": 9000}}, "grid.interval_kwh", "Wh"),
    ],
)
def test_what_cannot_be_right_is_refused_by_name(client, sent, field, cause):
    response = client.post("/dispatch", json=body(DEPOT, **sent))
    [fault] = response.json()["errors"]
    assert (response.status_code, fault["field"]) == (422, field)
    assert cause in fault["message"]
