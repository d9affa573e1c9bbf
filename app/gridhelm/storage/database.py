"""Connecting to SQLite or PostgreSQL, and bringing the schema up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from gridhelm.bundled import BUNDLED
from gridhelm.plant.errors import InputError

MIGRATION_LOCK = 0x67726964
DRIVERS = {"sqlite": "sqlite", "postgresql": "postgresql+psycopg", "postgres": "postgresql+psycopg"}
# Without these, a connection to a host that has vanished blocks for many minutes.
POSTGRESQL_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "application_name": "gridhelm",
}


def parse_url(text: str) -> sa.URL:
    """No error repeats the text, which may hold a password."""
    try:
        url = sa.make_url(text)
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


def sqlite_url(path: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(path))


def describe(url: sa.URL) -> str:
    """Safe to show: it has neither a password nor the query, which may hold one."""
    return str(sa.URL.create(url.get_backend_name(), url.username, None, url.host, url.port, url.database))


def reason(error: BaseException) -> str:
    """The driver's own words, without the statement."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0] or type(error).__name__


def create_engine(url: sa.URL, *, durable: bool = True) -> sa.Engine:
    """Connects on first use. The pool has no ceiling, so that hung connections cannot use it up."""
    if url.get_backend_name() == "postgresql":
        url = url.set(query={**POSTGRESQL_DEFAULTS, **url.query})
        return sa.create_engine(url, max_overflow=-1, hide_parameters=True)
    engine = sa.create_engine(url, max_overflow=-1, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def set_durability(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")

    return engine


def migrate(engine: sa.Engine) -> None:
    """In one transaction and under a lock, so that replicas may start at once."""
    config = Config()
    config.set_main_option("script_location", str(BUNDLED / "migrations").replace("%", "%%"))
    with engine.begin() as connection:
        if engine.dialect.name == "postgresql":
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
        else:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise InputError(
                f"database {describe(engine.url)} belongs to a newer gridhelm or to another program: {error}"
            ) from None


@contextmanager
def open_database(url: sa.URL) -> Iterator[sa.Engine]:
    """For commands: an existing database, up to date, whose failures are InputErrors."""
    if url.get_backend_name() == "sqlite" and not Path(str(url.database)).is_file():
        raise InputError(f"{url.database}: no such database; name it with --database-url")
    engine = create_engine(url)
    try:
        migrate(engine)
        yield engine
    except SQLAlchemyError as error:
        raise InputError(f"database {describe(url)}: {reason(error)}") from None
    finally:
        engine.dispose()
