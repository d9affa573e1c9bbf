"""The overrides that operators have set, each as JSON under its site and name."""

from collections.abc import Collection

import sqlalchemy as sa

from gridhelm.storage.database import insert_for
from gridhelm.storage.tables import overrides

_column = overrides.c


def stamp(connection: sa.Connection) -> tuple[object, ...]:
    """It changes whenever any override does."""
    return tuple(connection.execute(sa.select(sa.func.count(), sa.func.sum(_column.set_ms))).one())


def of_all_sites(connection: sa.Connection) -> list[tuple[str, str]]:
    query = sa.select(_column.site, _column.content).order_by(_column.site, _column.name)
    return [(site, content) for site, content in connection.execute(query)]


def put(connection: sa.Connection, site: str, name: str, content: str, set_ms: int) -> None:
    new = {"content": content, "set_ms": set_ms}
    insert = insert_for(connection.engine, overrides).values(site=site, name=name, **new)
    connection.execute(insert.on_conflict_do_update(index_elements=["site", "name"], set_=new))


def delete(connection: sa.Connection, site: str, names: Collection[str]) -> int:
    return connection.execute(
        overrides.delete().where(_column.site == site, _column.name.in_(names))
    ).rowcount
