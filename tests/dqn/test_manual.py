"""The manual's pages on MIP-DQN, the environment and the backtest say what the code does."""

import re
from pathlib import Path

import pytest

from gridhelm_training.dqn.settings import PRESETS, DqnSettings

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(("page", "policy"), [("gymnasium.md", "ppo"), ("backtest.md", "inverter")])
def test_the_example_runs(page, policy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    exec(code, names := {})
    result = names["found"].results[policy]
    assert result.faults == 0
    assert result.regret > 0


def test_the_table_of_settings_has_both_presets():
    page = (DOCS / "mip-dqn.md").read_text(encoding="utf-8").split("## The MIP")[0]
    rows = re.findall(r"^\| `(\w+)` \| (\S+) \| (\S+) \|", page, re.MULTILINE)
    assert [name for name, *_ in rows] == list(DqnSettings.model_fields)
    for column, preset in enumerate(("default", "authors"), start=1):
        listed = {row[0]: None if row[column] == "null" else row[column] for row in rows}
        assert DqnSettings.model_validate(listed) == PRESETS[preset]
