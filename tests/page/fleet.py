"""The sites, models and decisions that the page is tested on."""

from datetime import UTC, datetime, timedelta

from gridhelm.registry.manifest import Score, Training, Validation
from gridhelm.registry.store import Registry
from gridhelm.storage.tables import to_ms
from tests.api.support import PLANT, api_keys, as_toml, decide, publish
from tests.sites import battery, generator, grid, site
from tests.storage.rows import row

NOW = datetime(2027, 1, 5, 10, tzinfo=UTC)
"""Where the service's clock starts, so that no hour, day or month ends during a test."""
KEYS = api_keys("boss", "reader:read", "only-plant:read:plant", "stranger:read:elsewhere")
MARKUP = "<img src=x onerror=alert(1)>"

BERLIN = PLANT.model_copy(update={"timezone": "Europe/Berlin", "currency": "EUR"})
SWAP = BERLIN.model_copy(update={"name": "swap"})
YEAR = site(grid(), battery(), name="year", timezone="Europe/Berlin", step_minutes=15)
QUIET = site(generator(min_up_minutes=60), name="quiet")
TIMED = QUIET.model_copy(update={"name": "timed"})
DEPOT = site(
    grid(export_price_factor=0.5, demand_charges=[{"name": "monthly", "price_per_kw": 10}]),
    battery(),
    flexible_loads=[{"name": name, "max_kw": 10} for name in ("van", "car")],
    name="depot",
    currency="EUR",
)
AT_NOON = "Etc/GMT-2"
"""A zone in which the day is half over, so that a test's hours all lie in today."""
SHOP = site(
    grid(import_limit_kw=200, export_price_factor=0), battery(), name="shop", timezone=AT_NOON, currency="EUR"
)
WORKS = site(
    grid(
        import_limit_kw=200, export_price_factor=0, demand_charges=[{"name": "monthly", "price_per_kw": 100}]
    ),
    battery(),
    name="works",
    unbalance_cost_per_kwh=1000,
)
CARS = ("anna", "ben", *(f"van{number}" for number in range(6)))
YARD = site(
    grid(import_limit_kw=30, export_price_factor=0),
    flexible_loads=[{"name": name, "max_kw": 10} for name in CARS],
    name="yard",
    timezone=AT_NOON,
)
ISLE = site(generator(), name="isle")
EARLY = site(grid(export_price_factor=0), name="early", timezone=AT_NOON, step_minutes=15)
RENAMED = site(grid(export_price_factor=0.5), battery("old"), name="renamed")
ODD = site(
    grid(export_price_factor=0.5),
    generator(MARKUP),
    generator("W" * 64),
    battery("__proto__"),
    name="o" * 64,
    currency="<b>$</b>",
)

SHORTFALL_AT = "2025-01-21T13:00:00Z"
LONE_UNBALANCE_AT = "2025-07-09T10:15:00Z"
ENGINE_RAN_AT = "2023-05-05T10:00:00Z"


def ms(time: str) -> int:
    return to_ms(datetime.fromisoformat(time))


def fill_registry(registry: Registry) -> None:
    _publish_validated(registry, BERLIN, {"critic_loss": [0.9, 0.5, 0.25], "reward": [-3, -2, -1]})
    _publish_validated(registry, ODD, {MARKUP: [1, 2]})
    publish(registry, SWAP)
    publish(registry, SWAP, seed=1, active=False)
    publish(registry, RENAMED)
    registry.put_site(as_toml(RENAMED).replace('"old"', '"new"'))
    for without_model in (YEAR, QUIET, TIMED, DEPOT, SHOP, WORKS, YARD, ISLE, EARLY):
        registry.put_site(as_toml(without_model))
    (registry.root / "broken").mkdir()
    (registry.root / "broken" / "site.toml").write_text(as_toml(QUIET).replace("max_kw", "max_kv"))


def send_decisions(client) -> None:
    """The plant can supply 500 kW and has 30 kW of PV; its battery is down to 57 kWh at the bus."""
    decide(client, BERLIN, timestamp="2025-01-21T12:00:00Z")
    decide(client, BERLIN, timestamp=SHORTFALL_AT, load_kw=600)
    decide(client, BERLIN, timestamp="2025-01-21T14:00:00Z", load_kw=150, ess={"discharge_limit_kw": 7})
    decide(client, TIMED, load_kw=50, gen={"available": False})
    decide(client, ODD, timestamp=NOW.isoformat(), **{MARKUP: {"power_kw": 5, "on": False}})


def year_of_rows():
    """2025 in Berlin, at a steady 80 kW from the grid. One quarter of an hour is 0.4 kW short.

    Long before, the site still had a generator.
    """
    start, step = datetime.fromisoformat("2025-01-01T00:00+01:00"), timedelta(minutes=15)
    steady = {"site": YEAR.name, "step_minutes": 15, "load_kw": 80.0, "grid_kw": 80.0, "soc": 0.5}
    lone_ms = ms(LONE_UNBALANCE_AT)
    yield row("engine", **steady | {"generator_kw": 44.0, "time_ms": ms(ENGINE_RAN_AT)})
    for position in range(365 * 96):
        time = start + position * step
        time_ms = to_ms(time)
        stamps = f'"valid_from": "{time.isoformat()}", "valid_until": "{(time + step).isoformat()}"'
        answer = f'{{{stamps}, "warnings": [], "generators": {{}}, "batteries": {{}}, "grid_kw": 80}}'
        unbalance_kw = 0.4 if time_ms == lone_ms else 0.0
        yield row(f"y{position}", time_ms=time_ms, unbalance_kw=unbalance_kw, answer=answer, **steady)


def _publish_validated(registry: Registry, of, curves) -> None:
    plain = publish(registry, of, active=False)
    validation = Validation(
        days=4,
        model=Score(cost=1050, unbalance_kwh=0),
        myopic=Score(cost=1200, unbalance_kwh=3),
        bound=Score(cost=1000, unbalance_kwh=None),
        day_one=Score(cost=1100, unbalance_kwh=0),
        kept="first estimate",
    )
    training = Training(**dict(registry.manifest(of.name, plain), curves=curves, validation=validation))
    registry.activate(of.name, registry.publish(training, registry.weights(of.name, plain)).version)
