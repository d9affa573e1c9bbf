"""Makes the bundled demo's models again from synthetic history: `python -m gridhelm_training.demo`."""

import shutil
from datetime import UTC, datetime

import pandas as pd

from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm.plant.synthetic import synthetic_readings
from gridhelm.registry.store import DEMO_REGISTRY, Registry
from gridhelm_training.learners import choose_learner
from gridhelm_training.pipeline import train

START = datetime(2025, 1, 1, tzinfo=UTC)


def synthetic_history(site: Site, days: int = 365, seed: int = 0) -> pd.DataFrame:
    steps = days * site.steps_per_day
    index = pd.date_range(START, periods=steps, freq=f"{site.step_minutes}min", name="timestamp")
    return pd.DataFrame(synthetic_readings(START, steps, site.step_minutes, seed), index, list(SERIES))


def remake_demo() -> None:
    registry = Registry(DEMO_REGISTRY)
    site = registry.site("demo")
    history = synthetic_history(site)
    models = [train(site, history, choose_learner(name), progress=True) for name in ("convex", "mip-dqn")]
    shutil.rmtree(DEMO_REGISTRY / site.name / "versions", ignore_errors=True)
    (DEMO_REGISTRY / site.name / "active.json").unlink(missing_ok=True)
    manifests = [registry.publish(model.training, model.weights) for model in models]
    registry.activate(site.name, manifests[0].version)


if __name__ == "__main__":
    remake_demo()
