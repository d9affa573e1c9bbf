"""The past jobs of `gridhelm train --from-database`."""

import json
from datetime import timedelta

from gridhelm.storage.database import parse_url
from gridhelm_training.demo import START
from gridhelm_training.sent_jobs import read_sent_jobs
from tests.lifecycle.test_sent_history import SQLITE, send
from tests.sites import grid, site

HOUR = timedelta(hours=1)
DEPOT = site(grid(), flexible_loads=[{"name": name, "max_kw": 11} for name in ("car", "van")], name="depot")


def call(hour, **jobs):
    """Each job is its kWh and the hour of its deadline."""
    named = {
        n: {"energy_kwh": kwh, "deadline": (START + due * HOUR).isoformat()} for n, (kwh, due) in jobs.items()
    }
    request = json.dumps({"flexible_loads": named})
    return 60 * hour, {"request": request, "in_profile": True, "flexible_kw": 0.0 if jobs else None}


def past_jobs(url, earlier=None):
    jobs = read_sent_jobs(parse_url(url), DEPOT, earlier)
    return [(n, (start - START) / HOUR, (due - START) / HOUR, kwh) for n, start, due, kwh in jobs.to_numpy()]


def test_the_calls_of_a_visit_make_one_job(database_url):
    calls = [
        call(0, car=(2000, 6)),
        call(0, car=(20, 6), removed=(5, 9)),  # A correction.
        call(1, car=(15, 6), van=(30, 9)),
        call(2, car=(15.5, 8), van=(20, 9)),  # The driver will leave later.
        call(3),
        call(4, van=(10, 9)),  # The charger was silent.
        call(5, car=(8, 12)),  # Another car, before the first was due.
        call(6, car=(25, 14)),  # And at once a third.
        call(15, car=(3, 14)),
    ]
    send(database_url, calls, DEPOT)
    assert past_jobs(database_url) == [
        ("car", 0, 5, 20),
        ("van", 1, 9, 30),
        ("car", 5, 6, 8),
        ("car", 6, 14, 25),
    ]


def test_a_jobs_file_is_extended_and_no_job_counts_twice():
    send(SQLITE, [call(0)], DEPOT)
    assert past_jobs(SQLITE) == []
    send(SQLITE, [call(1, car=(20, 6))], DEPOT)
    earlier = read_sent_jobs(parse_url(SQLITE), DEPOT).assign(energy_kwh=21.0)
    send(SQLITE, [call(2, car=(9, 6), van=(4, 5)), call(7, car=(5, 9))], DEPOT)
    assert past_jobs(SQLITE, earlier) == [("car", 1, 6, 21), ("van", 2, 5, 4), ("car", 7, 9, 5)]


def test_a_job_with_no_deadline_leaves_a_step_after_its_last_call():
    def spare(hour, energy_kwh):
        request = json.dumps({"flexible_loads": {"car": {"energy_kwh": energy_kwh, "worth_per_kwh": 0.1}}})
        return 60 * hour, {"request": request, "in_profile": True, "flexible_kw": 0.0}

    send(SQLITE, [spare(1, 20), spare(2, 15), spare(3, 15), call(4), call(6, car=(5, 9))], DEPOT)
    jobs = read_sent_jobs(parse_url(SQLITE), DEPOT).fillna({"worth_per_kwh": -1})
    found = [
        ((start - START) / HOUR, (end - START) / HOUR, *rest) for _, start, end, *rest in jobs.to_numpy()
    ]
    assert found == [(1, 4, 20, 0.1), (6, 9, 5, -1)]
