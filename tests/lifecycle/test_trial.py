"""A trial beside the present controller: `backtest --from-database`."""

import json
from pathlib import Path

import pytest

from gridhelm.errors import InputError
from tests.api.support import as_toml, decide, running
from tests.lifecycle.support import gridhelm
from tests.lifecycle.test_saving import at
from tests.sites import battery, charge, generator, grid, load, site

WORKS = site(
    grid(export_price_factor=0.5, demand_charges=[charge()]),
    battery(wear_cost_per_kwh=0.01),
    generator(start_cost=5),
    load(),
    currency="EUR",
)
BACKTEST = "backtest site.toml --from-database --database-url sqlite:///decisions.db --workers 1"


def test_the_backtest_stands_beside_what_the_meter_showed(tmp_path):
    """The present controller fills the battery, runs the engine and the car, and empties the battery."""
    with running(tmp_path, WORKS) as client:
        for hours, soc, engine_kw, owed_kwh, meter_kw in [
            (0, 0.5, 0, 0, 44),
            (0.5, 0.6, 0, 0, 40),
            (1, 0.7, 15, 10, 15),
            (2, 0.7, 0, 0, None),
            (3, 0.6, 0, 0, 20),
        ]:
            decide(
                client,
                WORKS,
                timestamp=at(hours).isoformat(),
                load_kw=20,
                pv_kw=0,
                ess={"soc": soc},
                gen={"power_kw": engine_kw},
                grid={} if meter_kw is None else {"power_kw": meter_kw},
                flexible_loads={"car": {"energy_kwh": owed_kwh, "deadline": at(3).isoformat()}},
            )
    Path("site.toml").write_text(as_toml(WORKS))
    text = gridhelm(f"{BACKTEST} --policy day-one --json out.json --html out.html")
    found = json.loads(Path("out.json").read_text())
    measured, ours = found["policies"]["measured"], found["policies"]["day-one"]
    expected = {"grid": 0.2 * (42 + 15 + 10 + 20), "demand": 420, "fuel": 4.5, "starts": 5, "wear": 0.1}
    assert {part: cost for part, cost in measured["costs"].items() if cost} == pytest.approx(expected)
    assert measured["stored_value"] == pytest.approx(10 * (0.2 - 0.01))
    saving = measured["bill"] - measured["stored_value"] - ours["bill"] + ours["stored_value"]
    assert found["savings"]["measured"]["amount"] == pytest.approx(saving)
    for words in ("With gridhelm the bill is", "against the present controller", "in 25% of the steps"):
        assert words in text


def test_a_backtest_needs_one_source(tmp_path):
    Path("site.toml").write_text(as_toml(WORKS))
    for line, words in [
        ("backtest site.toml", "or pass --from-database"),
        (f"{BACKTEST} a.csv", "leave out"),
    ]:
        with pytest.raises(InputError, match=words):
            gridhelm(line)
