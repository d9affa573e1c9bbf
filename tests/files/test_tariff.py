"""A tariff in the site file: its prices, and that the service and training know them alike."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from gridhelm.errors import FieldError, InputError
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site_file import parse_site
from gridhelm.plant.telemetry import ANY_POWER, read_state
from gridhelm.registry.store import Registry
from gridhelm_training.history import complete_rows
from gridhelm_training.inspection import inspect
from gridhelm_training.timeline import Timeline
from tests.api.support import PLANT, as_toml, body, running, set_points
from tests.files.builders import GRID, make_site

ROWS = [
    {"price": 0.2, "export_price": 0.05},
    {"from": "7:30", "to": "20:00", "days": "Mon-Sat", "price": 0.4},
    {"from": "22:00", "to": "02:00", "months": "Nov-Mar", "price": 0.1},
    {"from": "11 AM", "to": "2 PM", "days": "Holiday", "export_price": 0.0},
]
HOLIDAYS = {"03-29", "04-01", "11-01"}
"""Bavaria's, on the days below."""


def tariff_site(rows=ROWS, step_minutes=60, **grid):
    grid = GRID | {"tariff": rows, "holidays": "DE-BY"} | grid
    return make_site(timezone="Europe/Berlin", step_minutes=step_minutes, grid=grid)


def by_hand(time):
    hour, is_holiday = time.hour + time.minute / 60, f"{time:%m-%d}" in HOLIDAYS
    price = 0.4 if 7.5 <= hour < 20 and time.weekday() < 6 and not is_holiday else 0.2
    if time.month in (11, 12, 1, 2, 3) and not 2 <= hour < 22:
        price = 0.1
    return price, 0.0 if is_holiday and 11 <= hour < 14 else 0.05


def history_of(site, start="2024-03-27", days=8, **columns):
    index = pd.date_range(start, periods=days * site.steps_per_day, freq=f"{site.step_minutes}min", tz="UTC")
    return complete_rows(pd.DataFrame({"load_kw": 5.0} | columns, index), site, "history")


@pytest.mark.parametrize("start", ["2024-03-27", "2024-10-26 00:15"])
@pytest.mark.parametrize("step_minutes", [15, 60])
def test_a_history_is_priced_as_by_hand_through_holidays_and_clock_changes(start, step_minutes):
    site = tariff_site(step_minutes=step_minutes)
    history = history_of(site, start)
    quarters = pd.date_range(start, periods=8 * 96, freq="15min", tz="UTC").tz_convert(site.zone)
    expected = np.reshape([by_hand(time) for time in quarters], (len(history), -1, 2)).mean(axis=1)
    assert history[["import_price", "export_price"]].to_numpy() == pytest.approx(expected)


def prices_now(site, timestamp, **sent):
    request = DispatchRequest(timestamp=datetime.fromisoformat(timestamp), load_kw=1.0, pv_kw=0.0, **sent)
    return read_state(site, request, ANY_POWER).readings[2:]


def test_a_request_needs_no_price_and_a_sent_one_wins():
    site = tariff_site()
    assert prices_now(site, "2024-06-03T19:59:00+02:00") == (0.4, 0.05)
    assert prices_now(site, "2024-06-03T19:59:58+02:00") == (0.2, 0.05)
    assert prices_now(site, "2024-06-03T12:00:00+02:00", import_price=0.9) == (0.9, 0.05)
    assert prices_now(site, "9999-12-30T12:00:00+00:00")[1] == 0.05
    with pytest.raises(FieldError, match="is null"):
        prices_now(site, "2024-06-03T12:00:00+02:00", import_price=None)


def test_the_service_decides_as_if_the_tariff_had_been_sent(tmp_path):
    rows = [{"price": 0.1}, {"from": "6", "to": "12", "price": 0.9}]
    battery = PLANT.model_dump()["batteries"]
    grid = {"import_limit_kw": 1000, "export_limit_kw": 0}
    plain = make_site(name="plain", batteries=battery, grid=grid)
    priced = make_site(batteries=battery, grid=grid | {"tariff": rows})
    now = datetime(2027, 1, 21, 5, tzinfo=UTC)
    times = [now + timedelta(hours=hours) for hours in range(1, 49)]
    forecast = [{"timestamp": t.isoformat(), "import_price": 0.9 if 6 <= t.hour < 12 else 0.1} for t in times]
    cheaper = [point | {"import_price": 0.02} for point in forecast]

    def decide(site, **keys):
        request = body(site, timestamp=now.isoformat(), load_kw=30, pv_kw=0, **keys)
        request["batteries"] = {name: {"soc": 0.2} for name in request["batteries"]}
        if site is priced:
            del request["import_price"]
        return set_points(client.post("/dispatch", json=request).json())

    for site in (plain, priced):
        Registry(tmp_path).put_site(as_toml(site))
    with running(tmp_path) as client:
        by_tariff = decide(priced)
        assert by_tariff == decide(plain, import_price=0.1, forecast=forecast)
        assert by_tariff["grid_kw"] == pytest.approx(30 + battery[0]["charge_limit_kw"])
        assert decide(priced, forecast=cheaper)["grid_kw"] == pytest.approx(30)


def test_a_tariff_may_price_one_direction_only():
    time = "2024-06-03T12:00:00+02:00"
    assert prices_now(tariff_site([{"price": 0.5}], export_price_factor=0.5), time) == (0.5, 0.25)
    feed_in = tariff_site([{"export_price": 0.08}])
    assert prices_now(feed_in, time, import_price=0.3) == (0.3, 0.08)
    with pytest.raises(FieldError, match="required"):
        prices_now(feed_in, time)


def test_training_knows_the_tariff_ahead_even_past_the_historys_end():
    site = tariff_site()
    whole = history_of(site)
    timeline = Timeline.from_history(site, whole[:30])
    assert timeline.observation(20).ahead[:, 2:].tolist() == whole.to_numpy()[21:69, 2:].tolist()
    doubled = replace(timeline, values=2 * timeline.values)
    assert doubled.observation(20).ahead[:9, 2].tolist() == (2 * whole["import_price"][21:30]).tolist()


def test_other_prices_in_a_history_win_but_are_not_known_ahead():
    site = tariff_site([{"price": 0.2, "export_price": 0.05}])
    history = history_of(site, import_price=0.7)
    observation = Timeline.from_history(site, history).observation(20)
    assert (observation.now[2], set(observation.ahead[:, 2])) == (0.7, {0.2})
    assert any("differs from the site's tariff in 100.0%" in each for each in inspect(site, history).warnings)


@pytest.mark.parametrize(
    ("keys", "utc_hour", "hours_known"),
    [
        ({}, 9, 11),
        ({}, 10, 34),
        ({"day_ahead_timezone": "Europe/Berlin"}, 10, 11),
        ({"day_ahead_timezone": "Europe/Berlin"}, 11, 34),
        ({"day_ahead_hour": 16.5}, 13, 7),
        ({"day_ahead_hour": 16.5}, 14, 30),
    ],
)
def test_day_ahead_prices_come_on_the_markets_clock(keys, utc_hour, hours_known):
    site = make_site(timezone="Europe/Helsinki", grid=GRID | {"day_ahead_prices": True} | keys)
    timeline = Timeline.from_history(site, history_of(site, "2024-06-03", import_price=1.0, export_price=1.0))
    assert np.isfinite(timeline.observation(utc_hour).ahead[:, 2]).sum() == hours_known


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('[[grid.tariff]]\nprice = 1\nfrom = "7:00"\nto = "22:00"', "no row covers 00:00 on a Monday"),
        ("[[grid.tariff]]\nprice = 1\n[[grid.tariff]]\nprice = 2", "tariff[0]: later rows cover all"),
        ('[[grid.tariff]]\nprice = 1\nto = "25:00"', "tariff[0]: '25:00' is not a time of day"),
        ('[[grid.tariff]]\nprice = 1\ndays = "Holiday"', "`holidays` under [grid]"),
        ('[[grid.tariff]]\ndays = "Mon"', "neither a price nor an export_price"),
        ("[[grid.tariff]]\nprices = 1", "did you mean 'price'"),
        ("export_price_factor = 1\n[[grid.tariff]]\nexport_price = 1", "leave out export_price_factor"),
        ('holidays = "DE-XX"', "grid.holidays: no public holidays are known"),
        ('day_ahead_timezone = "CEST"', "grid.day_ahead_timezone: 'CEST' is not a time zone"),
    ],
)
def test_faults_name_the_row_or_key(lines, message):
    top = 'name = "a"\ntimezone = "UTC"\nstep_minutes = 60\nunbalance_cost_per_kwh = 5\n'
    with pytest.raises(InputError, match=re.escape(message)):
        parse_site(f"{top}[grid]\nimport_limit_kw = 9\nexport_limit_kw = 9\n{lines}")
