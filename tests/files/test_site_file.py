import re
from pathlib import Path

import pytest

from gridhelm.errors import InputError
from gridhelm.plant.layout import layout_of
from gridhelm.plant.site import Site
from gridhelm.plant.site_file import parse_site, read_site

TEXT = """name = "farm"
timezone = "Europe/Berlin"
step_minutes = 15
unbalance_cost_per_kwh = 5

[grid]
import_limit_kw = 30
export_limit_kw = 10

[[generators]]
name = "diesel"
max_kw = 40
cost_b = 0.3

[[batteries]]
name = "ess"
capacity_kwh = 100
charge_limit_kw = 25
discharge_limit_kw = 20
soc_min = 0.1
soc_max = 0.9
charge_efficiency = 0.95
discharge_efficiency = 0.96
"""


def test_defaults_and_derived_figures():
    site = parse_site(TEXT)
    (diesel,) = site.generators
    assert (site.reserve_kw, site.pv.curtailable, site.grid.export_price_factor) == (0, False, None)
    assert (diesel.min_kw, diesel.must_run, diesel.grid_forming, diesel.has_timers) == (0, False, True, False)
    assert (site.supply_kw, site.steps_per_day, site.whole_steps(31)) == (90, 96, 3)
    assert site.batteries[0].usable_kwh == pytest.approx(80)


def test_a_file_saved_by_notepad(tmp_path):
    (tmp_path / "site.toml").write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_site(tmp_path / "site.toml") == parse_site(TEXT)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "capacity_kwh",
            "capacity_kw",
            "unknown key 'batteries[0].capacity_kw'; did you mean 'capacity_kwh'?",
        ),
        ("[grid]", "[Grid]", "unknown key 'Grid'; did you mean 'grid'?"),
        ("[grid]", "[grid]\nreserve_kw = 5", "unknown key 'grid.reserve_kw'; it belongs at the top"),
        ("cost_b = 0.3", "", "'generators[0].cost_b' is missing"),
        ("[[batteries]]", "[batteries]", "batteries: write it as a table under [[batteries]]"),
        ("[grid]", "[[grid]]", "grid: write it as a table under [grid]"),
        ("0.3", "0,3", "(at line 13, column 11): 'cost_b = 0,3'"),
        ("0.9\n", "90\n", "batteries[0].soc_max: should be less than or equal to 1, not 90"),
        ("0.9\n", "0.1\n", "batteries[0]: soc_min (0.1) is not below soc_max (0.1)"),
        ("= 40", "= 40\nmin_kw = 41", "generators[0]: min_kw (41) is above max_kw (40)"),
        ("= 40", '= "40"', "generators[0].max_kw: should be a valid number, not '40'"),
        ("= 40", "= true", "generators[0].max_kw: should be a valid number"),
        ("= 40", "= nan", "generators[0].max_kw: should be a finite number"),
        ("= 30", "= -30", "grid.import_limit_kw: should be greater than or equal to 0"),
        ("= 15", "= 7", "step_minutes: 7 minutes do not divide a day"),
        ("= 15", "= 120", "step_minutes: should be less than or equal to 60"),
        ("Europe/Berlin", "Europe", "timezone: 'Europe' is not a time zone"),
        ("Europe/Berlin", "../Berlin", "timezone: '../Berlin' is not a time zone"),
        ("farm", "../farm", "name: use up to 64 letters"),
        ('"diesel"', '""', "generators[0].name: use 1 to 64"),
        ('"diesel"', '"ess"', "2 assets are named 'ess'"),
        pytest.param("= 40", "= " + "[" * 5000, "not valid TOML", id="deeply nested"),
        pytest.param("= 40", "= " + "9" * 5000, "not valid TOML", id="endless number"),
    ],
)
def test_faults_name_the_file_and_the_key(old, new, message):
    with pytest.raises(InputError, match=rf"farm\.toml: .*{re.escape(message)}"):
        parse_site(TEXT.replace(old, new), "farm.toml")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (b"#" * 1_000_001, "at most 1,000,000 bytes"),
    ],
    ids=["absent", "utf-16", "huge"],
)
def test_unreadable_files(tmp_path, content, message):
    if content:
        (tmp_path / "site.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_site(tmp_path / "site.toml")


def test_the_manual_lists_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "site-file.md").read_text(encoding="utf-8")
    layout, pages = layout_of(Site), (Path(__file__).parents[2] / "docs").glob("*.md")
    keys = set().union(*layout.values())
    everywhere = "".join(page.read_text(encoding="utf-8") for page in pages)
    assert set(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE)) <= keys
    assert not keys.difference(*layout, re.findall(r"`(\w+)`", everywhere))


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("allow_grid_charging", "; it belongs under [grid]"),
        ("colour", ""),
        ("grid_formin", "; did you mean 'grid_forming'?"),
    ],
)
def test_only_a_near_miss_is_offered_another_key(key, advice):
    with pytest.raises(InputError) as refusal:
        parse_site(f"[[batteries]]\n{key} = false")
    assert f"site file: unknown key 'batteries[0].{key}'{advice}" in str(refusal.value).splitlines()
