"""The recipe of docs/architecture.md: a new kind is this one module and its registration.

Registering changes the product's classes, so it happens in a process of its own.
"""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import create_model

from gridhelm import assets
from gridhelm.assets.kind import Kind, Terms
from gridhelm.assets.offer import Offer, Span
from gridhelm.assets.records import SiteTable
from gridhelm.assets.words import Words, kw

DEAR_HOURS = range(12, 24)


class Flywheel(SiteTable):
    capacity_kwh: float
    friction_cost_per_hour: float


class FlywheelKind(Kind):
    """A store without losses or a power limit. Its reading and its set-point are one number each."""

    key = label = "flywheel"

    def cold(self, site):
        return {"flywheel": 0.0}

    def read(self, site, request):
        return {"flywheel": request.flywheel}

    def offers(self, site, state, hours):
        return [
            Offer(
                "wheel", Span((state.flywheel - site.flywheel.capacity_kwh) / hours, state.flywheel / hours)
            )
        ]

    def decide(self, site, state, points):
        return {"flywheel": points[0][1]}

    def points(self, site, decision):
        return [(True, decision.flywheel)]

    answered = points

    def advance(self, site, state, decision, hours):
        return {"flywheel": state.flywheel - hours * decision.flywheel}

    def costs(self, site, state, decision, hours):
        return {"wear": hours * site.flywheel.friction_cost_per_hour}

    def rated_kw(self, site):
        return Span(
            -site.flywheel.capacity_kwh / site.step_hours, site.flywheel.capacity_kwh / site.step_hours
        )

    def add_rows(self, m, site):
        m.wheel_now = m.parameter()
        m.wheel_kw = m.variable([0], m.steps, bounds=lambda *_: (None, None))
        m.wheel_kwh = m.variable([0], m.steps, bounds=lambda *_: (0, site.flywheel.capacity_kwh))
        for t in m.steps:
            before = m.wheel_kwh[0, t - 1] if t else m.wheel_now
            m.row("wheel_balance", m.wheel_kwh[0, t] == before - m.hours[t] * m.wheel_kw[0, t])
        friction = site.flywheel.friction_cost_per_hour * sum(m.hours.values())
        return Terms([[m.wheel_kw[0, t] for t in m.steps]], friction)

    def inputs(self, site, state, offers, horizon):
        return {"wheel_now": state.flywheel}

    def solved(self, first):
        return [(True, first("wheel_kw")[0])]

    def answer(self, case):
        return {"flywheel": case.decision.flywheel}

    def words(self, case):
        power_kw, [offer] = case.decision.flywheel, case.limits.by_kind[self.key]
        yield Words(
            "wheel",
            power_kw,
            offer.running,
            f"{'Slows' if power_kw > 0 else 'Spins up'} at {kw(power_kw)}",
            [],
        )


def register():
    """In the product: one entry in KINDS, and one field in each of these classes."""
    assets.KINDS = (*assets.KINDS, FlywheelKind())
    for path, name, field in (
        ("plant.site", "Site", Flywheel),
        ("plant.state", "State", float),
        ("plant.decision", "Decision", float),
        ("plant.request", "DispatchRequest", float),
        ("runtime.answer", "Answer", float),
    ):
        module = importlib.import_module(f"gridhelm.{path}")
        setattr(
            module, name, create_model(name, __base__=getattr(module, name), flywheel=(field | None, None))
        )


def train_and_serve(folder):
    register()
    import pandas as pd

    from gridhelm.registry.store import Registry
    from gridhelm_training.learners import choose_learner
    from gridhelm_training.pipeline import train
    from tests.api.support import as_toml, decide, running
    from tests.sites import grid, site

    works = site(grid(export_limit_kw=0), flywheel=Flywheel(capacity_kwh=20, friction_cost_per_hour=0.01))

    times = pd.date_range("2027-01-01", periods=24 * 8, freq="h", tz="UTC")
    prices = [0.5 if hour in DEAR_HOURS else 0.1 for hour in times.hour]
    history = pd.DataFrame(
        {"load_kw": 20.0, "pv_kw": 0.0, "import_price": prices, "export_price": 0.0}, times
    )
    trained = train(
        works,
        history,
        choose_learner("convex", "quick", {"forecast_updates": 1}),
        workers=1,
    )
    registry = Registry(folder)
    registry.put_site(as_toml(works))
    registry.activate(works.name, registry.publish(trained.training, trained.weights).version)
    with running(folder, data_dir=folder / "data") as client:
        answer = decide(client, works, load_kw=20, pv_kw=0, import_price=2, flywheel=15)
        stored = client.get(f"/decisions/{answer['id']}").json()
        explained = client.get(f"/decisions/{answer['id']}/explanation").json()
    return {"training": trained.training.model_dump(mode="json"), "stored": stored, "explained": explained}


def test_a_new_kind_is_trained_dispatched_stored_and_explained(tmp_path):
    subprocess.run([sys.executable, "-m", __name__, tmp_path], check=True, cwd=Path(__file__).parents[2])
    found = json.loads((tmp_path / "found.json").read_text())
    stored, validation = found["stored"], found["training"]["validation"]
    assert validation["bound"]["cost"] <= validation["model"]["cost"] + 1e-6 < validation["myopic"]["cost"]
    assert (stored["status"], stored["flywheel"], stored["grid_kw"]) == ("optimal", 15, 5)
    assert stored["cost"] == pytest.approx(2 * 5 + 0.01)
    assert found["explained"]["assets"][-1]["set_point"] == "Slows at 15 kW"


if __name__ == "__main__":
    (Path(sys.argv[1]) / "found.json").write_text(json.dumps(train_and_serve(Path(sys.argv[1]))))
