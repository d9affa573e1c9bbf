"""A decision is solved again from what was stored with it, whatever the solver has done in between."""

import random
from datetime import UTC, datetime, timedelta

from gridhelm.registry.store import Registry
from gridhelm.runtime.replay import replay
from tests.api.support import PLANT, as_toml, decide, running, service_of
from tests.sites import battery, charge, generator, grid, load, site

START = datetime(2027, 1, 30, 22, tzinfo=UTC)
TWINS = site(
    grid(import_limit_kw=150, export_price_factor=0.5, demand_charges=[charge(floor_kw=100)]),
    *(battery(name) for name in ("a", "b")),
    *(generator(name, min_kw=20, cost_b=0.2) for name in ("one", "two")),
    *(load(name, min_kw=10) for name in ("car", "van")),
    name="twins",
)
"""Each unit has its like, so many decisions cost the same, and any trace of an earlier solve would choose."""


def test_each_decision_replays_in_any_order_among_those_of_another_site(tmp_path):
    rng, ids = random.Random(0), []
    Registry(tmp_path).put_site(as_toml(TWINS))
    with running(tmp_path, PLANT) as client:
        # Inside a step, across a midnight, after a gap, and late.
        for minutes in (0, 20, 40, 60, 120, 125, 180, 1600, 130, 1620):
            time = START + timedelta(minutes=minutes)
            sent = {"timestamp": time.isoformat(), "load_kw": rng.choice([120, 122, 230])}
            job = {"energy_kwh": 25, "deadline": (time.replace(minute=0) + timedelta(hours=5)).isoformat()}
            jobs = {"car": job, "van": job}
            ids += [decide(client, TWINS, **sent, flexible_loads=jobs)["id"], decide(client, **sent)["id"]]
        settings = service_of(client).settings
    for decision_id in rng.sample(ids, len(ids)):
        stored, points = replay(settings, decision_id)
        assert stored.status != "fallback"
        assert [point for point in points if not point.same] == []
