"""The past week that the model sees is what the site has sent, whoever received it and in whatever order."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from benchmarks.serving import wait_until
from gridhelm.dispatch.dispatcher import Dispatcher
from tests.api.support import PLANT, body, codes, decide, running, service_of


@pytest.fixture
def past(monkeypatch):
    """Gives the hours of a day that the model knows at 23:00, each with its load and PV."""
    observations, grounds = [], Dispatcher.grounds
    monkeypatch.setattr(
        Dispatcher,
        "grounds",
        lambda self, seen, *rest: observations.append(seen) or grounds(self, seen, *rest),
    )

    def ask(client, day="2027-01-21") -> dict:
        client.post("/dispatch?dry_run=true", json=body(timestamp=f"{day}T23:00:00Z")).raise_for_status()
        hours = enumerate(observations[-1].past[-23:, :2].tolist())
        return {
            hour: (load, None if np.isnan(pv) else pv) for hour, (load, pv) in hours if not np.isnan(load)
        }

    return ask


def send(client, time: str, load_kw: float, **keys):
    decide(client, timestamp=f"2027-01-21T{time}Z", load_kw=load_kw, **keys)


def test_bunched_late_and_repeated_calls_do_not_skew_it_and_a_restart_keeps_it(tmp_path, database_url, past):
    expected = {8: (50, 30), 10: (150, 30), 11: (70, None)}
    with running(tmp_path, PLANT, database_url=database_url) as client:
        send(client, "10:30:00", 200)
        for second in (20, 10, 0, 0, 30, 40):
            send(client, f"10:00:{second:02}", 100 + second)
        send(client, "11:00:00", 70, pv_capped=True)
        send(client, "08:00:00", 50)
        assert past(client) == expected
    with running(tmp_path, database_url=database_url) as client:
        assert past(client) == expected


def test_a_correction_replaces_what_it_corrects_on_every_replica_and_after_a_restart(
    tmp_path, database_url, past
):
    expected = {9: (90, 30), 10: (100, 30), 11: (110, 30)}
    with (
        running(tmp_path, PLANT, database_url=database_url) as one,
        running(tmp_path, database_url=database_url) as two,
    ):
        for first, second, time, load_kw in [
            (one, one, "09", 90),
            (one, two, "10", 100),
            (two, one, "11", 110),
        ]:
            send(first, f"{time}:00:00", 999)
            send(second, f"{time}:00:00", load_kw)
        wait_until(lambda: past(one) == past(two) == expected)
        # Each has the other's wrong reading by now, or will get it with this one.
        send(one, "12:00:00", 120)
        send(two, "13:00:00", 130)
        expected |= {12: (120, 30), 13: (130, 30)}
        wait_until(lambda: len(past(one)) == len(past(two)) == 5)
        assert past(one) == past(two) == expected
    with running(tmp_path, database_url=database_url) as client:
        assert past(client) == expected


def test_a_backlog_is_in_it_from_the_first_request_after_a_restart(tmp_path, postgres, past, monkeypatch):
    monkeypatch.setattr("gridhelm.storage.spool.ROWS_PER_DELIVERY", 2)
    url, backlog = postgres.new_database(), {hour: (10 * hour, 30) for hour in range(10, 17)}
    with running(tmp_path, PLANT, database_url=url) as client:
        send(client, "09:00:00", 90)
    with ExitStack() as outage:
        outage.enter_context(postgres.stopped())
        with running(tmp_path, database_url=url) as client:
            for hour, (load_kw, _) in backlog.items():
                send(client, f"{hour}:00:00", load_kw)
        with running(tmp_path, database_url=url) as client:
            assert past(client) == backlog
            outage.close()
            wait_until(lambda: service_of(client).ledger.database_up)
            assert past(client) == {9: (90, 30)} | backlog


def test_a_wild_reading_draws_a_warning_and_a_usual_one_none(tmp_path):
    with running(tmp_path, PLANT) as client:
        for hour in range(72):
            stamp = (datetime(2027, 1, 18, 12, tzinfo=UTC) + timedelta(hours=hour)).isoformat()
            assert codes(decide(client, timestamp=stamp, load_kw=100 + hour % 24)) == set()
        (warning,) = decide(client, import_price=200, export_price=0.1)["warnings"]
        assert (warning["code"], warning["message"][:19]) == ("wild_reading", "import_price is 200")
        assert codes(decide(client)) == set()


def test_a_wandering_clock_does_not_wipe_it(tmp_path, past):
    with running(tmp_path, PLANT) as client:
        send(client, "10:00:00", 100)
        for year in range(2028, 2058):
            decide(client, timestamp=f"{year}-01-21T10:00:00Z", load_kw=400)
        send(client, "12:00:00", 60)
        assert past(client) == {10: (100, 30), 12: (60, 30)}


def test_dry_runs_and_refused_requests_leave_no_trace(tmp_path, past):
    with running(tmp_path, PLANT) as client:
        for query, hour, load_kw, status in [
            ("", 1, 10, 200),
            ("", 2, 20, 409),
            ("", 3, 1e6, 422),
            ("?dry_run=1", 4, 40, 200),
        ]:
            sent = body(timestamp=f"2027-01-21T0{hour}:00:00Z", load_kw=load_kw)
            assert (
                client.post(f"/dispatch{query}", json=sent, headers={"Idempotency-Key": "k"}).status_code
                == status
            )
        assert past(client) == {1: (10, 30)}


def test_replicas_learn_each_others_readings(tmp_path, database_url, past):
    with (
        running(tmp_path, PLANT, database_url=database_url) as one,
        running(tmp_path, database_url=database_url) as two,
    ):
        send(one, "09:00:00", 90)
        send(two, "10:00:00", 100)
        send(one, "11:00:00", 110)
        wait_until(lambda: len(past(one)) == len(past(two)) == 3)
        assert past(one) == past(two) == {9: (90, 30), 10: (100, 30), 11: (110, 30)}
