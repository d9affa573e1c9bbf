"""The order that stands is that of the site's last stored answer, whoever gave it."""

import pytest

from benchmarks.serving import wait_until
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.runtime.answer import Answer
from gridhelm.runtime.past import MOST_CALLS
from tests.api.support import PLANT, body, decide, running


@pytest.fixture
def standing(monkeypatch):
    """Gives the order that a dry run at that time is decided against."""
    made, grounds = [], Dispatcher.grounds
    monkeypatch.setattr(Dispatcher, "grounds", lambda *given: made.append(grounds(*given)) or made[-1])

    def ask(client, time: str):
        client.post("/dispatch?dry_run=true", json=body(timestamp=f"2027-01-21T{time}Z")).raise_for_status()
        left = made[-1].standing
        return left and (left.valid_from, left.order.battery_kw, left.order.grid_band)

    return ask


def order(client, time: str, **keys):
    answer = Answer.model_validate(decide(client, timestamp=f"2027-01-21T{time}Z", **keys))
    return (
        answer.valid_from,
        {name: each.power_kw for name, each in answer.batteries.items()},
        answer.grid_band,
    )


def test_it_is_the_last_at_or_before_the_request_while_recent_and_a_restart_keeps_it(tmp_path, standing):
    with running(tmp_path, PLANT) as client:
        assert standing(client, "09:00:00") is None
        late = order(client, "10:30:00")
        order(client, "10:00:00", load_kw=480)
        corrected = order(client, "10:00:00")
        decide(client, timestamp="2099-01-21T10:00:00Z")
        expected = {
            "09:59:00": None,
            "10:00:00": corrected,
            "10:29:00": corrected,
            "10:45:00": late,
            "11:00:00": late,
            "13:00:00": None,
        }
        assert {time: standing(client, time) for time in expected} == expected
    with running(tmp_path) as client:
        assert {time: standing(client, time) for time in expected} == expected


def test_one_that_has_left_memory_comes_from_the_database(tmp_path, standing):
    with running(tmp_path, PLANT) as client:
        orders = [order(client, f"10:{minute:02}:00") for minute in range(MOST_CALLS + 5)]
        assert standing(client, "10:02:30") == orders[2]
        assert standing(client, "10:59:00") == orders[-1]


def test_replicas_agree_on_it_with_the_database_up_or_down(tmp_path, postgres, standing):
    url = postgres.new_database()
    with running(tmp_path, PLANT, database_url=url) as one, running(tmp_path, database_url=url) as two:
        order(two, "09:59:00")
        first = order(one, "10:00:00")
        wait_until(lambda: standing(two, "10:01:00") == first)
        with postgres.stopped():
            second = order(two, "10:01:00")
            wait_until(lambda: standing(one, "10:02:00") == second)
