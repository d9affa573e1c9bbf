"""What is kept of a history, and what is expected from it."""

from datetime import UTC, datetime

import numpy as np
import pytest

from gridhelm.dispatch.estimate.experience import Experience, PastJobs
from gridhelm.dispatch.estimate.outlook import clock_hours
from gridhelm.plant.state import SOME_MONDAY
from gridhelm_training.convex.experience import experience_of
from tests.backtest.histories import timeline
from tests.sites import at, grid, load, site

DEPOT = site(grid(), load(), load("van"))


def learned(of, days, start=SOME_MONDAY, stretches=None, **events):
    history = timeline(of, np.ones((days * of.steps_per_day, 4)), start=start, **events)
    return Experience.from_weights(experience_of(history, stretches or history.stretches()).as_weights())


def expected(experience, hour, *, busy_h=(0, 0), loads=("car", "van")):
    """In each of four scenarios, the jobs of the coming 20 hours: start, deadline, kWh and kW."""
    past = PastJobs(experience, dict.fromkeys(loads, 11.0), scenarios=4)
    found = past.arrivals(clock_hours(DEPOT, at(hour)), 1.0, 20.0, np.array(busy_h, float))
    table = np.column_stack(
        [found.jobs.start_h, found.jobs.deadline_h, found.jobs.energy_kwh, found.jobs.max_kw]
    )
    return [table[found.scenario == each].tolist() for each in range(4)]


@pytest.mark.parametrize("step_minutes", [60, 15])
def test_outages_are_counted_by_the_local_hour_at_which_they_begin(step_minutes):
    of, hour = site(grid(), step_minutes=step_minutes, timezone="Africa/Johannesburg"), 60 // step_minutes
    rows = [row for day in (1, 4) for row in range((24 * day + 17) * hour, (24 * day + 20) * hour)]
    found = learned(of, 10, outages=rows)
    assert found.outage_hours.tolist() == [3, 3]
    assert np.flatnonzero(found.outages_per_hour).tolist() == [18, 19, 20]
    assert found.outages_per_hour.argmax() == 19
    assert found.outages_per_hour.sum() == pytest.approx(2 / 10, rel=0.2)


def test_nothing_is_learned_from_rows_that_are_held_out():
    found = learned(DEPOT, 4, stretches=[range(48)], outages=[60], jobs=[("car", range(50, 55), 9.0)])
    assert (len(found.clock_h), len(found.jobs), len(found.outage_hours)) == (48, 0, 0)


def test_working_days_expect_the_jobs_of_working_days():
    jobs = [("car", range(24 * day + 8, 24 * day + 17), 30.0) for day in range(21) if day % 7 < 5]
    experience = learned(DEPOT, 21, jobs=jobs)
    assert expected(experience, 24 * 22 + 2) == [[[6, 15, 30, 11]]] * 4
    assert expected(experience, 24 * 26 + 2) == [[]] * 4
    assert expected(experience, 24 * 27 + 22) == [[[10, 19, 30, 11]]] * 4


def test_no_job_is_expected_at_a_load_that_is_busy_or_gone():
    jobs = [
        (name, range(24 * day + 8, 24 * day + 17), kwh)
        for day in range(7)
        for name, kwh in [("car", 30.0), ("van", 50.0)]
    ]
    experience, van_alone = learned(DEPOT, 7, jobs=jobs), [[[6, 15, 50, 11]]] * 4
    assert expected(experience, 24 * 8 + 2, busy_h=(7, 0)) == van_alone
    assert expected(experience, 24 * 8 + 2, busy_h=(0,), loads=["van"]) == van_alone


def test_jobs_keep_their_local_hour_across_a_clock_change():
    of = site(grid(), load(), timezone="Europe/Berlin")
    jobs = [("car", range(7, 10), 5.0), ("car", range(54, 57), 5.0)]
    found = learned(of, 3, start=datetime(2025, 3, 29, tzinfo=UTC), jobs=jobs)
    assert (found.jobs[:, :2] % 24).tolist() == [[8, 11], [8, 11]]
