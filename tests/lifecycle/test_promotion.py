"""Models here are rules whose cost can be worked out by hand."""

import json
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from gridhelm.dispatch.algorithms import CRITICS
from gridhelm.registry.manifest import Score, Training, TrainingData, Validation
from gridhelm_training.demo import START
from gridhelm_training.pipeline import Trained
from gridhelm_training.promotion import Promotion, doubts
from tests.api.support import as_toml
from tests.lifecycle.support import corrupt
from tests.sites import battery, decision, generator, grid, site


def plant(fuel_price=3, *more):
    return site(grid(), generator(cost_b=fuel_price), *more)


class SteadyGenerator:
    """With 10 kW of load at a price of 1, an hour costs 10 + power × (fuel price − 1)."""

    def __init__(self, of, weights):
        self.site, self.power_kw = of, float(weights["power_kw"][0])

    def context(self, observation, state, noted):
        return {"nothing": np.zeros(0)}

    def plan(self, state, context, solve_limits):
        chosen = decision(self.site, gen=self.power_kw, grid_kw=10 - self.power_kw)
        return SimpleNamespace(decision=chosen, proved=True)

    def value_per_kwh(self, *_):
        return {}


@pytest.fixture(autouse=True)
def _steady_models(monkeypatch):
    monkeypatch.setitem(CRITICS, "steady", SteadyGenerator)


def model(power_kw, learned_days=(0, 2), of=None):
    score, period = Score(cost=0, unbalance_kwh=0), tuple(START + timedelta(day) for day in learned_days)
    training = Training(
        algorithm="steady",
        seed=0,
        settings={},
        data=TrainingData(fingerprint="", rows=0, periods=[period], ranges={}),
        validation=Validation(days=0, model=score, myopic=score, bound=score),
        curves={},
        trained_for=of or plant(),
    )
    return Trained(training, {"power_kw": np.array([power_kw], float)})


def offer(registry, new, force=False, meanwhile=lambda: None):
    """With five days of history. Gives the version and all that was said."""
    of = new.training.trained_for
    readings = {"load_kw": 10.0, "pv_kw": 0.0, "import_price": 1.0, "export_price": 0.0}
    history = pd.DataFrame(readings, pd.date_range(START, periods=120, freq="h"))
    promotion = Promotion(registry, of, as_toml(of), force=force)
    meanwhile()
    version = registry.publish(new.training, new.weights).version
    return version, "\n".join(promotion.conclude(version, promotion.contest().judge(history, new)))


@pytest.fixture
def first(registry):
    version, said = offer(registry, model(2))
    assert said == f"test {version} is active: the site had no active model."
    return version


@pytest.mark.parametrize(("power_kw", "cost", "wins"), [(1, 576, True), (2, 672, True), (3, 768, False)])
def test_a_model_takes_over_if_no_worse_on_days_new_to_both(registry, first, power_kw, cost, wins):
    version, said = offer(registry, model(power_kw, learned_days=(3, 4)))
    assert registry.active_version("test") == (version if wins else first)
    assert f"on 2 days that neither trained on it cost {cost}.00" in said
    assert f"than the 672.00 of {first}" in said
    assert ("not active" in said) != wins


def test_both_are_judged_under_the_new_site_file_which_holds_whoever_wins(registry, first):
    _, said = offer(registry, model(1, of=plant(fuel_price=0.5)))
    assert "cost 684.00, more than the 648.00" in said
    assert "generators.gen.cost_b: 3 -> 0.5" in said
    assert (registry.active_version("test"), registry.site("test")) == (first, plant(0.5))


@pytest.mark.parametrize("learned_days", [(2, 5), (2, 4.5), (2, 4.001)])
def test_without_a_whole_day_new_to_both_even_a_better_model_waits(registry, first, learned_days):
    _, said = offer(registry, model(1, learned_days))
    assert "cannot be compared" in said
    assert registry.active_version("test") == first


@pytest.mark.parametrize(("cost", "doubted"), [(-11, False), (-10, False), (-9, True)])
def test_a_model_that_costs_more_than_the_myopic_rule_is_doubted(cost, doubted):
    own, myopic = (Score(cost=each, unbalance_kwh=0) for each in (cost, -10))
    validation = Validation(days=1, model=own, myopic=myopic, bound=myopic)
    assert (
        bool(doubts(Trained(model(1).training.model_copy(update={"validation": validation}), {}))) == doubted
    )


@pytest.mark.parametrize(
    ("algorithm", "cost", "doubted"), [("mip-dqn", 10, False), ("mip-dqn", 11, True), ("convex", 11, False)]
)
def test_a_mip_dqn_model_that_costs_more_than_day_one_is_doubted(algorithm, cost, doubted):
    own, day_one, myopic = (Score(cost=each, unbalance_kwh=0) for each in (cost, 10, 20))
    validation = Validation(days=1, model=own, myopic=myopic, bound=myopic, day_one=day_one)
    training = model(1).training.model_copy(update={"validation": validation, "algorithm": algorithm})
    assert ["day-one critic" in each for each in doubts(Trained(training, {}))] == [True] * doubted


def test_force_activates_a_worse_model(registry, first):
    version, said = offer(registry, model(9), force=True)
    assert "--force" in said
    assert registry.activations("test") == [first, version]


def test_a_model_that_no_longer_fits_gives_way(registry, first):
    version, said = offer(registry, model(9, of=plant(3, battery())))
    assert f"{first} can no longer serve" in said
    assert registry.active_version("test") == version


def test_a_corrupt_model_gives_way(registry, first):
    corrupt(registry.root, "test", first)
    version, said = offer(registry, model(9))
    assert "checksum" in said
    assert registry.active_version("test") == version


def test_the_model_that_stands_in_for_a_corrupt_one_must_be_matched(registry, first):
    second, _ = offer(registry, model(1))
    corrupt(registry.root, "test", second)
    _, said = offer(registry, model(9))
    assert "not active" in said
    assert f"of {first}, which serves because {second} cannot be loaded" in said


def test_a_corrupt_record_of_activations_is_replaced(registry, first):
    (registry.root / "test" / "active.json").write_text("")
    version, _ = offer(registry, model(9))
    assert registry.activations("test") == [version]


def test_a_model_of_a_later_release_is_not_pushed_out(registry, first):
    path = registry.root / "test" / "versions" / first / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    assert "upgrade" in offer(registry, model(1))[1]
    assert registry.active_version("test") == first


@pytest.mark.parametrize(("newer", "force"), [(plant(0.5), False), (plant(3, battery()), True)])
def test_a_site_file_updated_during_training_stays_and_decides(registry, first, newer, force):
    _, said = offer(registry, model(1), force, meanwhile=lambda: registry.put_site(as_toml(newer)))
    assert "the newer one stays" in said
    assert (registry.active_version("test"), registry.site("test")) == (first, newer)
