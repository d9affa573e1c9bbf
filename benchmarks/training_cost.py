"""The time and memory of `gridhelm train`, its worker processes included."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.case import Case, Figures
from benchmarks.serving import GRIDHELM
from gridhelm_training.history import write_history

SAMPLE_S = 0.5
LONGER = 10


def train(case: Case, settings: Sequence[str] = ()) -> Figures:
    return _measure(case, case.training_days, case.registry, settings)


def train_on_more_rows(case: Case, usual: Figures, settings: Sequence[str]) -> Figures:
    """On ten copies of the training days, 53 weeks apart."""
    copies = [case.training_days.shift(freq=pd.Timedelta(weeks=-53 * age)) for age in range(LONGER)]
    larger = _measure(case, pd.concat(copies[::-1]), case.scratch / "models-of-ten-years", settings)
    return {f"{name}, {LONGER}× rows ÷ usual": larger[name] / usual[name] for name in ("train s", "train MB")}


def _measure(case: Case, history: pd.DataFrame, registry: Path, settings: Sequence[str]) -> Figures:
    write_history(history, case.scratch / "training.csv")
    arguments = ["train", case.folder / "site.toml", case.scratch / "training.csv", "--registry", registry]
    arguments += [f"--set={setting}" for setting in settings]
    arguments += [f"--jobs={case.jobs_file}"] if case.jobs_file else []
    started, peak_bytes = time.perf_counter(), 0
    cpu_s: dict[int, float] = {}
    with psutil.Popen([*GRIDHELM, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
                cpu_s |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            time.sleep(SAMPLE_S)
    if process.returncode:
        raise SystemExit(f"{case.folder}: training failed")
    seconds = time.perf_counter() - started
    return {"train s": seconds, "train MB": peak_bytes / 1e6, "cores used": sum(cpu_s.values()) / seconds}
