"""No set-point follows a forecast that cannot be right, and a true spike is acted on."""

from datetime import UTC, datetime, timedelta

import pytest

from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.registry.store import Registry
from tests.api.support import PLANT, body, codes, decide, publish, running, set_points

NOON = datetime(2027, 1, 21, 12, tzinfo=UTC)
FLAT = [0.2] * 12


@pytest.fixture(scope="module", params=["day one", "trained", "a week known"])
def client(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    ranges = {"load_kw": (50, 150), "pv_kw": (0, 60), "import_price": (0.1, 0.4)}
    publish(Registry(folder), PLANT, ranges=ranges if request.param == "trained" else None)
    with running(folder) as client:
        for hour in range(-50, -3) if request.param == "a week known" else ():
            decide(client, timestamp=(NOON + timedelta(hours=hour)).isoformat())
        yield client


@pytest.fixture
def ahead(monkeypatch):
    """The forecast that the critic was last given."""
    seen, grounds = [], Dispatcher.grounds
    monkeypatch.setattr(Dispatcher, "grounds", lambda *given: seen.append(given[1]) or grounds(*given))
    return lambda column: [round(value, 6) for value in seen[-1].ahead[:, column].tolist() if value == value]


def ask(client, values, series="import_price", first_hour=1, **keys):
    forecast = [
        {"timestamp": (NOON + timedelta(hours=hour)).isoformat(), series: value}
        for hour, value in enumerate(values, first_hour)
    ]
    return client.post("/dispatch?dry_run=true", json=body(forecast=forecast, **keys)).json()


@pytest.mark.parametrize("wild", [200, -200])
def test_a_point_in_the_wrong_unit_changes_no_set_point(client, wild):
    answer = ask(client, [0.2, wild, *FLAT[2:]])
    assert set_points(answer) == set_points(ask(client, FLAT))
    assert codes(answer) == {"wild_forecast"}
    assert f"import_price of {wild} at 2027-01-21T14:00:00Z" in answer["warnings"][0]["message"]


@pytest.mark.parametrize("values", [[200], [200, 180, 4, 210]])
def test_a_series_in_the_wrong_unit_is_left_out_whole(client, ahead, values):
    answer = ask(client, values)
    assert ahead(2) == ahead(3) == []
    assert set_points(answer) == set_points(ask(client, []))


@pytest.mark.parametrize("times", [10, 20])
def test_a_true_spike_is_charged_for(client, times):
    answer = ask(client, [0.2 * times, *FLAT], ess={"soc": 0.2})
    assert "wild_forecast" not in codes(answer)
    assert answer["batteries"]["ess"]["power_kw"] < -50


def test_the_evenings_prices_count_while_the_price_now_is_0(client, ahead):
    ask(client, [0, 0.01, 0.45], import_price=0)
    assert ahead(2) == [0, 0.01, 0.45]


def test_a_load_beyond_all_supply_and_all_that_was_seen_is_left_out(client, ahead, request):
    ask(client, [120, 4000, 130, 120, 120], "load_kw")
    nothing_seen = request.node.callspec.params["client"] == "day one"
    assert ahead(0) == [120, 4000 if nothing_seen else 120, 130, 120, 120]


@pytest.mark.parametrize(("first_hour", "warned"), [(-24, True), (-12, True), (-11, False), (365 * 24, True)])
def test_a_forecast_that_cannot_be_used_draws_a_warning(client, first_hour, warned):
    assert ("forecast_unused" in codes(ask(client, FLAT, first_hour=first_hour))) == warned
