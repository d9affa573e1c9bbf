"""Adding decisions to the database, each exactly once."""

import os
from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from gridhelm.storage.database import insert_for
from gridhelm.storage.forecasts import split_request
from gridhelm.storage.meter_days import add_marks, marks_of
from gridhelm.storage.packing import pack
from gridhelm.storage.tables import DecisionRow, Receipt, decisions, forecasts, site_snapshots

PROBE_BYTES = 65_536
"""More than a decision's commit writes, so that a full disk cannot take the one and refuse the other."""


class Writer:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._insert_site, self._insert_forecast, self._insert = (
            insert_for(engine, table).inline().on_conflict_do_nothing()
            for table in (site_snapshots, forecasts, decisions)
        )

    def add(self, rows: Sequence[DecisionRow]) -> dict[str, Receipt]:
        """One commit. A row whose idempotency key is taken is left out, and its id maps to the receipt."""
        with self._engine.begin() as connection:
            # Known to this connection only, and until a failure: what follows may be a standby or a backup.
            info = connection.info
            stored_sites = info.pop("stored_sites", set())
            sites = {row.site_hash: row.site_definition for row in rows if row.site_hash not in stored_sites}
            for site_hash, definition in sorted(sites.items()):
                connection.execute(self._insert_site, {"hash": site_hash, "definition": definition})
            self._insert_decisions(connection, rows)
            taken = _taken_keys(connection, [row for row in rows if row.idempotency_key])
        stored_sites.update(sites)
        info["stored_sites"] = stored_sites
        return taken

    def add_answered(self, rows: Sequence[DecisionRow]) -> None:
        """Decisions that have gone out are all kept, even if another replica used their key meanwhile."""
        taken = self.add(rows)
        if taken:
            self.add([replace(row, idempotency_key=None) for row in rows if row.id in taken])

    def probe(self, *, for_space: bool) -> None:
        """Raises unless decisions may be written. Only a probe for space writes to the disk."""
        with self._engine.begin() as connection:
            if not for_space:
                connection.execute(sa.insert(decisions).from_select(["seq"], _NO_ROWS))
                return
            probe_id = f"probe {os.urandom(8).hex()}"
            connection.execute(self._insert, _BLANK | {"id": probe_id, "context": os.urandom(PROBE_BYTES)})
            connection.execute(sa.delete(decisions).where(decisions.c.id == probe_id))

    def _insert_decisions(self, connection: sa.Connection, rows: Sequence[DecisionRow]) -> None:
        columns, ahead = [], set()
        for row in rows:
            request, forecast = split_request(row)
            # From the first release's spool, the costs by name are only in the answer, where SQL reads them.
            answer = (
                row.answer if None in (row.fuel_cost, row.wear_cost, row.unbalance_cost) else pack(row.answer)
            )
            stored = {"request": pack(request), "answer": answer, "forecast_hash": forecast and forecast.hash}
            columns.append(vars(row) | stored | {"standing": row.standing and pack(row.standing)})
            del columns[-1]["site_definition"]
            if forecast:
                ahead.add(forecast)
        if ahead:
            connection.execute(self._insert_forecast, [each._asdict() for each in sorted(ahead)])
        connection.execute(self._insert, columns)
        add_marks(connection, (mark for row in rows for mark in marks_of(row)))


_BLANK = {
    name: kind()
    for name, kind in DecisionRow.__annotations__.items()
    if name in decisions.c and not decisions.c[name].nullable
}
_NO_ROWS = sa.select(decisions.c.seq).where(sa.false())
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
