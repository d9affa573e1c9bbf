import csv
import io
import json
import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from gridhelm.cli import cli
from gridhelm.errors import InputError
from gridhelm.registry.store import DEMO_REGISTRY, Registry
from gridhelm_training.backtest import report, tables
from gridhelm_training.backtest.run import backtest
from gridhelm_training.baselines import self_consumption_policy
from gridhelm_training.demo import synthetic_history
from gridhelm_training.history import write_history
from tests.backtest.histories import timeline
from tests.sites import battery, grid, site

DEMO = Registry(DEMO_REGISTRY)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_history(synthetic_history(DEMO.site("demo"), days=2), tmp_path / "history.csv")

    def command(options, *more):
        files = [str(DEMO_REGISTRY / "demo" / "site.toml"), "history.csv"]
        arguments = [
            "backtest",
            *files,
            "--workers",
            "1",
            "--until",
            "2025-01-01T03:00",
            *options.split(),
            *more,
        ]
        return CliRunner().invoke(cli, arguments, catch_exceptions=False)

    return command


def test_every_output_tells_the_same(run, tmp_path):
    done = run("--json a.json --csv a.csv --steps-csv steps.csv --html a.html --registry", str(DEMO_REGISTRY))
    version, document = DEMO.active_version("demo"), json.loads((tmp_path / "a.json").read_text())
    costs = {name: result["cost"] for name, result in document["policies"].items()}
    assert list(costs) == [version, "no-battery", "self-consumption", "myopic", "mpc"]
    assert document["bound"] <= min(costs.values())
    assert pd.read_csv("a.csv", index_col="policy")["cost"].to_dict() == pytest.approx(
        costs | {"bound": document["bound"]}
    )
    assert pd.read_csv("steps.csv").groupby("policy")["cost"].sum().to_dict() == pytest.approx(costs)
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert all(f"{cost:,.2f}" in text for cost in costs.values() for text in (done.stdout, page))
    assert f"Training of {version}" in page
    assert not re.search(r"^<(script|link)[^>]*(src|href)=", page, re.MULTILINE)
    assert all(f"{version} was trained on 100% of this period" in text for text in (done.stderr, page))


def test_a_what_if_is_labelled_in_every_summary(run, tmp_path):
    done = run("--policy myopic --pv-noise 0.1 --pv-forecast-error 0 --json a.json --csv a.csv --html a.html")
    texts = [(tmp_path / f"a.{kind}").read_text(encoding="utf-8") for kind in ("json", "csv", "html")]
    assert all("10% noise" in text and "TRUE FUTURE" in text for text in (done.stderr, *texts))
    assert "Regret" not in done.stdout


def test_with_no_model_day_one_leads_and_realistic_readings_are_the_default(run):
    realistic, exact = (
        run(f"--policy model --policy no-battery {more}").stdout for more in ("", "--exact-readings")
    )
    assert "With gridhelm the bill is" in realistic
    assert "3 calls a step, readings one call old, 4% noise, SOC in whole percent" in realistic
    assert "1 call a step, exact readings" in exact


def test_payback_writes_a_row_for_each_size(run):
    site_file = DEMO_REGISTRY / "demo" / "site.toml"
    options = (
        "history.csv --until 2025-01-01T03:00 --workers 1 --kwh 200 --kwh 50 --price-per-kwh 2 --csv a.csv"
    )
    done = CliRunner().invoke(cli, ["payback", str(site_file), *options.split()], catch_exceptions=False)
    assert pd.read_csv("a.csv", index_col="capacity_kwh")["price"].to_dict() == {0: 0, 50: 100, 200: 400}
    assert "payback, years" in done.stdout


def test_the_bound_alone(run):
    assert run("--policy bound --html a.html --steps-csv a.csv").stdout.split()[-3:-1] == ["bound", "Cost"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--csv history.csv", "named twice"),
        ("--csv a --json a", "named twice"),
        ("--html nowhere/a.html", "folder that exists"),
        ("--model v1", "needs a --registry"),
        ("--calls 0", "calls a step are from 1"),
        ("--reading-noise 4", "0.04 for 4%"),
        ("--exact-readings --reading-noise 0.1", "needs --realistic-readings"),
        ("--policy actor", "needs a MIP-DQN model"),
        ("--registry empty", "no active model of site 'demo'"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(run, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run(options)
    assert [path.name for path in tmp_path.iterdir()] == ["history.csv"]


def test_names_stay_text_in_the_page_and_in_a_spreadsheet():
    plant = site(grid(), battery("</script><blink>"), currency="<blink>")
    found = backtest(timeline(plant, [(5, 0, 1, 0)]), {"=1+1<blink>": self_consumption_policy(plant)})
    assert "<blink>" not in report.as_html(found, {"<blink>": {"<blink>": [1.0]}})
    for text in (tables.as_csv(found), tables.steps_as_csv(found)):
        assert list(csv.reader(io.StringIO(text)))[1][0] == "'=1+1<blink>"
