import csv
import io
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from gridhelm.errors import InputError
from gridhelm.storage import export, pruning, queries
from gridhelm.storage.database import create_engine, migrate, parse_url
from gridhelm.storage.tables import decisions, forecasts, to_ms
from gridhelm.storage.writer import Writer
from tests.api.support import PLANT, api_keys, as_toml, bearer, decide, running, service_of
from tests.lifecycle.support import gridhelm, invoke, shop
from tests.storage.rows import row

EXPORT = "/sites/plant/decisions.csv"


def table(content: bytes, delimiter=","):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=delimiter))


def test_an_export_has_each_decision_of_the_site_once_oldest_first(registry, database_url, monkeypatch):
    monkeypatch.setattr(export, "ROWS_PER_PAGE", 2)
    with running(registry.root, PLANT, shop(), database_url=database_url) as client:
        decide(client, shop())
        answers = [
            decide(client, timestamp=f"2027-01-{day}T12:00:00Z", load_kw=900) for day in (23, 21, 22, 22, 22)
        ]
        response = client.get(EXPORT)
        within = table(client.get(EXPORT, params={"since": "2027-01-22", "until": "2027-01-23"}).content)
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    rows = table(response.content)
    assert [each["id"] for each in rows] == [each["id"] for each in (*answers[1:], answers[0])]
    assert within == rows[1:4]
    last, answer = rows[-1], answers[0]
    assert (last["timestamp"], last["pv_limit_kw"]) == ("2027-01-23T12:00:00Z", "")
    assert float(last["cost"]) == answer["cost"]
    assert float(last["generators.gen.power_kw"]) == answer["generators"]["gen"]["power_kw"] == 200
    assert float(last["batteries.ess.soc_after"]) == answer["batteries"]["ess"]["soc_after"]
    assert "unserved_load" in last["warnings"].split()
    assert invoke(f"export plant --database-url {database_url}").stdout_bytes == response.content


def test_names_stay_text_and_a_replaced_asset_keeps_its_column(registry):
    odd = shop(battery_name='=1+1;=2,"@é')
    with running(registry.root, shop()) as client:
        decide(client, shop())
        registry.put_site(as_toml(odd))
        service_of(client).fleet.refresh()
        decide(client, odd)
        content = client.get("/sites/shop/decisions.csv").content
    old, new = table(content)
    column = 'batteries.=1+1,=2,"@é.power_kw'
    assert old[column] == new["batteries.ess.power_kw"] == ""
    assert "" not in (new[column], old["batteries.ess.power_kw"])
    for delimiter in ",;":
        assert not any(name.startswith(tuple("=+-@")) for name in table(content, delimiter)[0])


def test_an_export_needs_a_key_for_the_site_and_a_sound_period(registry):
    with running(registry.root, PLANT, api_keys=api_keys("mine:read:plant", "other:read:shop")) as client:
        assert client.get(EXPORT).status_code == 401
        assert client.get(EXPORT, headers=bearer("other")).status_code == 403
        client.headers.update(bearer("mine"))
        assert client.get(EXPORT, params={"since": "yesterday"}).status_code == 422
        assert client.get(EXPORT).content.decode("utf-8-sig").startswith("timestamp,id,")
    with pytest.raises(InputError, match="no decision of a site 'plnt'"):
        gridhelm("export plnt")


def aged_decisions(url, monkeypatch):
    """Two sites' decisions, 1 to 401 days old. Gives a function that lists what is left."""
    monkeypatch.setenv("GRIDHELM_DATABASE_URL", url)
    engine = create_engine(parse_url(url))
    migrate(engine)
    ages = {age: to_ms(datetime.now(UTC) - timedelta(days=age)) for age in (1, 29, 31, 32, 401)}
    Writer(engine).add([row(f"{name}{age}", site=name, time_ms=ages[age]) for name in "ab" for age in ages])

    def left():
        with engine.connect() as connection:
            found = set(connection.scalars(sa.select(decisions.c.id)))
        engine.dispose()
        return found

    return left


def test_prune_deletes_just_what_was_asked_for(database_url, monkeypatch):
    monkeypatch.setattr(pruning, "ROWS_PER_BATCH", 2)
    left = aged_decisions(database_url, monkeypatch)
    assert gridhelm("prune --older-than-days 30 --site a --yes") == "Deleted 3 decisions.\n"
    assert left() == {"a1", "a29", "b1", "b29", "b31", "b32", "b401"}
    asked = invoke(f"prune --before {datetime.now(UTC).date() - timedelta(days=100)}", typed="y\n")
    assert "Delete 1 decisions of all sites" in asked.output
    assert left() == {"a1", "a29", "b1", "b29", "b31", "b32"}


def test_prune_deletes_nothing_unless_clearly_asked(monkeypatch):
    left = aged_decisions("sqlite:///old.db", monkeypatch)
    for typed in ("n\n", "\n", ""):
        assert invoke("prune --older-than-days 30", typed).exit_code == 1
    for options, cause in (
        ("", "either"),
        ("--older-than-days 30 --before 2020-01-01", "either"),
        ("--before 1.2.2020", "--before: must be a date"),
        ("--before 2999-01-01", "past 7 days"),
        ("--older-than-days 6", "past 7 days"),
        ("--older-than-days 30 --site c", "no decision of a site 'c'"),
        ("--older-than-days 30 --site ''", "no decision of a site ''"),
    ):
        with pytest.raises(InputError, match=cause):
            gridhelm(f"prune --yes {options}")
    assert len(left()) == 10


def test_prune_keeps_the_forecasts_still_in_use(database_url, monkeypatch):
    monkeypatch.setattr(pruning, "ROWS_PER_BATCH", 2)
    engine, hour_ms = create_engine(parse_url(database_url)), 3_600_000
    migrate(engine)
    made = {"a": 0, "b": 1, "c": 24, "d": 25, "e": 40}
    request = '{"forecast":[1]}'
    Writer(engine).add([row(n, time_ms=h * hour_ms, request=request) for n, h in made.items()])
    gridhelm(f"prune --before 1970-01-02T12:00Z --yes --database-url {database_url}")
    with engine.connect() as connection:
        assert connection.scalars(sa.select(forecasts.c.day_ms)).all() == [24 * hour_ms]
        assert queries.find(connection, "e").request == request
    engine.dispose()


def test_prune_removes_what_a_wrong_clock_stamped(database_url, monkeypatch):
    monkeypatch.setattr(pruning, "ROWS_PER_BATCH", 2)
    engine, now = create_engine(parse_url(database_url)), datetime(2026, 6, 1, tzinfo=UTC)
    migrate(engine)
    stamps = {
        "right": now,
        "slow": now - timedelta(days=1),
        "unset": now.replace(2000),
        "far": now.replace(2099),
    }
    rows = [row(name, time_ms=to_ms(at), created_ms=to_ms(now)) for name, at in stamps.items()]
    Writer(engine).add([*rows, row("simulated", time_ms=0, created_ms=to_ms(now.replace(2025)))])
    options = f"--off-by-minutes 60 --received-since 2026-05-01 --database-url {database_url}"
    assert "Delete 3 decisions" in invoke(f"prune {options}", typed="y\n").output
    with engine.connect() as connection:
        assert set(connection.scalars(sa.select(decisions.c.id))) == {"right", "simulated"}
    engine.dispose()
