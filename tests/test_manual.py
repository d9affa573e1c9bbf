"""The manual's examples run, its commands and options exist, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer.main

from benchmarks.serving import serving
from gridhelm.cli import cli
from gridhelm.plant.synthetic import synthetic_readings
from tests.lifecycle.support import TINY_OPTIONS, gridhelm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE_URL = "http://127.0.0.1:8000"


def blocks(page: Path, language: str = "(?:sh)?") -> list[str]:
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [code for marked, code in found if re.fullmatch(language, marked)]


def commands(page: Path) -> list[list[str]]:
    """The words after `gridhelm`, up to a comment or a redirection."""
    lines = [line for code in blocks(page) for line in code.replace("\\\n", "").splitlines()]
    return [shlex.split(re.split(r" [#>&]", line)[0])[1:] for line in lines if line.startswith("gridhelm ")]


def curls(page: Path, server) -> list:
    responses = []
    for code in blocks(page):
        if code.startswith("curl"):
            words = shlex.split(code)
            path = next(word for word in words if word.startswith(EXAMPLE_URL)).removeprefix(EXAMPLE_URL)
            body = words[words.index("-d") + 1] if "-d" in words else None
            responses.append(server.client.request("POST" if body else "GET", path, content=body))
    return responses


def test_every_command_and_option_exists():
    shown = [words for page in PAGES for words in commands(page)]
    assert len(shown) > 20
    for words in shown:
        command = typer.main.get_command(cli)
        while hasattr(command, "commands"):
            command, words = command.commands[words[0]], words[1:]
        known = {name for parameter in command.params for name in parameter.opts}
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_demo_answers_the_api_page_and_the_client_example(tmp_path, capsys):
    (client_example,) = blocks(ROOT / "docs" / "integration.md", "python")
    with serving(tmp_path) as server:
        assert [response.status_code for response in curls(ROOT / "docs" / "api.md", server)] == [200] * 4
        exec(client_example.replace(EXAMPLE_URL, server.url), {})
    assert "kW until" in capsys.readouterr().out


def write_lookalike_exports():
    meter = pd.date_range("2019-01-07 00:15", periods=96 * 7, freq="15min", name="Timestamp")
    readings = synthetic_readings(meter[0].tz_localize("UTC"), len(meter), 15)
    columns = ["Overall_Consumption_Calc_kW", "Generation_kW"]
    pd.DataFrame(readings[:, :2] / 50, meter, columns).to_csv("aew_site_a.csv")
    market = pd.date_range("2024-01-08", periods=24 * 7, freq="h", name="Datum von")
    pd.Series(15 * readings[::4, 2], market, name="Deutschland/Luxemburg [€/MWh]").to_csv(
        "smard_prices_2024.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"
    )


def test_getting_started_leads_to_a_served_site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lookalike_exports()
    page = ROOT / "docs" / "getting-started.md"
    init, add, serve, *preparing, train, _slow_backtest = commands(page)
    for words in (init, add):
        gridhelm(shlex.join(words))
    with serving(tmp_path, registry=serve[serve.index("--registry") + 1]) as server:
        (response,) = curls(page, server)
    assert (response.json()["status"], response.json()["unbalance_kw"]) == ("optimal", 0)
    assert response.json()["batteries"]["battery"]["power_kw"] < 0
    for words in [*preparing, train + TINY_OPTIONS.split()]:
        gridhelm(shlex.join(words))


def test_help_loads_no_heavy_library():
    script = (
        "import sys, atexit, gridhelm.cli; atexit.register(lambda: print(*sys.modules)); gridhelm.cli.main()"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, "--help"], text=True).split()
    assert "typer" in printed
    assert not {"torch", "pyomo", "pandas", "numpy", "sqlalchemy"} & set(printed)
