from datetime import UTC, datetime

import numpy as np
import pytest

from gridhelm.plant.site import Site
from gridhelm_training.learner import DAY_ONE, Learned, TrainingJob
from gridhelm_training.timeline import Timeline
from gridhelm_training.validation import PEAK_DOUBT, hold_out, validate, worth_keeping

BATTERY = {
    "name": "b", "capacity_kwh": 40.0, "charge_limit_kw": 20.0, "discharge_limit_kw": 20.0, "soc_min": 0.0,
    "soc_max": 1.0, "charge_efficiency": 0.95, "discharge_efficiency": 0.95,
}  # fmt: skip
# A model that expects an outage in every hour, and so never uses the battery.
FEARFUL = {"experience.outages_per_hour": np.ones(24), "experience.outage_hours": np.full(50, 8.0)}


def timeline_of(days, **grid):
    link = {"import_limit_kw": 50.0, "export_limit_kw": 0.0, **grid}
    keys = {"name": "s", "timezone": "UTC", "step_minutes": 60, "unbalance_cost_per_kwh": 5.0}
    site = Site.model_validate({**keys, "grid": link, "batteries": [BATTERY]})
    steps = np.arange(24 * days)
    prices = np.where(steps % 24 < 6, 0.1, 0.3)
    values = np.column_stack([10 + 0 * prices, 0 * prices, prices, 0 * prices])
    return Timeline(site, datetime(2024, 1, 10, tzinfo=UTC), steps, values)


def test_under_a_demand_charge_the_last_whole_month_is_held_out():
    timeline = timeline_of(125, demand_charges=[{"name": "peak", "price_per_kw": 10.0}])
    _, (held,) = hold_out(timeline)
    assert timeline.period(held) == (datetime(2024, 4, 1, tzinfo=UTC), datetime(2024, 5, 1, tzinfo=UTC))


@pytest.mark.parametrize(
    ("regrets", "days", "kept"),
    [
        ((10, 11, 12), 20, "day one"),
        ((10, 9, 8.8), 20, "first estimate"),
        ((10, 11, 8), 20, "all"),
        ((10, 9, 8.5), 200, "all"),
        ((10, 9, 9.5), 200, "first estimate"),
        ((10, 11, 12), 200, "first estimate"),
        ((10, 12, 19), 200, "day one"),
        ((10, 9, 12), 200, "first estimate"),
    ],
)
def test_a_network_and_a_short_history_must_prove_themselves(regrets, days, kept):
    named = dict(zip(("day one", "first estimate", "all"), regrets, strict=True))
    assert worth_keeping(named, training_days=days) == kept


@pytest.mark.parametrize(
    ("regret", "days", "kept"), [(14, 200, "first estimate"), (16, 200, "day one"), (11, 60, "day one")]
)
def test_one_unlucky_peak_does_not_cost_a_site_its_long_history(regret, days, kept):
    named = {"day one": 10, "first estimate": regret, "all": regret}
    assert worth_keeping(named, training_days=days, doubt=PEAK_DOUBT) == kept


def test_a_model_that_learned_harm_gives_way_to_day_one():
    timeline = timeline_of(12)
    job = TrainingJob(timeline, *hold_out(timeline), seed=0, workers=1, progress=False)
    result = validate(job, Learned("convex", FEARFUL, {}, {}, {DAY_ONE: {}}))
    assert (result.weights, result.validation.kept) == ({}, DAY_ONE)
    assert result.validation.model == result.validation.day_one
    assert result.validation.model.cost < result.validation.myopic.cost


def test_day_one_is_played_beside_a_model_that_cannot_give_way_to_it():
    timeline = timeline_of(4)
    job = TrainingJob(timeline, *hold_out(timeline), seed=0, workers=1, progress=False)
    result = validate(job, Learned("convex", FEARFUL, {}, {})).validation
    assert result.kept == "all"
    assert result.day_one.cost < result.model.cost
