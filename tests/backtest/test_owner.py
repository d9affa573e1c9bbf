import json
from datetime import timedelta

import pytest

from gridhelm.errors import InputError
from gridhelm_training.backtest import payback, report, tables
from gridhelm_training.backtest.payback import Quote, compare_sizes, with_capacity
from gridhelm_training.backtest.policies import named_policies
from gridhelm_training.backtest.run import backtest
from gridhelm_training.baselines import self_consumption_policy
from gridhelm_training.ems import EXACT
from tests.backtest.histories import START, billed, timeline
from tests.sites import battery, grid, site


@pytest.fixture(scope="module")
def over_the_months_turn():
    """Two hours of February and two of March. The battery carries 20 kWh of PV into the second."""
    charges = [{"floor_kw": 15}, {"name": "march", "price_per_kw": 2, "months": [3], "floor_kw": 1}]
    plant = billed(battery(wear_cost_per_kwh=0.1), charges=charges, currency="EUR")
    rows = [(0, 20, 1, 0.5), (50, 0, 1, 0.5), (10, 0, 1, 0.5), (5, 0, 1, 0.5)]
    policies = {"ours": self_consumption_policy(plant), **named_policies(plant, [], ["no-battery"])}
    return backtest(timeline(plant, rows, start=START - timedelta(hours=2)), policies)


def test_the_bill_by_month_and_part_and_the_peaks(over_the_months_turn):
    document = json.loads(tables.as_json(over_the_months_turn))
    ours = document["policies"]["ours"]
    months = {month: {k: v for k, v in parts.items() if v} for month, parts in ours["months"].items()}
    assert months == {
        "2025-02": {"grid": 30, "wear": 2, "demand": 10 * (30 - 15), "demand_floors": 150},
        "2025-03": {"grid": 15, "demand": 2 * (10 - 1), "demand_floors": 150 + 2},
    }
    assert ours["peaks_kw"] == {"peak": {"2025-02-28": 30, "2025-03-31": 10}, "march": {"2025-03-31": 10}}
    assert (ours["cost"], ours["bill"]) == (215, 517)
    # Without the battery, 20 kWh are sold at 0.5 and bought at 1, and the peak is 20 kW higher.
    assert document["savings"]["no-battery"] == pytest.approx(
        {"amount": 208, "percent": 20800 / 725, "stored_value": 0, "penalties": 0}
    )
    assert "2 of 2 periods were run only in part" in document["notes"][0]


def test_text_and_page_lead_with_the_bill_and_leave_regret_for_later(over_the_months_turn):
    for text in (tables.as_text(over_the_months_turn), report.as_html(over_the_months_turn)):
        said = [
            "the bill is 517.00 EUR",
            "saves 208.00 EUR (28.7%) against no battery",
            "by month",
            "Peak of",
            "Regret",
        ]
        places = [text.index(words) for words in said]
        assert places == sorted(places)


def test_a_loss_is_called_a_loss_and_a_penalty_is_not_called_money():
    plant = site(grid(), battery())
    policies = named_policies(plant, [], ["no-battery", "self-consumption"])
    rows = [(0, 20, 1, 0), (10, 0, 1, 0)]
    text = tables.as_text(backtest(timeline(plant, rows, outages=[1]), policies, bound=False))
    assert (
        "the bill is 0.00.\nIt LOSES 10.00 against the inverter's own rule. That counts 10.00 for less"
        in text
    )
    assert "are priced at 100.00, against 0.00 with the inverter's own rule." in text


def test_sizes_scale_every_battery_and_its_power():
    pair = site(grid(), battery(), battery("small", capacity_kwh=50, charge_limit_kw=10))
    for power_kw, expected in [(None, [(20, 10, 10), (10, 2, 10)]), (6, [(20, 4, 4), (10, 2, 2)])]:
        scaled = with_capacity(pair, 30, power_kw).batteries
        assert [(b.capacity_kwh, b.charge_limit_kw, b.discharge_limit_kw) for b in scaled] == expected


def test_payback_counts_a_part_periods_peak_once_a_month_and_leaves_wear_out(monkeypatch):
    monkeypatch.setattr(payback, "day_one_policy", self_consumption_policy)
    plant = billed(battery(discharge_limit_kw=100, charge_limit_kw=100, wear_cost_per_kwh=0.5))
    history = timeline(plant, [(0, 20, 1, 0), (30, 0, 1, 0)] + [(0, 0, 1, 0)] * 22)
    found = compare_sizes(history, history.stretches(), Quote([40, 10], 300, fixed_price=1000), EXACT)
    savings = [0, 10 * 365.25 + 10 * 10 * 12, 20 * 365.25 + 20 * 10 * 12]
    assert found.table["saving_per_year"].tolist() == pytest.approx(savings)
    assert found.table["payback_years"].tolist()[1:] == pytest.approx([4000 / savings[1], 13000 / savings[2]])
    assert found.as_text().split()[-1] == "1.34"
    assert "scaled up from 1 days" in found.notes[0]


@pytest.mark.parametrize(
    ("quote", "message"),
    [(([-5], 1), "--kwh: -5"), (([5], float("nan")), "--price-per-kwh"), ((range(30), 1), "at most 20")],
)
def test_a_bad_quote_is_named(quote, message):
    with pytest.raises(InputError, match=message):
        Quote(*quote)
