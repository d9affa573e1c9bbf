"""What is remembered of a site's past weeks: call by call, and read again in bulk."""

import math
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gridhelm.assets.past import KEPT_DAYS, PastJobs, load_key
from gridhelm.runtime.past import Past, Recollection
from gridhelm.storage.calls import Call, Place, StoredCalls, noted_columns
from gridhelm.storage.tables import MS_PER_DAY as DAY
from gridhelm.storage.tables import MS_PER_HOUR as HOUR
from gridhelm.storage.tables import MS_PER_MINUTE as MINUTE
from tests.sites import site
from tests.storage.rows import row

NOON, SECOND, NAN = 20_000 * DAY + 12 * HOUR, 1000, math.nan
HOURLY = site()


def call(time_ms, load_kw=0.0, *, jobs=(), named=(), **keys):
    columns = {"time_ms": time_ms, "load_kw": load_kw, "in_profile": True, "valid_ms": MINUTE}
    return row(f"{time_ms} {keys}", **columns | noted_columns(dict(named), jobs) | keys)


def car(due_ms, energy_kwh=10.0, name="car"):
    return name, due_ms / SECOND, energy_kwh


def remembered(rows):
    recollection = Recollection.empty(HOURLY)
    for each in rows:
        recollection = recollection.after(Call.of(each, HOURLY))
    return recollection.recent


def series(rows, name="load_kw", now_ms=NOON):
    return remembered(rows).weeks(now_ms)[0].series[name]


def jobs(rows):
    return PastJobs(*remembered(rows).weeks(NOON)[0].jobs.T)


def test_the_weeks_end_with_the_step_before_this_one():
    recent = remembered(call(NOON - hours * HOUR, hours) for hours in range(800, -1, -1))
    weeks, last_week = recent.weeks(NOON + HOUR // 2)
    assert_array_equal(weeks.series["load_kw"], np.arange(24 * KEPT_DAYS, 0, -1))
    assert_array_equal(last_week[:, 0], np.arange(168, 0, -1))
    assert len(recent.means) == KEPT_DAYS + 1, "older days make room"


def test_a_burst_of_calls_weighs_no_more_than_its_share_of_the_step():
    burst = [call(NOON - HOUR + SECOND * second, 100) for second in range(0, 900, 10)]
    assert series(burst + [call(NOON - quarters * HOUR // 4, 0) for quarters in (3, 2, 1)])[-1] == 25


def test_with_many_calls_the_mean_of_the_step_is_learned():
    """A 2 kW hob from 11:05 to 11:11, on 0.3 kW."""
    calls = [call(NOON - HOUR + SECOND * s, 0.3 + 2 * (300 <= s < 660)) for s in range(0, 3600, 10)]
    assert_allclose(series(calls)[-1], 0.5, rtol=1e-6)


def test_a_reading_that_is_not_to_be_learned_leaves_the_rest():
    calls = [call(NOON - HOUR, 10, pv_kw=3, pv_capped=True), call(NOON - HOUR // 2, 20, pv_kw=8)]
    assert [series(calls, name)[-1] for name in ("load_kw", "pv_kw")] == [15, 8]


def test_a_reading_in_the_same_second_corrects_the_first():
    calls = [call(NOON - HOUR, 9999), call(NOON - HOUR + 400, 10), call(NOON - HOUR // 2, 20)]
    assert series(calls)[-1] == 15


def test_earlier_readings_are_those_of_this_step_before_this_minute():
    recent = remembered(call(NOON + minutes * MINUTE, minutes) for minutes in (-1, 0, 7, 20))
    assert_array_equal(recent.earlier_in_step(NOON + 20 * MINUTE + 30 * SECOND)[:, 0], [0, 7])


def test_an_outage_and_a_kinds_own_series_are_means_too():
    calls = [
        call(NOON - 2 * HOUR, grid_available=True),
        call(NOON - HOUR, grid_available=True, named={"tank_c": 40}),
        call(NOON - HOUR // 4, grid_available=False, named={"tank_c": 60}),
    ]
    assert_array_equal(series(calls, "grid_available")[-3:], [NAN, 1, 0.75])
    assert_array_equal(series(calls, "tank_c")[-3:], [NAN, NAN, 45])


def test_a_job_counts_once_as_it_first_was_though_it_pauses_and_its_deadline_creeps():
    sent = [
        [car(NOON)],
        [],
        [car(NOON + 40 * MINUTE, 7)],
        [car(NOON + 80 * MINUTE, 5)],
        [car(NOON + DAY, 30)],
    ]
    found = jobs(call(NOON - (9 - hour) * HOUR, jobs=each) for hour, each in enumerate(sent))
    assert found.start_h.tolist() == [(NOON - 9 * HOUR) / SECOND, (NOON - 5 * HOUR) / SECOND]
    assert (found.energy_kwh.tolist(), set(found.load_key)) == ([10, 30], {load_key("car")})


def random_calls(rng):
    """Over six weeks, with bursts, gaps and corrections."""
    time_ms, calls = NOON - 42 * DAY, []
    while time_ms < NOON:
        due = [car(time_ms // every * every + every, rng.random(), f"car{every}") for every in (DAY, 2 * DAY)]
        calls.append(
            call(
                time_ms,
                rng.random(),
                jobs=[each for each in due if rng.random() < 0.8],
                named={"tank_c": rng.random()} if rng.random() < 0.5 else {},
                pv_capped=rng.random() < 0.3,
                grid_available=rng.choice([True, False, None]),
                created_ms=len(calls),
            )
        )
        time_ms += rng.choice([0, 300, 10 * SECOND, MINUTE, 7 * MINUTE, HOUR, 5 * HOUR])
    return calls


@pytest.mark.parametrize("seed", range(2))
def test_a_restart_reads_the_same_from_the_database_and_the_spool(store, seed):
    rng = random.Random(seed)
    calls = random_calls(rng)
    mixed = rng.sample(calls, len(calls))
    store.add_to_database(mixed[50:])
    for now_ms in (NOON, NOON - 12 * HOUR, calls[-40].time_ms + 1):
        with store.engine.connect() as connection:
            past = Past.read(StoredCalls(connection, "test", mixed[:60]), HOURLY, now_ms)
        kept = remembered(each for each in calls if each.time_ms < now_ms)
        read = past.before(Place(now_ms, now_ms)).recent
        (weeks, _), (expected, _) = read.weeks(now_ms), kept.weeks(now_ms)
        np.testing.assert_equal(dict(weeks.series), dict(expected.series))
        assert_array_equal(weeks.jobs, expected.jobs)
        assert_array_equal(read.earlier_in_step(now_ms), kept.earlier_in_step(now_ms))
        assert len(weeks.jobs) > KEPT_DAYS
