"""What happens to a SQLite database on the disk while it is served."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile

import pytest
import sqlalchemy as sa

from benchmarks.serving import serving, wait_until
from gridhelm.api.routes import decisions as route
from gridhelm.errors import InputError
from gridhelm.registry.store import Registry
from gridhelm.runtime.settings import load_settings
from gridhelm.storage import queries
from gridhelm.storage.database import sqlite_url
from gridhelm.storage.store import Store
from gridhelm.storage.tables import MS_PER_DAY, forecasts
from tests.api.support import PLANT, body, decide, publish, running, service_of, stored_ids
from tests.storage.rows import row

START = datetime(2026, 5, 4, tzinfo=UTC)
PRICES = [
    {"timestamp": (START + timedelta(minutes=15 * n)).isoformat(), "import_price": 0.2 + n / 777}
    for n in range(96)
]


@pytest.mark.parametrize("with_database", [False, True])
def test_decisions_go_to_the_registry_folder_that_replaced_the_served_one(tmp_path, with_database):
    served, new = tmp_path / "models", tmp_path / "new"
    publish(Registry(served), PLANT)
    shutil.copytree(served, new)
    if with_database:
        Store(sqlite_url(new / "decisions.db"), new / "decisions.db-spool").close()
    with running(served) as client:
        earlier = decide(client)["id"]
        served.rename(tmp_path / "old")
        new.rename(served)
        later = [decide(client)["id"] for _ in range(3)]
        ledger = service_of(client).ledger
        wait_until(lambda: ledger.database_up and not ledger.store.spool.depth())
    with running(served) as client:
        assert sorted(stored_ids(client)) == sorted(later)
        assert client.get(f"/decisions/{later[0]}/explanation").status_code == 200
    with running(tmp_path / "old") as client:
        assert stored_ids(client) == [earlier]


def test_the_default_database_stays_when_its_registry_is_replaced_and_serves_no_other(tmp_path):
    served, other = tmp_path / "models", tmp_path / "other"
    with running(served, PLANT, database_url=None) as client:
        made = [decide(client)["id"]]
        shutil.rmtree(served)
        publish(Registry(served), PLANT)
        service_of(client).fleet.refresh()
        made.append(decide(client)["id"])
    with running(served, database_url=None) as client, running(other, PLANT, database_url=None) as another:
        assert (sorted(stored_ids(client)), stored_ids(another)) == (sorted(made), [])


def test_a_database_is_not_moved_while_in_use_and_what_a_crash_left_in_its_log_moves_with_it(tmp_path):
    served, crashed = tmp_path / "models", tmp_path / "crashed"
    with running(served, PLANT) as client:
        made = decide(client)["id"]
        shutil.copytree(served, crashed)
        with pytest.raises(InputError, match="Stop any program that uses it"):
            load_settings(registry=served).open_store()
        assert stored_ids(client) == [made]
    assert (crashed / "decisions.db-wal").stat().st_size
    with running(crashed, database_url=None) as client:
        assert stored_ids(client) == [made]


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process")
def test_on_a_full_disk_the_service_is_not_ready_until_there_is_room(tmp_path):
    publish(Registry(tmp_path / "models"), PLANT)
    with serving(tmp_path, registry=tmp_path / "models", deadline_s=60) as server:
        client = server.client
        with server.disk_full(at_bytes=200_000):
            responses = (client.post("/dispatch", json=body()) for _ in count())
            answered = [each.json()["id"] for each in takewhile(lambda each: each.is_success, responses)]
            # Two rounds of probes, which must not find the disk sound.
            give_up = datetime.now(UTC) + timedelta(seconds=2.2)
            wait_until(lambda: server.is_ready() or datetime.now(UTC) > give_up)
            assert not server.is_ready()
        wait_until(
            lambda: server.metric("gridhelm_database_up") and not server.metric("gridhelm_spool_depth")
        )
        assert server.is_ready()
        assert sorted(stored_ids(client)) == sorted(answered)


def test_a_decision_with_a_repeated_forecast_takes_under_3_kb(tmp_path):
    stamps = [(START + timedelta(seconds=10 * n)).isoformat() for n in range(80)]

    def size_bytes():
        with closing(sqlite3.connect(tmp_path / "decisions.db")) as file:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return file.execute(query).fetchone()[0]

    with running(tmp_path, PLANT) as client:
        empty = size_bytes()
        for stamp in stamps:
            answer = decide(client, timestamp=stamp, forecast=PRICES)
        shown = client.get(f"/decisions/{answer['id']}").json()
    assert shown["request"] == body(timestamp=stamps[-1], forecast=PRICES)
    assert 0 < size_bytes() - empty < 3000 * len(stamps)


def test_a_forecast_is_stored_once_for_each_site_and_day(store):
    request = json.dumps({"load_kw": 1, "forecast": PRICES, "limits_ahead": [{"é": 1e-7}], "pv_kw": 2.0})
    made = {"a": ("x", 0), "b": ("x", 1), "c": ("x", MS_PER_DAY), "d": ("y", 0)}
    for name, (site, time_ms) in made.items():
        store.add_to_database([row(name, site=site, time_ms=time_ms, request=request)])
    with store.engine.connect() as connection:
        assert connection.scalar(sa.select(sa.func.count()).select_from(forecasts)) == 3
        assert {json.dumps(json.loads(queries.find(connection, name).request)) for name in made} == {request}


def test_a_page_of_large_decisions_ends_early_and_the_next_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(route, "FULL_PAGE_BYTES", 10_000)
    with running(tmp_path, PLANT) as client:
        made = [decide(client, timestamp=START.isoformat(), forecast=PRICES)["id"] for _ in range(4)]
        first = client.get("/decisions").json()
        second = client.get("/decisions", params={"cursor": first["next"]}).json()
    assert [[each["id"] for each in page["decisions"]] for page in (first, second)] == [
        made[:1:-1],
        made[1::-1],
    ]
    assert second["next"] is None


def test_commits_flush_the_drives_cache_on_macos(tmp_path):
    with (
        closing(Store(sqlite_url(tmp_path / "db"), tmp_path / "spool")) as store,
        store.engine.connect() as c,
    ):
        assert c.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
