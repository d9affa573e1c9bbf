"""GET /sites/{site}/summary, against sums made by hand and minute by minute."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gridhelm.registry.store import Registry
from gridhelm.storage.summary import counted_until_ms, totals
from gridhelm.storage.tables import decisions, to_ms
from gridhelm.storage.writer import Writer
from tests.api.support import api_keys, as_toml, bearer, decide, running, service_of
from tests.sites import generator, grid, site
from tests.storage.rows import row

SHOP = site(
    grid(export_price_factor=0.5),
    generator("a", start_cost=5, cost_b=1),
    generator("b", start_cost=5, cost_b=2),
    timezone="Europe/Berlin",
)
NOON = datetime(2021, 1, 21, 12, tzinfo=UTC)


@pytest.fixture
def client(tmp_path):
    with running(tmp_path, SHOP) as client:
        yield client


@pytest.fixture
def on_each_database(tmp_path, database_url):
    with running(tmp_path, SHOP, database_url=database_url) as client:
        yield client


def call(client, minutes, load_kw=60, **keys):
    stamp = (NOON + timedelta(minutes=minutes)).isoformat()
    return decide(client, SHOP, timestamp=stamp, load_kw=load_kw, pv_kw=0, import_price=0.2, **keys)


def summary(client, **query):
    response = client.get("/sites/test/summary", params=query)
    assert response.status_code == 200, response.text
    return response.json()


def store(client, start, every_minutes, count, **keys):
    times = [to_ms(start + timedelta(minutes=every_minutes * n)) for n in range(count)]
    Writer(service_of(client).ledger.store.engine).add([row(str(ms), time_ms=ms, **keys) for ms in times])


def test_a_decision_counts_until_the_next_or_the_end_of_its_step(client):
    for minutes, load_kw in ((300, 10), (0, 99), (0, 60), (15, 20)):
        call(client, minutes, load_kw)
    total = summary(client)["total"]
    assert total["hours"] == pytest.approx(2)
    assert total["import_kwh"] == total["load_kwh"] == pytest.approx(60 / 4 + 20 * 3 / 4 + 10)
    assert total["cost"] == pytest.approx(40 * 0.2)
    assert total["decisions"] == 3


def test_a_start_that_is_ordered_again_counts_once_and_in_full(on_each_database):
    client = on_each_database
    for minutes in range(3):
        assert call(client, minutes, 150)["costs"]["starts"] == 5
    call(client, 3, 150, a={"power_kw": 50})
    total = summary(client, until="2021-01-21T13:00Z")["total"]
    assert total["start_cost"] == 5
    assert total["cost"] == pytest.approx(5 + 100 * 0.2 + 50 * 1)


def test_another_generators_start_at_the_same_price_is_not_taken_for_a_repeat(client):
    call(client, 0, 150)
    call(client, 1, 250, a={"power_kw": 50})
    call(client, 2, 250, a={"power_kw": 100})
    assert summary(client)["total"]["start_cost"] == 10


def test_a_start_after_a_stop_counts_again(client):
    for minutes, load_kw, power_kw in ((0, 150, 0), (1, 50, 50), (2, 150, 0)):
        call(client, minutes, load_kw, a={"power_kw": power_kw})
    assert summary(client)["total"]["start_cost"] == 10


def test_a_start_repeated_over_midnight_belongs_to_the_day_before(client):
    for minutes in (659, 660, 661):
        call(client, minutes, 150)
    days = summary(client)["days"]
    assert [(day["day"], day["start_cost"]) for day in days] == [("2021-01-21", 5), ("2021-01-22", 0)]


@pytest.mark.parametrize(("eve", "hours"), [("2021-03-27", 23), ("2021-10-30", 25)])
def test_days_are_local_when_the_clock_changes(client, eve, hours):
    start = datetime.fromisoformat(f"{eve}T12:07Z")
    store(client, start, 20, 150, grid_kw=-10, battery_kw=4, unbalance_kw=-1, fuel_cost=3)
    _, day, _ = summary(client)["days"]
    expected = {
        "hours": 1,
        "export_kwh": 10,
        "discharge_kwh": 4,
        "surplus_kwh": 1,
        "cost": 3,
        "import_kwh": 0,
    }
    assert {name: day[name] / hours for name in expected} == pytest.approx(expected)
    following = (start + timedelta(days=2)).date()
    assert summary(client, since=day["day"], until=following.isoformat())["days"] == [day]


def test_the_usual_period_is_the_month_up_to_the_latest_decision(client):
    assert summary(client)["days"] == []
    store(client, NOON, 1440, 40)
    days = summary(client)["days"]
    assert (len(days), days[-1]["day"]) == (31, "2021-03-01")


def test_a_clock_that_was_years_ahead_does_not_hide_the_usual_period(client):
    store(client, NOON.replace(year=2099), 60, 1)
    assert [day["day"] for day in summary(client)["days"]] == ["2099-01-21"]
    store(client, NOON, 60, 1)
    assert [day["day"] for day in summary(client)["days"]] == ["2021-01-21"]
    assert [day["day"] for day in summary(client, since="2021-01-01")["days"]] == ["2021-01-21"]
    assert [day["day"] for day in summary(client, since="2099-01-01")["days"]] == ["2099-01-21"]


CALLS = st.lists(
    st.tuples(st.integers(0, 200), st.sampled_from([5, 15, 60]), st.integers(-9, 9)), max_size=12
)


@settings(derandomize=True, max_examples=30, deadline=None, suppress_health_check=list(HealthCheck))
@given(calls=CALLS, since=st.integers(0, 150), length=st.integers(1, 150))
def test_totals_equal_a_count_minute_by_minute(on_each_database, calls, since, length):
    engine = service_of(on_each_database).ledger.store.engine
    with engine.begin() as connection:
        connection.execute(decisions.delete())
    for number, (minute, step, kw) in enumerate(calls):
        made = row(str(number), time_ms=minute * 60_000, step_minutes=step, grid_kw=kw, wear_cost=kw * step)
        Writer(engine).add([made])
    in_force_kw = []
    for now in range(since, since + length):
        earlier = sorted((call for call in calls if call[0] <= now), key=lambda call: call[0])
        in_force_kw += [kw for minute, step, kw in earlier[-1:] if now < minute + step]
    with engine.connect() as connection:
        found = totals(connection, "test", since * 60_000, (since + length) * 60_000)
    assert found.hours * 60 == pytest.approx(len(in_force_kw))
    assert found.cost == pytest.approx(sum(in_force_kw), abs=1e-9)
    assert found.export_kwh * 60 == pytest.approx(-sum(kw for kw in in_force_kw if kw < 0))


def test_bad_periods_and_sites_are_refused_by_name(tmp_path):
    with running(tmp_path, SHOP) as client:
        call(client, 0)
        for query, field in (
            ({"since": "2014-01-01"}, "since"),
            ({"since": "21.1.2021"}, "since"),
            ({"until": "2021-01-21T06:00"}, "until"),
            ({"since": "2021-01-22", "until": "2021-01-21"}, "until"),
        ):
            response = client.get("/sites/test/summary", params=query)
            assert response.status_code == 422
            assert [fault["field"] for fault in response.json()["errors"]] == [field]
        assert client.get("/sites/other/summary").status_code == 404
        for edge in ("0001-01-01", "9999-12-31"):
            assert summary(client, until=edge)["days"] == []


def test_a_key_for_another_site_is_refused(tmp_path):
    with running(tmp_path, SHOP, api_keys=api_keys("k:read:other")) as client:
        assert client.get("/sites/test/summary").status_code == 401
        assert client.get("/sites/test/summary", headers=bearer("k")).status_code == 403


def test_a_decision_ends_with_its_step_unless_the_next_call_comes_soon_after(client):
    for minutes, load_kw in ((30, 60), (75, 20), (119, 30), (121, 0)):
        call(client, minutes, load_kw)
    total = summary(client, until="2021-01-21T14:01Z")["total"]
    assert total["hours"] * 60 == pytest.approx(30 + 44 + 2)
    assert total["cost"] == pytest.approx(0.2 * (60 * 30 + 20 * 44 + 30 * 2) / 60)


def test_a_correction_holds_though_a_spool_delivers_the_wrong_call_later(on_each_database):
    engine = service_of(on_each_database).ledger.store.engine
    Writer(engine).add([row("right", load_kw=5, created_ms=2), row("wrong", load_kw=9999, created_ms=1)])
    assert summary(on_each_database)["total"]["load_kwh"] == 5


def test_a_decision_under_way_counts_up_to_now(client):
    store(client, NOON, 60, 1, unbalance_kw=224)
    with service_of(client).ledger.store.engine.connect() as connection:
        since_ms, until_ms = (to_ms(NOON.replace(hour=hour)) for hour in (0, 23))
        until_ms = counted_until_ms(connection, "test", since_ms, until_ms, to_ms(NOON) + 120_000)
        found = totals(connection, "test", since_ms, until_ms)
    assert found.unserved_kwh == pytest.approx(224 * 2 / 60)


def test_a_reading_that_has_decayed_to_almost_nothing_is_summed(on_each_database):
    tiny = dict.fromkeys(("pv_used_kw", "grid_kw", "fuel_cost", "soc"), 2.5e-323)
    store(on_each_database, NOON, 7, 3, load_kw=60, metered_kw=1e-200, import_price=1e-200, **tiny)
    assert summary(on_each_database)["total"]["load_kwh"] == pytest.approx(74)
    assert on_each_database.get("/sites/test/series?since=2021-01-21&until=2021-01-22").status_code == 200


def test_the_past_stays_as_it_was_once_the_generators_are_removed(client, tmp_path):
    call(client, 0, 150)
    before = summary(client)
    Registry(tmp_path).put_site(as_toml(site(SHOP.grid, timezone=SHOP.timezone)))
    service_of(client).fleet.refresh()
    assert summary(client) == before
    assert (before["total"]["generator_kwh"], before["total"]["costs"]["fuel"]) == pytest.approx((50, 50))


def test_the_meter_stands_beside_what_was_decided_while_it_was_sent(on_each_database):
    client = on_each_database
    call(client, -1440, 60)
    assert summary(client)["total"]["metered"] is None
    call(client, 0, 60, grid={"power_kw": 80})
    call(client, 30, 40, grid={"power_kw": -10})
    call(client, 60, 99)
    assert summary(client)["total"]["metered"] == pytest.approx(
        {"hours": 1, "import_kwh": 40, "export_kwh": 5, "grid_cost": 40 * 0.2 - 5 * 0.1}
        | {"decided_import_kwh": 50, "decided_export_kwh": 0, "decided_grid_cost": 50 * 0.2}
    )
