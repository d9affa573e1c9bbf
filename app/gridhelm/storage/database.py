"""Connecting to SQLite or PostgreSQL, and bringing the schema up to date."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, OperationalError, SQLAlchemyError
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from gridhelm.bundled import BUNDLED
from gridhelm.errors import InputError
from gridhelm.storage.sqlite import sqlite_engine

MIGRATION_LOCK = 0x67726964
DRIVERS = {"sqlite": "sqlite", "postgresql": "postgresql+psycopg", "postgres": "postgresql+psycopg"}
# Without these, a connection to a host that has vanished blocks for many minutes.
POSTGRESQL_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "application_name": "gridhelm",
    # By default it is the database's, and psycopg reads SQL_ASCII as bytes.
    "client_encoding": "utf8",
}
LOCK_TIMEOUT, MIGRATION_LOCK_TIMEOUT = "2s", "100ms"
LOCK_NOT_AVAILABLE = "55P03"
START_PATIENCE_S, RETRY_PAUSE_S = 3.0, 1.0


class TablesInUseError(SQLAlchemyError):
    """The database answers, but cannot be migrated yet."""


def parse_url(text: str) -> sa.URL:
    """No error repeats the text, which may hold a password."""
    try:
        url = _make_url(text)
        url = url.set(drivername=DRIVERS[url.get_backend_name()])
    except (ArgumentError, ValueError, KeyError):
        raise InputError(
            "the database URL must look like sqlite:///FILE or postgresql://USER:PASSWORD@HOST:PORT/NAME"
        ) from None
    if "@" in f"{url.host}{url.database}" and url.password:
        raise InputError("the database URL has more than one '@'; in a password, write it as %40")
    if url.drivername == "sqlite" and (url.database in (None, "", ":memory:") or "uri" in url.query):
        raise InputError("the database URL must name a file, as in sqlite:///decisions.db")
    return url


def _make_url(text: str) -> sa.URL:
    """libpq's HOST:PORT,HOST:PORT too, which SQLAlchemy takes only as parameters."""
    hosts = re.fullmatch(r"(postgres[^/]*//(?:[^@]*@)?)([^@/?]*,[^@/?]*)([/?].*)?", text)
    if hosts is None:
        return sa.make_url(text)
    addresses = [urlsplit(f"//{each}") for each in hosts[2].split(",")]
    url = sa.make_url(hosts[1] + (hosts[3] or ""))
    several = {
        "host": ",".join(each.hostname or "" for each in addresses),
        "port": ",".join(str(each.port or 5432) for each in addresses),
    }
    # A standby answers too, but stores nothing.
    return url.set(query={"target_session_attrs": "read-write", **url.query, **several})


def sqlite_url(path: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(path))


def describe(url: sa.URL) -> str:
    """Safe to show: of the query, which may hold a password, it has only the address."""
    query = {key: url.query[key] for key in ("host", "port") if key in url.query}
    return unquote(str(without_secrets(url).set(query=query)))


def without_secrets(url: sa.URL) -> sa.URL:
    return sa.URL.create(url.get_backend_name(), url.username, None, url.host, url.port, url.database)


def reason(error: BaseException) -> str:
    """The driver's own words, without the statement."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0] or type(error).__name__


def create_engine(url: sa.URL) -> sa.Engine:
    """Connects on first use. The pool has no ceiling, so that hung connections cannot use it up."""
    if url.get_backend_name() == "sqlite":
        return sqlite_engine(url)
    url = url.set(query={**POSTGRESQL_DEFAULTS, **url.query})
    # Behind PgBouncer, the next transaction may get a session that lacks a prepared statement.
    unprepared = {"prepare_threshold": None}
    return sa.create_engine(url, max_overflow=-1, hide_parameters=True, connect_args=unprepared)


def impatient(engine: sa.Engine) -> sa.Engine:
    """The same pool, for work that is tried again and again, and would pile up behind a table's lock."""
    if engine.dialect.name == "sqlite":
        return engine  # It waits 5 s at most.
    limited = engine.execution_options()

    @sa.event.listens_for(limited, "begin")
    def limit_waiting(connection: sa.Connection) -> None:
        # For this transaction only: PgBouncer shares sessions, and refuses settings at the start of one.
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")

    return limited


def insert_for(engine: sa.Engine, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can be told what to do on a conflict."""
    return postgresql.insert(table) if engine.dialect.name == "postgresql" else sqlite.insert(table)


def migrate(engine: sa.Engine, patience_s: float = 0) -> None:
    """In one transaction and under a lock, so that replicas may start at once.

    While it waits for a table, all other readers of that table queue behind it. So it gives up at once, and
    tries again for `patience_s`.
    """
    retrying = Retrying(
        retry=retry_if_exception_type(TablesInUseError),
        stop=stop_after_delay(patience_s),
        wait=wait_fixed(RETRY_PAUSE_S),
        reraise=True,
    )
    retrying(_migrate_once, engine)


def _migrate_once(engine: sa.Engine) -> None:
    config = Config()
    config.set_main_option("script_location", str(BUNDLED / "migrations").replace("%", "%%"))
    try:
        with impatient(engine).begin() as connection:
            if engine.dialect.name == "postgresql":
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{MIGRATION_LOCK_TIMEOUT}'")
            else:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError as error:
        raise InputError(
            f"database {describe(engine.url)} belongs to a newer gridhelm or to another program: {error}"
        ) from None
    except OperationalError as error:
        if getattr(error.orig, "sqlstate", None) != LOCK_NOT_AVAILABLE:
            raise
        raise TablesInUseError(
            f"another program, such as pg_dump, holds a lock that its upgrade needs: {reason(error)}"
        ) from None


@contextmanager
def open_database(url: sa.URL) -> Iterator[sa.Engine]:
    """For commands: an existing database, up to date, whose failures are InputErrors."""
    if url.get_backend_name() == "sqlite" and not Path(str(url.database)).is_file():
        raise InputError(f"{url.database}: no such database; name it with --database-url")
    engine = create_engine(url)
    try:
        migrate(engine, START_PATIENCE_S)
        yield engine
    except SQLAlchemyError as error:
        raise InputError(f"database {describe(url)}: {reason(error)}") from None
    finally:
        engine.dispose()
