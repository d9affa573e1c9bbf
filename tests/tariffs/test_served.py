"""Tiers, a ratchet, fees and a reward, from the request to the summary and the page's words."""

from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
import sqlalchemy as sa

from gridhelm_training.sent_history import read_sent_history
from gridhelm_training.simulation import request_for
from gridhelm_training.timeline import Timeline
from tests.api.support import body, decide, running, service_of
from tests.sites import battery, charge, grid, site, state

TIERS = [{"up_to_kw": 20, "price": 100}, {"up_to_kw": 50, "price": 400}, {"price": 900}]
CHARGES = [charge("tiered", tiers=TIERS, mean_of_days=3), charge("ratchet", ratchet_share=0.5)]
FEES = [{"fee": 0.1}, {"fee": 0.3, "from": "12:00", "to": "14:00"}]
SHOP = site(grid(demand_charges=CHARGES, tariff=FEES, export_price_factor=0.5), name="shop")


def send(client, day, load_kw, of=SHOP, **more):
    sent = {"timestamp": f"2027-{day}:00:00Z", "load_kw": load_kw, "pv_kw": 0, "import_price": 1} | more
    return decide(client, of, **sent)


def test_the_service_counts_days_and_months_and_the_summary_agrees(tmp_path):
    days = {"01-29T10": 45, "01-29T11": 30, "01-30T10": 12, "01-31T10": 9, "02-01T00": 6, "02-01T11": 30}
    with running(tmp_path, SHOP) as client:
        answers = [send(client, day, load_kw) for day, load_kw in days.items()]
        summary = client.get("/sites/shop/summary?since=2027-01-29&until=2027-02-02").json()
    assert [each["costs"]["demand"] for each in answers] == pytest.approx([450, 0, 0, 300, 225, 75])
    assert answers[3]["demand_meter"]["day_peaks_kw"] == {"tiered": [0, 45, 12, 0]}
    assert answers[5]["demand_meter"]["month_peaks_kw"]["ratchet"][:3] == [6, 45, 0]
    assert [(each["name"], each["peak_kw"], each["cost"]) for each in summary["peaks"]] == [
        ("ratchet", 45, 450),
        ("tiered", 22, 400),
        ("ratchet", 30, 300),
        ("tiered", 10, 100),
    ]
    # With nothing to control, the inverter's rule has the same bill.
    total, paid = summary["total"], 1050 + 1.1 * sum(days.values())
    assert (total["paid"], total["baseline_cost"]) == pytest.approx((paid, paid))


@pytest.mark.parametrize("restarts", [False, True])
def test_a_ratchet_is_billed_in_a_gap_whether_or_not_the_service_ran(tmp_path, restarts):
    with running(tmp_path, SHOP) as client:
        send(client, "01-29T10", 45)
        answer = None if restarts else send(client, "03-02T10", 30)
    if restarts:
        with running(tmp_path, SHOP) as client:
            answer = send(client, "03-02T10", 30)
    assert (answer["demand_meter"]["peak_kw"]["ratchet"], answer["costs"]["demand"]) == (22.5, 75)


def test_the_plan_and_the_page_say_which_tier_is_aimed_for_and_add_the_fee_once(tmp_path):
    forecast = [{"timestamp": f"2027-01-04T{hour}:00:00Z", "import_price": 2} for hour in (12, 13, 14)]
    sent = body(
        SHOP, timestamp="2027-01-04T11:00:00Z", load_kw=10, pv_kw=0, import_price=1, forecast=forecast
    )
    sent.pop("export_price", None)
    with running(tmp_path, SHOP) as client:
        answer = client.post("/dispatch?plan=true", json=sent).json()
        words = client.get(f"/decisions/{answer['id']}/explanation").json()["peaks"][0]
        history = read_sent_history(
            sa.make_url(service_of(client).settings.database_url.get_secret_value()), SHOP
        )
    assert [row["import_price"] for row in answer["plan"][:4]] == pytest.approx([1.1, 2.3, 2.3, 2.1])
    assert [row["export_price"] for row in answer["plan"][:4]] == pytest.approx([0.5, 1, 1, 1])
    assert answer["plan_summary"]["tiers"] == {"tiered": {"up_to_kw": 20, "price": 100}}
    assert "mean of the 3 highest days" in words
    assert "The plan aims for the tier up to 20 kW" in words
    assert history["import_price"].tolist() == pytest.approx([1])


def test_a_history_gets_its_fee_once_and_is_sent_without_it():
    plant = site(grid(tariff=FEES, day_ahead_prices=True))
    index = pd.date_range("2027-01-04 11:00", periods=4, freq="h", tz=UTC)
    frame = pd.DataFrame({"load_kw": 1, "pv_kw": 0, "import_price": [1, 2, 3, 4], "export_price": 0}, index)
    history = Timeline.from_history(plant, frame)
    observation = history.observation(0)
    assert [observation.now[2], *observation.ahead[:3, 2]] == pytest.approx([1.1, 2.3, 3.3, 4.1])
    sent = request_for(plant, history.enter(state(plant), 0, 4), observation)
    assert [sent.import_price, *(each["import_price"] for each in sent.forecast)] == pytest.approx(
        [1, 2, 3, 4]
    )


def test_a_reward_is_in_the_answer_the_summary_the_saving_and_the_words(tmp_path):
    store, start = (
        site(grid(export_limit_kw=0), battery(), name="store"),
        datetime(2027, 7, 14, 16, tzinfo=UTC),
    )
    window = {"from": start.isoformat(), "until": (start + timedelta(hours=1)).isoformat()}
    offer = {"reward_below_kw": 60, "reward_per_kwh": 2}
    with running(tmp_path, store) as client:
        full = {"batteries": {"ess": {"soc": 1}}}
        answer = send(client, "07-14T16", 80, store, limits_ahead=[window | {"grid": offer}], **full)
        total = client.get("/sites/store/summary?since=2027-07-14&until=2027-07-15").json()["total"]
        words = client.get(f"/decisions/{answer['id']}/explanation").json()
        refused = client.post(
            "/dispatch", json=body(store, limits_ahead=[window | {"grid": {"reward_per_kwh": 2}}])
        )
    assert (answer["grid_kw"], answer["costs"]["demand_response"], answer["cost"]) == (30, -60, -30)
    assert (total["costs"]["demand_response"], total["paid"], total["baseline_cost"]) == (-60, -30, -30)
    assert "Demand response earns 60" in words["prices"]
    assert "pays 2" in words["limits_ahead"][0]
    assert (refused.status_code, "give both" in refused.text) == (422, True)
