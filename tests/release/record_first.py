"""How `recorded/first` was made, from synthetic readings. It stands for what users have, so it never changes.

PYTHONPATH=CHECKOUT_OF_1c32209 python -m tests.release.record_first CHECKOUT_OF_1c32209
"""

import shutil
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from app.plant.synthetic import synthetic_readings

from tests.release.ems import FIRST, Ems
from tests.release.recording import Recorder, history_lines, later, shown, write_lines

START = datetime(2026, 4, 6, tzinfo=UTC)


def make_registry(recorder: Recorder, checkout: Path) -> None:
    """The bundled demo has both kinds of model."""
    registry, learned = recorder.registry, recorder.scratch / "learned.csv"
    shutil.copytree(checkout / "models" / "demo", registry / "demo")
    shutil.copy(registry / "demo" / "site.toml", FIRST.files / "demo.toml")
    lines = history_lines(START, 30, synthetic_readings(START, 48 * (FIRST.learned_days + 7), 30, seed=11))
    write_lines(FIRST.files / "history.csv", lines)
    write_lines(learned, lines[: 1 + 48 * FIRST.learned_days])
    recorder.run("train", FIRST.files / "works.toml", learned, "--preset", "quick", "--registry", registry)


def make_decisions(client, _) -> dict:
    """Both models, calls inside a step, a start ordered twice, a forecast, a key, capped PV, a shortage."""
    demo, works = Ems(FIRST, client, "demo"), Ems(FIRST, client, "works")
    for readings in demo.week[:3]:
        demo.step(readings)
    client.post("/models/demo/v2-439b5a3b/activate").raise_for_status()
    for readings in demo.week[3:6]:
        demo.step(readings)
    evening = works.week[36:48]
    works.call(evening[0] | {"load_kw": 700})
    works.step(later(evening[0], 20) | {"load_kw": 705})
    forecast = [{key: each[key] for key in ("timestamp", "import_price")} for each in evening[2:]]
    works.step(evening[1] | {"forecast": forecast})
    works.step(later(evening[2], 600) | {"pv_capped": True})
    works.step(evening[4] | {"load_kw": 900, "grid": {"available": False}})
    for readings in evening[5:11]:
        works.step(readings)
    works.call(later(evening[11], 900), {"Idempotency-Key": "stored"})
    return shown(client, ("demo", "works"))


def make_spooled(client) -> dict:
    works = Ems(FIRST, client, "works")
    calls = enumerate(works.week[60:63])
    return {"spooled": [works.call(readings, {"Idempotency-Key": f"spooled-{n}"}) for n, readings in calls]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        recorder = Recorder(FIRST, "app", Path(scratch))
        make_registry(recorder, Path(sys.argv[1]))
        recorder.record_databases(make_decisions, make_spooled)
        models = recorder.each_model()
        recorder.write_costs({f"{site}/{name}": ems.net_cost_of_week(name) for site, name, ems in models})
