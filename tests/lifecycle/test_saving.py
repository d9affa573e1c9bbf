"""The saving against the inverter's own rule: by hand, against the backtest, and however it was stored."""

import html
import random
import re
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
import sqlalchemy as sa
from pydantic_core import to_json

from gridhelm.dispatch.dispatcher import Grounds
from gridhelm.dispatch.order import Order
from gridhelm.plant.physics import step
from gridhelm.plant.request import DispatchRequest
from gridhelm.runtime.answer import build_answer
from gridhelm.runtime.intake import Intake
from gridhelm.runtime.past import Recollection
from gridhelm.storage.tables import baseline_spans
from gridhelm_training.backtest.run import backtest
from gridhelm_training.baselines import self_consumption_policy
from gridhelm_training.demo import synthetic_history
from gridhelm_training.timeline import Timeline
from tests.api.support import body, codes, decide, running, service_of
from tests.lifecycle.support import gridhelm
from tests.sites import CURTAILABLE, battery, charge, decision, generator, grid, load, site

START = datetime(2021, 1, 30, tzinfo=UTC)
LINK = grid(export_price_factor=0.5)
HOME = site(LINK, battery(), currency="EUR")
_numbers = count()


def at(hours: float) -> datetime:
    return START + timedelta(hours=hours)


def order(client, of, hours, soc=0.0, *, sent=(), price=0.2, load_kw=20, pv_kw=0, **powers_kw):
    """Stores a call with hand-made set-points. The grid takes the rest."""
    service, keys = service_of(client), {"ess": {"soc": soc}} if of.batteries else {}
    readings = {"timestamp": at(hours), "load_kw": load_kw, "pv_kw": pv_kw, "import_price": price}
    text = to_json(body(of, **readings | keys | dict(sent)))
    served = service.fleet.sites[of.name]
    call = Intake.read(served, DispatchRequest.model_validate_json(text), text.decode(), None)
    drawn_kw = sum(kw if name == "car" else -kw for name, kw in powers_kw.items())
    made = decision(of, load_kw - pv_kw + drawn_kw if of.grid else 0, pv_kw, **powers_kw)
    modes = dict.fromkeys(made.battery_kw, "hold")
    given = Order(battery_kw=made.battery_kw, modes=modes, grid_band=None, follower=None)
    dispatch = served.dispatcher._dispatch(call.state, made, step(of, call.state, made), "optimal", {}, given)
    answer = build_answer(f"d{next(_numbers)}", served, call.state, dispatch, [])
    row = call.row(
        answer,
        call.observe(Recollection.empty(of).recent)[0],
        Grounds(),
        dispatch,
        replica="",
        recent=Recollection.empty(of).recent,
    )
    service.ledger.store.add_to_database([row])


def summary(client, **query):
    response = client.get("/sites/test/summary", params=query)
    assert response.status_code == 200, response.text
    return response.json()


def figures(total, *names):
    return pytest.approx([total[name] for name in names], abs=1e-6)


@pytest.mark.parametrize("calls_per_hour", [1, 4, 30])
def test_buying_cheap_for_a_dear_hour_saves_the_spread_at_any_call_rate(tmp_path, calls_per_hour):
    with running(tmp_path, HOME) as client:
        for share in (call / calls_per_hour for call in range(calls_per_hour)):
            order(client, HOME, share, 0.2 * share, price=0.1, ess=-20)
            order(client, HOME, 1 + share, 0.2 * (1 - share), price=0.5, ess=20)
        total = summary(client)["total"]
    assert figures(total, "paid", "baseline_cost", "stored_value", "saving") == [4, 12, 0, 8]


def test_energy_left_in_the_battery_is_valued_at_both_ends(tmp_path):
    """At one price, holding the charge saves and loses nothing, in any part of the time."""
    with running(tmp_path, HOME) as client:
        for hour in (22, 23, 24):
            order(client, HOME, hour, 0.9)
        whole, last_hours = summary(client), summary(client, since=at(22.5).isoformat())
    assert figures(whole["total"], "paid", "baseline_cost", "stored_value", "saving") == [12, 0, 12, 0]
    assert [day["saving"] for day in whole["days"] + last_hours["days"]] == pytest.approx([0] * 4, abs=1e-9)


def test_what_the_battery_gains_while_the_ems_is_silent_is_no_saving(tmp_path):
    with running(tmp_path, HOME) as client:
        order(client, HOME, 0, 0.1)
        order(client, HOME, 9, 0.9)
        assert summary(client)["total"]["saving"] == pytest.approx(0, abs=1e-9)


def test_the_meter_gives_the_real_cost_unless_it_reads_watts(tmp_path):
    with running(tmp_path, HOME) as client:
        order(client, HOME, 0, sent={"grid": {"power_kw": 25}})
        order(client, HOME, 1, sent={"grid": {"power_kw": 25_000}})
        total = summary(client)["total"]
    assert figures(total, "cost", "paid", "baseline_cost", "saving") == [8, 9, 8, -1]


def test_a_shaved_peak_counts_and_one_that_the_period_began_with_does_not(tmp_path):
    works = site(grid(export_price_factor=0.5, demand_charges=[charge()]), battery())
    with running(tmp_path, works) as client:
        # The rule empties the battery in the first hour, and meets the second with none.
        order(client, works, 46, 0.2, sent={"grid": {"peak_kw": {"peak": 30}}})
        order(client, works, 47, 0.2, load_kw=60, ess=20)
        order(client, works, 48, 0.0, load_kw=45, sent={"grid": {"peak_kw": {"peak": 50}}})
        found, under_way = summary(client), summary(client, until=at(47.25).isoformat())
    assert [day["saving"] for day in found["days"]] == pytest.approx([200, 0])
    assert [(each["peak_kw"], each["baseline_kw"]) for each in found["peaks"]] == [(40, 60), (50, 50)]
    assert under_way["total"]["saving"] == pytest.approx(200)


def test_a_peak_from_a_gap_is_no_loss_and_a_wrong_one_is_no_saving(tmp_path):
    works = site(grid(export_price_factor=0.5, demand_charges=[charge()]))
    with running(tmp_path, works) as client:
        for hour, peak_kw in ((0, 0), (5, 90), (6, 35)):
            order(client, works, hour, sent={"grid": {"peak_kw": {"peak": peak_kw}}})
            assert summary(client)["total"]["saving"] == pytest.approx(0, abs=1e-6)


def test_a_lone_wild_load_is_no_peak_that_was_shaved(tmp_path):
    works = site(grid(import_limit_kw=1000, export_price_factor=0.5, demand_charges=[charge()]))
    with running(tmp_path, works) as client:
        for hour, load_kw in enumerate((20, 2000, 20)):
            decide(client, works, timestamp=at(hour).isoformat(), load_kw=load_kw, pv_kw=0)
        (peak,) = summary(client)["peaks"]
    assert (peak["peak_kw"], peak["baseline_kw"]) == (20, 20)


def test_a_car_that_waits_saves_the_spread_and_what_it_misses_is_a_penalty_and_no_saving(tmp_path):
    depot = site(LINK, load())

    def job(kwh, due):
        return {"flexible_loads": {"car": {"energy_kwh": kwh, "deadline": at(due)}}}

    with running(tmp_path, depot) as client:
        order(client, depot, 0, sent=job(10, 2), price=0.5, load_kw=0, car=0)
        order(client, depot, 1, sent=job(10, 2), price=0.1, load_kw=0, car=10)
        assert figures(summary(client)["total"], "paid", "baseline_cost", "saving") == [1, 5, 4]
        order(client, depot, 2, sent=job(9, 3), price=0.3, load_kw=0, car=0)
        order(client, depot, 3, price=0.3, load_kw=0)
        total = summary(client, since=at(2).isoformat())["total"]
    assert figures(total, "cost", "penalties", "paid", "baseline_cost", "saving") == [90, 90, 0, 2.7, 0]


@pytest.mark.parametrize(
    "of",
    [
        site(grid(import_limit_kw=900, export_price_factor=0.5, demand_charges=[charge()]), CURTAILABLE,
             battery(charge_efficiency=0.9, wear_cost_per_kwh=0.1), timezone="Asia/Kolkata"),
        site(generator(max_kw=900, min_kw=400, cost_c=9, start_cost=5), CURTAILABLE,
             battery(capacity_kwh=900, discharge_limit_kw=600)),
    ],
    ids=["business", "island"],
)  # fmt: skip
def test_the_baseline_is_the_backtests(tmp_path, of):
    history = synthetic_history(of, 3) * [1, 4, 1, 1]
    history.index = history.index + timedelta(minutes=30 * (of.timezone != "UTC"))
    with running(tmp_path, of) as client:
        for time, row in history.iterrows():
            hours, prices = (time - START) / timedelta(hours=1), {"export_price": row["export_price"]}
            readings = {"load_kw": row["load_kw"], "pv_kw": row["pv_kw"], "price": row["import_price"]}
            order(client, of, hours, sent=prices, **readings)
        total = summary(client)["total"]
    played = backtest(Timeline.from_history(of, history), {"rule": self_consumption_policy(of)}, bound=False)
    assert total["baseline_costs"] == pytest.approx(played.results["rule"].costs.model_dump())


def test_orders_that_are_not_followed_are_noticed_and_no_saving_is_claimed(tmp_path):
    with running(tmp_path, HOME) as client:
        for hour in range(4 * 24):
            dear, is_trial = hour % 2, hour < 12
            soc = 0.5 if is_trial else 0.5 + 0.2 * dear
            order(client, HOME, hour, soc, price=0.5 if dear else 0.1, ess=20 if dear else -20)
        trial, whole = summary(client, until="2021-01-31"), summary(client)
    assert (trial["total"]["saving"], codes(trial)) == (None, {"orders_not_followed"})
    assert [day["saving"] is None for day in whole["days"]] == [True, False, False, False]
    assert whole["total"]["saving"] == pytest.approx(sum(day["saving"] for day in whole["days"][1:]))
    assert "on 1 of these 4 days" in whole["warnings"][0]["message"]


def test_the_saving_is_the_same_whenever_it_was_stored_and_outlives_prune(tmp_path, database_url):
    works, rng = site(grid(export_price_factor=0.5, demand_charges=[charge()]), battery()), random.Random(0)
    calls = [
        (hours, 0.5, {"load_kw": rng.uniform(0, 60), "pv_kw": rng.uniform(0, 60), "price": rng.random()})
        for hours in sorted(rng.uniform(0, 110) for _ in range(110))
    ]
    with running(tmp_path / "at once", works) as client:
        for hours, soc, keys in calls:
            order(client, works, hours, soc, **keys)
        expected = summary(client)["days"]
    with running(tmp_path, works, database_url=database_url) as client:
        service, (late,) = service_of(client), rng.sample(calls[:30], 1)
        for number, (hours, soc, keys) in enumerate([*(each for each in calls if each is not late), late]):
            order(client, works, hours, soc, **keys)
            if number % 18 == 0:
                client.portal.call(service.keeper.keep_all)
        for _ in range(2):
            days = summary(client)["days"]
            for name in ("baseline_cost", "saving"):
                assert [day[name] for day in days] == pytest.approx([day[name] for day in expected])
            client.portal.call(service.keeper.keep_all)
        with service.ledger.store.engine.connect() as connection:
            assert connection.scalar(sa.select(sa.func.count()).select_from(baseline_spans)) == 5
        gridhelm(f"prune --before {at(36).isoformat()} --yes --database-url {database_url}")
        cut, *kept = summary(client)["days"]
    assert (kept, cut["hours"] <= 12, cut["baseline_cost"] is None) == (days[2:], True, False)


def test_a_saving_that_takes_long_is_left_out_with_a_word(tmp_path, monkeypatch):
    monkeypatch.setattr("gridhelm.runtime.saving.keeper.store_next_span", lambda *_: False)
    with running(tmp_path, HOME) as client:
        for day in range(5):
            order(client, HOME, 24 * day)
        found = summary(client)
    assert (found["total"]["paid"], found["total"]["saving"], codes(found)) == (20, None, {"saving_pending"})


def test_the_owners_report_gives_the_month_in_an_owners_words(tmp_path):
    works = site(grid(export_price_factor=0.5, demand_charges=[charge("<b>", floor_kw=30)]), battery())
    with running(tmp_path, works) as client:
        order(client, works, 46, 0.2)
        order(client, works, 47, 0.2, load_kw=60, ess=20)
        order(client, works, 48, 0.0, load_kw=99)
        page = client.get("/sites/test/report?month=2021-01")
        statuses = [
            client.get(f"/sites/test/report?month={each}").status_code for each in ("2021-03", "1/21")
        ]
    assert statuses == [404, 422]
    assert 'filename="test-2021-01.html"' in page.headers["content-disposition"]
    text = " ".join(html.unescape(re.sub("<[^>]*>", " ", page.text)).split())
    for words in (
        "With gridhelm the bill is 412.00. It saves 200.00 (32.7%) against the inverter's own rule.",
        "Grid energy 12.00 12.00 Demand charges 100.00 300.00",
        "<b>, 1 Jan to 31 Jan 23:00 on 31 Jan 40 kW 60 kW",
    ):
        assert words in text
    assert not re.search(r"regret|reward|\bv\d|model|http", page.text, re.IGNORECASE)


def test_energy_for_a_job_with_no_deadline_counts_at_its_worth(tmp_path):
    """The rule takes all 10 kWh at 0.2. The real car takes 6 at 0.1, and goes without 4, worth 0.25 each."""
    of = site(LINK, load())
    with running(tmp_path, of) as client:
        sent = {"flexible_loads": {"car": {"energy_kwh": 10, "worth_per_kwh": 0.25}}}
        order(client, of, 0, sent=sent, load_kw=0, price=0.2, car=0)
        order(client, of, 1, sent=sent, load_kw=0, price=0.1, car=6)
        total = summary(client)["total"]
    assert figures(total, "paid", "baseline_cost", "stored_value", "saving") == [0.6, 2, -1, 0.4]
