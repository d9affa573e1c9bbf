"""What is paid once, in summaries: a peak's rise and a missed job. The sums are made by hand."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.api.support import decide, running
from tests.lifecycle.support import gridhelm
from tests.sites import grid, site

CHARGES = [
    {"name": "monthly", "price_per_kw": 10, "floor_kw": 20},
    {"name": "daily", "price_per_kw": 1, "period": "day", "hours": [12, 24]},
]
MILL = site(grid(export_price_factor=0.5, demand_charges=CHARGES))
DEPOT = site(grid(export_price_factor=0.5), flexible_loads=[{"name": "car", "max_kw": 10}])
START = datetime(2021, 1, 30, tzinfo=UTC)


def call(client, of, hours, **keys):
    return decide(client, of, timestamp=at(hours), pv_kw=0, **{"load_kw": 0} | keys)


def at(hours) -> str:
    return (START + timedelta(hours=hours)).isoformat()


def summary(client, **query):
    return client.get("/sites/test/summary", params=query).json()


def peaks(found):
    return [(p["name"], p["since"][5:10], p["peak_kw"], p["cost"], p["added_cost"]) for p in found["peaks"]]


@pytest.mark.parametrize(
    ("calls_per_hour", "database_url"), [(1, "sqlite"), (4, "postgresql")], indirect=["database_url"]
)
def test_a_rise_counts_once_at_any_call_rate_and_the_peak_outlives_prune(
    tmp_path, database_url, calls_per_hour
):
    with running(tmp_path, MILL, database_url=database_url) as client:
        # Hour, load, and the two peaks until then. The month's last hour sets its peak.
        for hour, load_kw, *so_far in (
            (6, 50, 0, 0),
            (13, 40, 50, 0),
            (30, 55, 50, 0),
            (47, 70, 55, 0),
            (48, 5, 0, 0),
        ):
            for part in range(calls_per_hour):
                share = part / calls_per_hour
                meter = {
                    "peak_kw": dict(zip(("monthly", "daily"), so_far, strict=True)),
                    "interval_kwh": load_kw * share,
                }
                call(client, MILL, hour + share, load_kw=load_kw, grid=meter)
        whole, last_day = summary(client), summary(client, since="2021-01-31", until="2021-02-01")
        gridhelm(f"prune --before 2021-01-31 --yes --database-url {database_url}")
        assert summary(client, until="2021-02-01") == last_day
    assert [day["costs"]["demand"] for day in whole["days"]] == pytest.approx([300 + 40, 200 + 70, 0])
    assert whole["total"]["cost"] == pytest.approx(610 + 0.2 * 220)
    assert peaks(whole) == [
        ("monthly", "01-01", 70, 700, 500),
        ("daily", "01-30", 40, 40, 40),
        ("daily", "01-31", 70, 70, 70),
        ("daily", "02-01", 0, 0, 0),
        ("monthly", "02-01", 5, 200, 0),
    ]
    assert [peak["set_at"] for peak in whole["peaks"][:2]] == ["2021-01-31T23:00:00Z", "2021-01-30T13:00:00Z"]
    assert peaks(last_day) == [("monthly", "01-01", 70, 700, 200), ("daily", "01-31", 70, 70, 70)]


@pytest.mark.parametrize(
    ("last_calls", "peak_kw"),
    [
        ([{"load_kw": 30}, {"load_kw": 900}], 30),
        ([{"load_kw": 30}, {"load_kw": 900, "grid": {"power_kw": 45}}], 45),
        ([{"load_kw": 30}, {"load_kw": 30, "grid": {"peak_kw": {"monthly": 900}}}], 30),
        ([{"load_kw": 900}, {"load_kw": 900}], 100),
    ],
)
def test_a_lone_wild_reading_in_a_periods_last_call_is_not_its_peak(tmp_path, last_calls, peak_kw):
    works = site(grid(import_limit_kw=100, export_price_factor=0.5, demand_charges=CHARGES[:1]))
    with running(tmp_path, works) as client:
        for hour, keys in enumerate(last_calls, start=46):
            call(client, works, hour, **keys)
        [peak] = summary(client)["peaks"]
    assert (peak["peak_kw"], peak["cost"]) == pytest.approx((peak_kw, 10 * peak_kw))


@pytest.mark.parametrize("calls_per_hour", [1, 6])
def test_a_missed_job_counts_once_on_the_day_that_it_was_due(tmp_path, calls_per_hour):
    with running(tmp_path, DEPOT) as client:
        for hours in (part / calls_per_hour for part in range(2 * calls_per_hour)):
            job = {"energy_kwh": 23 - 10 * hours, "deadline": at(24)}
            call(client, DEPOT, 22 + hours, flexible_loads={"car": job})
        call(client, DEPOT, 24)
        first, second = summary(client)["days"]
    assert (first["flexible_kwh"], first["missed_kwh"], first["missed_jobs"]) == pytest.approx((20, 3, 1))
    assert (first["costs"]["missed_jobs"], first["cost"]) == pytest.approx((30, 30 + 0.2 * 20))
    assert (second["missed_jobs"], second["cost"]) == (0, 0)


def test_a_job_that_is_withdrawn_before_its_deadline_is_not_missed(tmp_path, database_url):
    with running(tmp_path, DEPOT, database_url=database_url) as client:
        answer = call(client, DEPOT, 0, flexible_loads={"car": {"energy_kwh": 13, "deadline": at(1)}})
        assert summary(client)["total"]["missed_kwh"] == answer["flexible_loads"]["car"]["missed_kwh"] == 3
        call(client, DEPOT, 0.5)
        total = summary(client)["total"]
        export = client.get("/sites/test/decisions.csv").text.splitlines()
    assert (total["flexible_kwh"], total["missed_kwh"]) == (5, 0)
    cells = dict(zip(*(line.split(",") for line in export[:2]), strict=True))
    assert (cells["flexible_loads.car.power_kw"], cells["costs.missed_jobs"]) == ("10.0", "30.0")
