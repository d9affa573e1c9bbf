import re
import shlex
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from gridhelm.cli import cli
from gridhelm.errors import InputError
from gridhelm.plant.site_file import parse_site, read_site
from tests.files.builders import every, write


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gridhelm(line):
    result = CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("template", ["home", "business", "island", "lodge", "store", "norway"])
def test_each_template_is_a_site(tmp_path, template):
    gridhelm(f"init sites/a.toml --template {template} --name mill --timezone Asia/Kolkata")
    site = read_site(tmp_path / "sites" / "a.toml")
    assert (site.name, site.timezone) == ("mill", "Asia/Kolkata")
    assert (site.grid is None) == (site.reserve_kw > 0) == (template in ("island", "lodge"))


@pytest.mark.parametrize("template", ["home", "business"])
def test_a_templates_examples_can_be_switched_on(tmp_path, template):
    gridhelm(f"init --template {template}")
    text = re.sub(r"^# (\[\[|\w+ = )", r"\1", (tmp_path / "site.toml").read_text(), flags=re.MULTILINE)
    site = parse_site(text)
    assert [row["price"] for row in site.grid.tariff] == [0.22, 0.34]
    assert (len(site.grid.demand_charges), site.batteries[0].backup_soc) == (1, 0.3)
    assert site.flexible_loads[0].name in ("car", "bay1")


def test_init_never_overwrites(tmp_path):
    mine = write(tmp_path, "# mine", "site.toml")
    with pytest.raises(InputError, match="exists already"):
        gridhelm("init")
    assert mine.read_text() == "# mine"


@pytest.mark.parametrize("option", ["--timezone Nowhere", "--name 'a\"b'"])
def test_init_writes_nothing_for_a_bad_option(tmp_path, option):
    with pytest.raises(InputError, match=option[2:6]):
        gridhelm(f"init {option}")
    assert list(tmp_path.iterdir()) == []


def test_a_site_file_needs_no_training_library():
    script = (
        "import sys; sys.modules.update(pandas=None, torch=None); from gridhelm.cli import cli; "
        "cli(['init'], standalone_mode=False); cli(['check', 'site.toml'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.count("Site home: 15-minute steps") == 2


def test_from_exports_to_a_checked_history(tmp_path):
    gridhelm("init")
    write(tmp_path, every(60, [500, 1500] * 60, start="2024-01-15 01:00"), "meter.csv")
    write(tmp_path, "from,to,price\n06:00,18:00,0.4\n18:00,06:00,0.2", "tariff.csv")
    gridhelm("import site.toml meter.csv --as load_kw --column value --unit Wh --stamps end --into h.csv")
    with pytest.raises(InputError, match="no column 'import_price'"):
        gridhelm("check site.toml h.csv")
    gridhelm("import site.toml tariff.csv --as import_price --unit per_kWh --time-of-use --into h.csv")
    assert gridhelm("check site.toml h.csv").splitlines()[1:] == [
        "480 complete steps (5.0 days), from 2024-01-15 00:00 to 2024-01-20 00:00 (UTC).",
        "No gaps.",
        "load_kw: lowest 0.50, mean 1.00, peak 1.50 kW; 120.00 kWh",
        "pv_kw: no such column, so 0",
        "import_price: lowest 0.2, mean 0.3, highest 0.4 EUR per kWh",
        "export_price: lowest 0.06, mean 0.09, highest 0.12 EUR per kWh",
        "warning: only 5.0 days of readings; a model learns better from months",
        "Ready to train.",
    ]
    gridhelm("import site.toml meter.csv --as load_kw --column value --unit kWh --stamps end --into h.csv")
    with pytest.raises(InputError, match="in watts"):
        gridhelm("check site.toml h.csv")


def test_check_tells_of_outages_and_jobs(tmp_path):
    gridhelm("init")
    with (tmp_path / "site.toml").open("a") as site:
        site.write('[[grid.tariff]]\nprice = 0.3\n[[flexible_loads]]\nname = "car"\nmax_kw = 7')
    write(tmp_path, every(60, [1, 2] * 60), "meter.csv")
    write(tmp_path, every(60, [1] * 30 + [0] * 2 + [1] * 60 + [0] * 4), "mains.csv")
    write(tmp_path, "in,out,kWh\n2024-01-15 18:10,2024-01-16 06:10,20", "visits.csv")
    gridhelm("import site.toml meter.csv --as load_kw --unit kW --into h.csv")
    gridhelm("import site.toml mains.csv --as grid_available --into h.csv")
    gridhelm("import site.toml visits.csv --as jobs --unit kWh --load car --into jobs.csv")
    report = gridhelm("check site.toml h.csv --jobs jobs.csv")
    assert (
        "out for 5.0% of the time; outages: 2, typically 3 hours, the longest 4 hours from 2024-01-18 20:00"
        in report
    )
    assert "96 steps with an empty cell count as available" in report
    assert "Incomplete" not in report
    assert (
        "car: 1, typically 20.0 kWh within 12.0 hours, most often starting in the hour from 18:00" in report
    )
