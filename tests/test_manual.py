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


def test_the_demo_answers_the_api_page(tmp_path):
    with serving(tmp_path) as server:
        assert [response.status_code for response in curls(ROOT / "docs" / "api.md", server)] == [200] * 4


def test_the_index_lists_every_page():
    index = PAGES[0].read_text(encoding="utf-8").partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if page.name not in index] == []


def test_the_integrators_path_leads_to_a_served_site(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "integration.md"
    (init, add, serve, _), (client_example,) = commands(page), blocks(page, "python")
    for words in (init, add):
        gridhelm(shlex.join(words))
    with serving(tmp_path, registry=serve[serve.index("--registry") + 1]) as server:
        (response,) = curls(page, server)
        exec(client_example.replace(EXAMPLE_URL, server.url), {})
    assert (response.json()["status"], response.json()["unbalance_kw"]) == ("optimal", 0)
    assert response.json()["batteries"]["battery"]["power_kw"] < 0
    assert "kW until" in capsys.readouterr().out


def test_a_home_is_registered_and_trained_from_its_exports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home, history, models = (
        ROOT / "docs" / f"{name}.md" for name in ("getting-started", "history", "models")
    )
    Path("site.toml").write_text(blocks(home, "toml")[0], encoding="utf-8")
    meter = pd.date_range("2024-01-08 00:15", periods=96 * 5, freq="15min", name="Timestamp")
    readings = synthetic_readings(meter[0].tz_localize("UTC"), len(meter), 15)
    pd.DataFrame(readings[:, :2] / 200, meter, ["Consumption", "Generation"]).to_csv("meter.csv")
    market = pd.date_range("2024-01-08", periods=24 * 5, freq="h", name="Datum von")
    pd.Series(15 * readings[::4, 2], market, name="Price [€/MWh]").to_csv(
        "market.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"
    )
    for words in [commands(home)[0], *commands(history)[:4], commands(models)[1] + TINY_OPTIONS.split()]:
        gridhelm(shlex.join(words))
    assert Path("registry/home/active.json").exists()


def test_help_loads_no_heavy_library():
    script = (
        "import sys, atexit, gridhelm.cli; atexit.register(lambda: print(*sys.modules)); gridhelm.cli.main()"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, "--help"], text=True).split()
    assert "typer" in printed
    assert not {"torch", "pyomo", "pandas", "numpy", "sqlalchemy"} & set(printed)
