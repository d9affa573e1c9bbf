"""PostgreSQL as people run it."""

from contextlib import closing

import psycopg
import pytest
from sqlalchemy.exc import SQLAlchemyError

from benchmarks.postgres import PASSWORD, find_pgbouncer, table_locked
from benchmarks.serving import free_port, wait_until
from gridhelm.storage import database, queries
from gridhelm.storage.database import describe, parse_url
from gridhelm.storage.store import Store
from tests.api.support import PLANT, decide, running, service_of
from tests.storage.conftest import stored_ids
from tests.storage.rows import row


def opened(url, tmp_path):
    return closing(Store(parse_url(url), tmp_path / "spool.db"))


@pytest.mark.skipif(not find_pgbouncer(), reason="PgBouncer is not installed")
def test_transactions_may_land_on_different_sessions(postgres, tmp_path):
    names = [str(number) for number in range(20)]
    with postgres.pgbouncer() as url, opened(url, tmp_path) as store:
        with psycopg.connect(url) as one, psycopg.connect(url) as two:
            assert len({each.execute("SELECT pg_backend_pid()").fetchone() for each in (one, two)}) == 2
        for name in names:
            store.add_to_database([row(name)])
            store.catch_up()
        assert stored_ids(store) == names


def test_a_database_in_sql_ascii_keeps_any_text(postgres, tmp_path):
    sent = row("a", request='{"Büro 東": 1}', site_definition='"Büro 東"')
    with opened(postgres.new_encoded_database("SQL_ASCII"), tmp_path) as store:
        store.add_to_database([sent])
        with store.engine.connect() as connection:
            assert queries.find(connection, "a") == sent


def test_of_two_hosts_the_one_that_answers_is_used(postgres, tmp_path):
    url = postgres.new_database().replace("@", f"@127.0.0.1:{free_port()},")
    with opened(url, tmp_path) as store:
        store.add_to_database([row("a")])
        assert stored_ids(store) == ["a"]
    assert "host=127.0.0.1,127.0.0.1" in describe(parse_url(url))
    assert PASSWORD not in describe(parse_url(url))


def test_a_read_only_database_is_not_up(postgres, tmp_path):
    url = postgres.new_database()
    with opened(url, tmp_path):
        pass
    with opened(f"{url}%20-cdefault_transaction_read_only%3Don", tmp_path) as store:
        for after_failure in (False, True):
            with pytest.raises(SQLAlchemyError, match="read-only"):
                store.catch_up(after_failure=after_failure)


def test_nothing_is_left_waiting_behind_a_lock(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT", "20ms")
    url = postgres.new_database()
    with running(tmp_path, PLANT, database_url=url) as client:
        ledger = service_of(client).ledger
        with table_locked(url):
            wait_until(lambda: not ledger.database_up)
            answer = decide(client)
            assert client.get("/decisions").status_code == 503
            with pytest.raises(SQLAlchemyError, match="lock timeout"):
                ledger.store.catch_up()
        wait_until(lambda: ledger.database_up and not ledger.store.spool_depth)
        assert stored_ids(ledger.store) == [answer["id"]]
