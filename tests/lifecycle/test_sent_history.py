"""`gridhelm train --from-database`."""

from datetime import timedelta

import pytest

from gridhelm.errors import InputError
from gridhelm.storage import readings
from gridhelm.storage.database import create_engine, migrate, parse_url
from gridhelm.storage.tables import to_ms
from gridhelm.storage.writer import Writer
from gridhelm_training.demo import START, synthetic_history
from gridhelm_training.sent_history import read_sent_history
from tests.lifecycle.support import TINY_OPTIONS, gridhelm, shop, write_site
from tests.sites import battery, site
from tests.storage.rows import row

SQLITE = "sqlite:///sent.db"


def send(url, calls, of=None):
    """Each call is its minute after START, and its fields."""
    of, engine = of or shop(), create_engine(parse_url(url))
    migrate(engine)
    snapshot = {"site_hash": str(of.grid is None), "site_definition": of.model_dump_json()}
    times = [to_ms(START + timedelta(minutes=minute)) for minute, _ in calls]
    Writer(engine).add(
        [
            row(f"{of.name}{ms}-{number}", site=of.name, time_ms=ms, **snapshot, **fields)
            for number, (ms, (_, fields)) in enumerate(zip(times, calls, strict=True))
        ]
    )
    engine.dispose()


def loads(*pairs, **fields):
    return [(minute, {"load_kw": load_kw, **fields}) for minute, load_kw in pairs]


def by_hour(url, series="load_kw", of=None, earlier=None):
    history = read_sent_history(parse_url(url), of or shop(), earlier)
    return {(time - START) / timedelta(hours=1): value for time, value in history[series].items()}


def test_a_step_is_the_mean_over_time_and_silence_is_a_gap(database_url, monkeypatch):
    monkeypatch.setattr(readings, "ROWS_PER_BATCH", 2)
    bunched = loads((0, 99), (0, 10), (1, 10), (2, 10), (45, 50), (60, 7), (315, 8))
    send(database_url, [*bunched, *loads((-55 * 525_600, 1))])
    send(database_url, loads((30, 999)), shop("other"))
    assert by_hour(database_url) == pytest.approx({0: 20, 1: 7, 5: 8})


def test_calls_a_little_early_or_late_leave_no_gap():
    send(SQLITE, loads((0.02, 10), (59.98, 20), (120.03, 30), (179.99, 40)))
    assert by_hour(SQLITE) == pytest.approx({0: 10, 1: 20, 2: 30, 3: 40}, abs=0.02)


def test_capped_pv_is_not_learned_from():
    capped = loads((40, 1), (60, 1), pv_kw=5, pv_capped=True)
    send(SQLITE, [*loads((0, 1), (120, 1), pv_kw=30), *capped])
    assert by_hour(SQLITE, "pv_kw") == {0: 30, 2: 30}


def test_the_prices_of_a_time_as_an_island_are_not_taken_for_zero():
    send(SQLITE, loads((0, 1)), island := site(battery(), name="shop"))
    send(SQLITE, loads((60, 1), import_price=0.3))
    assert by_hour(SQLITE, "import_price") == pytest.approx({1: 0.3})
    assert by_hour(SQLITE, of=island) == {0: 1, 1: 1}


def test_steps_follow_the_current_site_file_and_its_clock():
    send(SQLITE, loads((30, 10), (90, 20)))
    assert by_hour(SQLITE, of=shop().model_copy(update={"timezone": "Asia/Kolkata"})) == {0.5: 10, 1.5: 20}
    halves = by_hour(SQLITE, of=shop().model_copy(update={"step_minutes": 30}))
    assert halves == {0.5: 10, 1: 10, 1.5: 20, 2: 20}


def test_a_history_file_is_extended_and_wins_where_both_have_a_step():
    send(SQLITE, loads((60, 10), (120, 20)))
    earlier = synthetic_history(shop(), 1).iloc[:2].assign(load_kw=5.0)
    assert by_hour(SQLITE, earlier=earlier) == {0: 5, 1: 5, 2: 20}
    with pytest.raises(InputError, match="no decision of site 'other'"):
        by_hour(SQLITE, of=shop("other"))


def test_a_site_is_trained_on_what_it_sent(registry, tmp_path):
    write_site(tmp_path, shop())
    history = synthetic_history(shop(), 4)
    registry.root.mkdir()
    calls = [(60 * hour, fields) for hour, fields in enumerate(history.to_dict("records"))]
    send(f"sqlite:///{registry.root}/decisions.db", calls)
    output = gridhelm(f"train site.toml --from-database {TINY_OPTIONS}")
    assert "Read 96 steps from the database, 2025-01-01 to 2025-01-04." in output
    ranges = registry.manifest("shop", registry.active_version("shop")).data.ranges
    assert ranges == {name: pytest.approx((each.min(), each.max())) for name, each in history.items()}


def test_a_correction_replaces_what_it_corrects_whichever_was_stored_first(database_url):
    correction = loads((0, 10), created_ms=2)
    send(database_url, [*correction, *loads((0, 9999), created_ms=1), *loads((60, 9999), (60.01, 20))])
    assert by_hour(database_url) == {0: 10, 1: 20}


def test_a_wild_reading_is_not_learned_from_however_briefly_it_stood():
    usual = {hour: 100 + hour % 24 for hour in range(7 * 24)}
    ten_seconds = loads((60 * 30.5, 9999), (60 * 30.5 + 1 / 6, usual[30]))
    send(SQLITE, [*loads(*((60 * hour, kw) for hour, kw in (usual | {80: 9999}).items())), *ten_seconds])
    assert by_hour(SQLITE) == pytest.approx(usual)


def test_outages_are_learned_from_and_the_grid_is_there_where_nothing_says(database_url):
    out = loads((120, 1), (180, 1), grid_available=False)
    send(database_url, [*loads((60, 1)), *out, *loads((190, 1), grid_available=True)])
    earlier = synthetic_history(shop(), 1).iloc[:1]
    assert by_hour(database_url, "grid_available", earlier=earlier) == {0: 1, 1: 1, 2: 0, 3: 1}
