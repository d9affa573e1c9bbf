"""The peak and the interval's energy, where a request leaves them out."""

import random
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.serving import wait_until
from gridhelm.registry.store import Registry
from gridhelm.runtime.past import MOST_CALLS
from gridhelm.runtime.replay import replay
from gridhelm.storage import pruning
from gridhelm.storage.tables import to_ms
from tests.api.support import as_toml, body, codes, decide, running, service_of, stored_ids
from tests.sites import battery, charge, grid, site

MONTHLY = {"name": "month", "price_per_kw": 10}
BY_DAY = {"name": "day", "price_per_kw": 4, "hours": [8, 20]}
LINK = grid(import_limit_kw=300, export_limit_kw=0, demand_charges=[MONTHLY, BY_DAY])
WORKS = site(LINK, name="works", step_minutes=15, timezone="Europe/Berlin")
"""Without a battery, so its import is its load."""
START = datetime(2027, 1, 21, 9, tzinfo=UTC)


def reading(minutes: float, load_kw: float, start=START, **meter) -> dict:
    timestamp = (start + timedelta(minutes=minutes)).isoformat()
    return {"timestamp": timestamp, "load_kw": load_kw, "pv_kw": 0, "grid": meter}


def send(client, *reading_, **meter) -> dict:
    return decide(client, WORKS, **reading(*reading_, **meter))


def meter_at(client, minutes: float, start=START) -> dict:
    response = client.post("/dispatch?dry_run=true", json=body(WORKS, **reading(minutes, 0, start)))
    return response.json()["demand_meter"]


def peak_at(client, minutes: float, start=START) -> float:
    return round(meter_at(client, minutes, start)["peak_kw"]["month"], 6)


@pytest.fixture
def client(tmp_path):
    with running(tmp_path, WORKS) as client:
        yield client


def test_they_are_those_of_a_meter_that_adds_up_each_second(client):
    rng, second, by_second = random.Random(0), 0, []
    while second < 3 * 3600:
        load_kw, counted = rng.uniform(0, 40 + second / 50), len(by_second) // 900 * 900
        answer = decide(client, WORKS, **reading(second / 60, load_kw))
        means_kw = [sum(by_second[first : first + 900]) / 900 for first in range(0, counted, 900)]
        assert answer["demand_meter"]["peak_kw"]["month"] == pytest.approx(max(means_kw, default=0))
        assert answer["demand_meter"]["interval_kwh"] == pytest.approx(sum(by_second[counted:]) / 3600)
        # The next call may come a little after the step has ended, but not in its last seconds.
        second += min(rng.choice([10, 60, 400]), 900 - second % 900 + rng.choice([0, 20]))
        by_second += [load_kw] * (second - len(by_second))
    assert all(point.same for point in replay(service_of(client).settings, answer["id"])[1])


def test_only_a_rise_is_billed(client):
    costs = [send(client, 15 * n, load_kw)["costs"]["demand"] for n, load_kw in enumerate([90, 50, 100])]
    assert costs == pytest.approx([90 * 14, 0, 10 * 14])


def test_a_call_in_the_last_seconds_sees_the_interval_closed(client):
    send(client, 0, 90)
    meter = send(client, 15 - 3 / 60, 50)["demand_meter"]
    assert (meter["peak_kw"]["month"], meter["interval_kwh"]) == (pytest.approx(90, rel=0.004), 0)


def test_a_part_of_the_interval_that_was_not_seen_counts_at_the_peak_but_sets_none(client):
    send(client, 0, 80)
    assert send(client, 66, 200)["demand_meter"]["interval_kwh"] == pytest.approx(80 * 0.1)
    assert meter_at(client, 69)["interval_kwh"] == pytest.approx(80 * 0.1 + 200 * 0.05)
    assert peak_at(client, 75) == 200 * 9 / 15


def test_the_grid_meter_counts_before_the_decisions(client):
    for minute in range(16):
        send(client, minute, 30, power_kw=80)
    assert peak_at(client, 15) == 80


def test_a_reading_that_still_shows_the_night_does_not_set_the_days_peak(client):
    eight = datetime(2027, 1, 21, 7, tzinfo=UTC)
    for minutes, load_kw, measured_kw in [(-15, 200, 200), (0, 50, 200), (15, 50, 52)]:
        send(client, minutes, load_kw, eight, power_kw=measured_kw)
    assert meter_at(client, 16, eight)["peak_kw"] == pytest.approx({"month": 200, "day": 52})


def test_what_the_site_sends_wins_and_is_carried_on(client):
    send(client, 0, 90)
    send(client, 15, 20, peak_kw={"month": 70})
    assert meter_at(client, 30)["peak_kw"] == pytest.approx({"month": 70, "day": 90})
    send(client, 42, 100, interval_kwh=15)
    assert peak_at(client, 45) == 4 * (15 + 100 * 0.05)


def test_it_turns_at_the_sites_own_midnight(client):
    february = datetime(2027, 1, 31, 23, tzinfo=UTC)
    send(client, -30, 90, february)
    send(client, -15, 120, february)
    assert peak_at(client, -1, february) == 90
    send(client, 0, 40, february)
    assert (peak_at(client, 0, february), peak_at(client, 15, february)) == (0, 40)


@pytest.mark.parametrize(
    ("load_kw", "meter"),
    [
        (2500, {}),
        (2500, {"power_kw": 50}),
        (50, {"power_kw": 2500}),
        (50, {"peak_kw": {"month": 2500}}),
        (50, {"interval_kwh": 600}),
    ],
)
def test_a_wild_reading_does_not_set_it(client, load_kw, meter):
    send(client, 0, 60, power_kw=60)
    assert codes(send(client, 15, load_kw, **meter)) & {"wild_reading", "unserved_load"}
    send(client, 30, 50)
    assert peak_at(client, 45) == 60


def test_nor_does_a_lone_reading_of_the_meter_a_corrected_one_or_a_wrong_clock(client):
    for minutes, measured_kw in [(0, 60), (15, 280), (30, 60)]:
        send(client, minutes, 60, power_kw=measured_kw)
    send(client, 45, 250)
    send(client, 45, 50)
    send(client, 0, 270, datetime(2099, 1, 1, tzinfo=UTC))
    send(client, 60, 50)
    assert peak_at(client, 75) == 60


def test_an_overload_that_lasts_does(client):
    for minutes in (0, 15, 30):
        send(client, minutes, 400)
    assert peak_at(client, 30) == 300


def spike(client, minutes=range(50)) -> None:
    """50 kW, with the third minute at 200 kW: the first interval's mean is 60 kW."""
    for minute in minutes:
        sent = body(WORKS, **reading(minute, 200 if minute == 2 else 50))
        client.post("/dispatch", json=sent, headers={"Idempotency-Key": str(minute)}).raise_for_status()


def billed(client) -> list[float]:
    found = client.get("/sites/works/summary").json()["peaks"]
    return [each["peak_kw"] for each in found if each["name"] == "month"]


def test_no_look_at_a_spike_nor_a_retry_or_a_late_call_changes_its_peak(client):
    spike(client)
    looks = [
        lambda: meter_at(client, 2),
        lambda: client.get("/sites/works/plan", params={"at": reading(2, 0)["timestamp"]}).raise_for_status(),
        lambda: spike(client, [2]),
        lambda: send(client, 2.5, 200),
    ]
    for minute, look in enumerate(looks, start=50):
        look()
        assert send(client, minute, 50)["demand_meter"]["peak_kw"]["month"] == 60
    assert billed(client) == [60]


def test_nor_does_an_outage_that_the_other_replica_rode_out(tmp_path, postgres):
    url = postgres.new_database()
    with (
        running(tmp_path, WORKS, database_url=url) as one,
        running(tmp_path, database_url=url, data_dir=tmp_path / "two") as two,
    ):
        spike(two, range(3))
        wait_until(lambda: meter_at(one, 3)["interval_kwh"] == 5)
        with postgres.stopped():
            spike(one, range(3, 50))
        wait_until(lambda: service_of(two).ledger.database_up and peak_at(two, 50) == 60)
        assert send(two, 50, 50)["demand_meter"]["peak_kw"]["month"] == 60


def test_reads_do_not_push_out_what_decisions_need_in_an_outage(client, monkeypatch):
    spike(client, range(16))
    for days in range(1, 30):
        meter_at(client, -days * 30 * 1440)
    monkeypatch.setattr(service_of(client).ledger, "read", None)
    answer = send(client, 16, 50)
    assert (answer["demand_meter"]["peak_kw"]["month"], codes(answer)) == (60, set())


@pytest.mark.parametrize("calls_between", [0, MOST_CALLS + 5])
@pytest.mark.parametrize(
    "wrong", [{"load_kw": 280}, {"peak_kw": {"month": 280}}, {"interval_kwh": 70}, {"power_kw": 280}], ids=str
)
def test_a_correction_undoes_a_wrong_value(client, wrong, calls_between):
    send(client, 0, 50)
    send(client, 20, **{"load_kw": 50} | wrong)
    for call in range(calls_between):
        send(client, 30 + call, 50)
    assert peak_at(client, 90) > 100
    send(client, 20, 50)
    assert [peak_at(client, 90)] == billed(client) == [50]


def change(client, **keys):
    changed = site(
        grid(import_limit_kw=300, export_limit_kw=0, demand_charges=[charge(**keys)] if keys else []),
        name="works",
    )
    changed = changed.model_copy(update={"step_minutes": 15, "timezone": WORKS.timezone})
    Registry(service_of(client).settings.registry).put_site(as_toml(changed))
    service_of(client).fleet.refresh()


@pytest.mark.parametrize("sends_energy", [False, True])
def test_a_shorter_interval_finds_the_same_steady_import(client, sends_energy):
    change(client, name="month", minutes=60)
    for minutes in range(0, 120, 5):
        send(client, minutes, 100, **({"interval_kwh": minutes % 60 / 0.6} if sends_energy else {}))
    change(client, name="month", minutes=15)
    assert [peak_at(client, 120)] == billed(client) == [100]


def test_a_charge_that_is_added_or_renamed_has_the_peak_so_far(client, monkeypatch):
    change(client)
    spike(client, range(16))
    change(client, name="month")
    assert peak_at(client, 16) == 60
    send(client, 16, 50, peak_kw={"month": 75})
    change(client, name="capacity")
    assert send(client, 17, 50)["demand_meter"]["peak_kw"] == {"capacity": 75}
    monkeypatch.setattr(service_of(client).ledger, "database_up", False)
    change(client, name="month")
    assert peak_at(client, 18) == 75


def test_a_call_in_a_months_last_seconds_counts_for_the_next(client):
    february = datetime(2027, 1, 31, 23, tzinfo=UTC)
    send(client, -15, 40, february)
    send(client, -3 / 60, 90, february, peak_kw={"month": 250})
    assert send(client, 15, 20, february)["demand_meter"]["peak_kw"]["month"] == 90
    assert billed(client) == [250, 90]


@pytest.mark.parametrize("night", ["2027-03-27T22:00Z", "2027-10-30T22:00Z"])
def test_a_clock_change_makes_no_peak_of_two_hour_intervals(client, night):
    change(client, name="month", minutes=120)
    answers = [send(client, 15 * n, 100, datetime.fromisoformat(night)) for n in range(26)]
    assert answers[-1]["demand_meter"]["peak_kw"] == {"month": 100}
    assert sum(each["costs"]["demand"] for each in answers) == pytest.approx(1000)


def test_a_doubtful_load_that_is_left_out_is_named_in_the_answer_and_the_summary(client):
    send(client, 0, 60)
    assert "counts towards the peak only if" in str(send(client, 15, 400)["warnings"])
    send(client, 30, 50)
    month, *_ = (
        each for each in client.get("/sites/works/summary").json()["peaks"] if each["name"] == "month"
    )
    assert (month["peak_kw"], month["doubted_kw"]) == (60, 300)


def test_it_survives_a_restart_and_pruning(tmp_path, database_url):
    with running(tmp_path, WORKS, database_url=database_url) as client:
        for n, load_kw in enumerate([90, 50, 120]):
            send(client, 15 * n, load_kw)
    with running(tmp_path, database_url=database_url) as client:
        assert (peak_at(client, 30), peak_at(client, 45)) == (90, 120)
        engine = service_of(client).ledger.store.engine
        pruning.delete(engine, pruning.older_than(None, to_ms(START + timedelta(days=1))))
        assert stored_ids(client) == []
    with running(tmp_path, database_url=database_url) as client:
        assert peak_at(client, 9 * 24 * 60) == 120


def test_it_survives_an_outage_with_a_restart_inside(tmp_path, postgres):
    url = postgres.new_database()
    with running(tmp_path, WORKS, database_url=url) as client:
        send(client, 0, 90)
    with postgres.stopped(), running(tmp_path, database_url=url) as client:
        for n in range(1, MOST_CALLS + 5):
            assert "profile_incomplete" in codes(send(client, 15 * n, 50))
    with ExitStack() as outage:
        with running(tmp_path, database_url=url) as client:
            assert send(client, 600, 50)["demand_meter"]["peak_kw"]["month"] == pytest.approx(90)
            outage.enter_context(postgres.stopped())
            send(client, 615, 100)
            assert (peak_at(client, 615), peak_at(client, 630)) == (90, 100)
        with running(tmp_path, database_url=url) as client:
            assert peak_at(client, 630) == 100


def test_replicas_that_missed_each_others_calls_come_to_agree(tmp_path):
    with running(tmp_path, WORKS) as one, running(tmp_path) as two:
        for n, load_kw in enumerate([40, 50, 110, 60, 30, 70]):
            send((one, two)[n % 2], 15 * n, load_kw)
        wait_until(lambda: peak_at(one, 90) == peak_at(two, 90) == 110)


def test_with_calls_every_10_s_an_early_spike_is_made_up_for(tmp_path):
    ess = battery(capacity_kwh=400, charge_limit_kw=60, discharge_limit_kw=60)
    link = grid(import_limit_kw=300, export_limit_kw=0, demand_charges=[MONTHLY | {"floor_kw": 100}])
    works, soc, battery_kw, imports_kw = site(link, ess, name="works", step_minutes=15), 0.5, 0.0, []
    with running(tmp_path, works) as client:
        for call in range(91):
            load_kw = 250 if 3 <= call < 15 or 40 <= call < 43 else 105
            sent = reading(call / 6, load_kw, power_kw=load_kw - battery_kw)
            answer = decide(client, works, ess={"soc": soc}, **sent)
            battery_kw = answer["batteries"]["ess"]["power_kw"]
            soc -= battery_kw / 360 / ess.capacity_kwh
            imports_kw.append(load_kw - battery_kw)
    # No order can hold the spikes under 190 kW, so the rest of the interval must lie well below the floor.
    assert min(imports_kw[3:15]) >= 190
    assert sum(imports_kw[:90]) / 90 <= 100.5
    assert answer["demand_meter"]["peak_kw"]["month"] == pytest.approx(sum(imports_kw[:90]) / 90, abs=1)
