"""Adding decisions to the database, each exactly once."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from gridhelm.storage.tables import DecisionRow, Receipt, decisions, site_snapshots


class Writer:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        insert = postgresql.insert if engine.dialect.name == "postgresql" else sqlite.insert
        self._insert_site = insert(site_snapshots).on_conflict_do_nothing()
        self._insert = insert(decisions).inline().on_conflict_do_nothing()
        self._stored_sites: set[str] = set()

    def add(self, rows: Sequence[DecisionRow]) -> dict[str, Receipt]:
        """One commit. A row whose idempotency key is taken is left out, and its id maps to the receipt."""
        sites = {
            row.site_hash: row.site_definition for row in rows if row.site_hash not in self._stored_sites
        }
        try:
            with self._engine.begin() as connection:
                for site_hash, definition in sorted(sites.items()):
                    connection.execute(self._insert_site, {"hash": site_hash, "definition": definition})
                connection.execute(self._insert, [_columns(row) for row in rows])
                taken = _taken_keys(connection, [row for row in rows if row.idempotency_key])
        except Exception:
            # What comes back may be a standby or a backup that lacks them.
            self._stored_sites.clear()
            raise
        self._stored_sites.update(sites)
        return taken

    def add_answered(self, rows: Sequence[DecisionRow]) -> None:
        """Decisions that have gone out are all kept, even if another replica used their key meanwhile."""
        taken = self.add(rows)
        if taken:
            self.add([replace(row, idempotency_key=None) for row in rows if row.id in taken])


def _columns(row: DecisionRow) -> dict[str, object]:
    columns = vars(row).copy()
    del columns["site_definition"]
    return columns


_FIRST_USE = sa.select(decisions.c.id, decisions.c.request_hash, decisions.c.answer).where(
    decisions.c.site == sa.bindparam("site"), decisions.c.idempotency_key == sa.bindparam("key")
)


def _taken_keys(connection: sa.Connection, rows: list[DecisionRow]) -> dict[str, Receipt]:
    taken = {}
    for row in rows:
        first = connection.execute(_FIRST_USE, {"site": row.site, "key": row.idempotency_key}).first()
        if first and first.id != row.id:
            taken[row.id] = Receipt(first.request_hash, first.answer)
    return taken
