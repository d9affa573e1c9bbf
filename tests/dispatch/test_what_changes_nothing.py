"""Properties of the look-ahead that hold on any site, with the forecaster's own doubt."""

import numpy as np
import pytest

from gridhelm.dispatch.lookahead.scenarios import dimensions
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from tests.dispatch.random_worlds import TRAITS, random_world
from tests.dispatch.worlds import World
from tests.sites import at, battery, charge, generator, load, powers, state, window

OUT = {"available": False}


def changed(now, *windows, grid=(), **units):
    fields = now.model_dump()
    fields["limits_ahead"] += windows
    fields["grid"].update(grid)
    for name, limits in units.items():
        fields["batteries"][name] |= limits
    return State.model_validate(fields)


class Case:
    """A random world at a random hour. Most have a demand charge, which brings in the prior."""

    def __init__(self, trait):
        rng = np.random.default_rng(TRAITS.index(trait))
        world, start = random_world(trait, seed=6)
        fields, self.series = world.site.model_dump(), world.series
        if world.site.grid and TRAITS.index(trait) % 4 != 1:
            fields["grid"]["demand_charges"] = [charge(price_per_kw=8)]
            start = changed(start, grid={"peak_kw": {"peak": 30}})
        self.site = Site.model_validate(fields)
        self.world = World(self.site, *self.series, exact=False)
        self.hour = int(rng.integers(4 if start.flexible_loads else 24))
        self.later = self.hour + rng.integers(2, 40) / 2
        self.now = self.world.read(start.model_copy(update={"time": at(self.hour)}))
        self.dispatch = self.world.decide(self.now)

    def is_kept_by(self, dispatch):
        return powers(dispatch.decision) == pytest.approx(powers(self.dispatch.decision), abs=1e-3)


@pytest.fixture(scope="module", params=TRAITS[::2])
def case(request):
    return Case(request.param)


def test_news_that_changes_nothing_changes_no_decision(case):
    loose, wide = {"import_limit_kw": 1e4, "export_limit_kw": 1e4}, {"soc_min": 0.05, "soc_max": 1}
    batteries = {unit.name: wide for unit in case.site.batteries}
    for windows in (
        [window(case.later, case.later + 3, grid=loose)],
        [window(case.hour - 1, case.later, grid=loose, batteries=batteries)],
        [window(case.hour - 5, case.hour, grid=OUT), window(case.hour + 90, case.hour + 95, grid=loose)],
    ):
        assert case.is_kept_by(case.world.decide(changed(case.now, *windows)))


def test_a_tighter_limit_never_lowers_the_expected_cost(case):
    now, span, cost = case.now, (case.later, case.later + 3), case.dispatch.look_ahead.objective
    tighter = [
        changed(now, grid={"import_limit_kw": 20}),
        changed(now, grid={"export_limit_kw": 3}),
        changed(now, window(*span, grid={"import_limit_kw": 10})),
    ]
    if case.site.batteries:
        limits = {"charge_limit_kw": 5, "discharge_limit_kw": 5, "soc_min": 0.35, "soc_max": 0.65}
        tighter += [changed(now, ess={name: value}) for name, value in limits.items()]
        tighter.append(changed(now, window(*span, batteries={"ess": OUT})))
    assert min(case.world.decide(each).look_ahead.objective for each in tighter) >= cost - 1e-4 * abs(cost)


@pytest.mark.parametrize(
    ("key", "unit", "live"),
    [
        ("generators", generator("idle", min_kw=10, max_kw=20, cost_b=50), {}),
        ("generators", generator("idle", cost_b=0.1), OUT),
        ("batteries", battery("idle", capacity_kwh=20, wear_cost_per_kwh=50), {"soc": 1}),
        ("flexible_loads", load("idle"), None),
    ],
)
def test_an_asset_that_is_never_worth_using_changes_nothing(case, key, unit, live, monkeypatch):
    """A larger site gets fewer scenarios, so it is given those of the smaller one."""
    for module in ("lookahead.scenarios", "convex.context", "convex.critic"):
        monkeypatch.setattr(f"gridhelm.dispatch.{module}.dimensions", lambda _: dimensions(case.site))
    larger = Site.model_validate(case.site.model_dump() | {key: [*getattr(case.site, key), unit]})
    fields = case.now.model_dump()
    if live is not None:
        fields[key]["idle"] = getattr(state(larger, idle=live), key)["idle"]
    assert case.is_kept_by(World(larger, *case.series, exact=False).decide(State.model_validate(fields)))
