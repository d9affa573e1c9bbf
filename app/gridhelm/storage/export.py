"""One site's decisions as CSV, a page at a time."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from gridhelm.assets import COST_PARTS, KINDS
from gridhelm.storage.periods import period_ms
from gridhelm.storage.queries import Position, Row, last_seq, within
from gridhelm.storage.tables import decisions, from_ms, site_snapshots

ROWS_PER_PAGE = 500
BYTE_ORDER_MARK = "\ufeff"
"""Without it, Excel does not read UTF-8."""
STORED = (
    *("id", "site", "status", "model_version", "step_minutes"),
    *("load_kw", "pv_kw", "pv_capped", "import_price", "export_price", "soc"),
    *("generator_kw", "battery_kw", "grid_kw", "pv_used_kw", "curtailed_kw", "unbalance_kw"),
    *("cost", "start_cost"),
)
OF_ASSETS = [
    (kind.key, fields)
    for kind in sorted(KINDS, key=lambda kind: kind.key != "generators")
    for fields in kind.exported
]
ANSWERED = (
    ("valid_until",),
    *(("grid_band", edge) for edge in ("low_kw", "high_kw", "curtail_below_kw")),
    *(("costs", part) for part in ("fuel", "grid", "wear", "unbalance", "demand", "missed_jobs")),
)
STORED_LAST = ("flexible_kw", "metered_kw", "grid_available")
"""New columns go last, as a spreadsheet refers to the others by their place."""
LATER_COSTS = [
    ("costs", part.name)
    for part in COST_PARTS
    if ("costs", part.name) not in (*ANSWERED, ("costs", "starts"))
]

_column = decisions.c


class CsvExport:
    """Of the decisions stored when it is made, oldest first. Each page may use another connection.

    No cell can be a formula: the only free text is the assets' names, and they follow a fixed word.
    """

    def __init__(self, connection: sa.Connection, site: str, since: str | None, until: str | None) -> None:
        self._site, self._last_seq = site, last_seq(connection)
        files = _site_files(connection, site)
        zone = ZoneInfo(files[0]["timezone"] if files else "UTC")
        self._since_ms, self._until_ms = period_ms(since, until, zone)
        self._after: Position | None = None
        of_assets = (
            (kind, name, field)
            for kind, fields in OF_ASSETS
            for name in sorted({asset["name"] for file in files for asset in file.get(kind, ())})
            for field in fields
        )
        self._answer_paths: list[tuple[str, ...]] = [*of_assets, *ANSWERED]

    def header(self) -> str:
        # Where the semicolon is the separator, a spreadsheet would begin a cell after one.
        answered = [".".join(path).replace(";", ",") for path in self._answer_paths]
        return BYTE_ORDER_MARK + _lines(
            [
                [
                    "timestamp",
                    *STORED,
                    "pv_limit_kw",
                    "warnings",
                    *answered,
                    *STORED_LAST,
                    *map(".".join, LATER_COSTS),
                ]
            ]
        )

    def next_page(self, connection: sa.Connection) -> str:
        """Empty after the last."""
        query = (
            sa.select(*(_column[name] for name in ("time_ms", "seq", "answer", *STORED, *STORED_LAST)))
            .where(*within(self._site, None if self._after else self._since_ms, self._until_ms))
            .where(_column.seq + 0 <= self._last_seq)  # The sum keeps the planner on the index by time.
            .order_by(_column.time_ms, _column.seq)
        )
        if self._after:
            query = query.where(sa.tuple_(_column.time_ms, _column.seq) > tuple(self._after))
        rows = connection.execute(query.limit(ROWS_PER_PAGE)).all()
        if rows:
            self._after = Position(rows[-1].time_ms, rows[-1].seq)
        return _lines(map(self._cells, rows))

    def _cells(self, row: Row) -> list[object]:
        time_ms, _, answer_json, *stored = row
        answer = json.loads(answer_json)
        return [
            from_ms(time_ms).isoformat().replace("+00:00", "Z"),
            *stored[: len(STORED)],
            answer["pv_limit_kw"],
            " ".join(warning["code"] for warning in answer["warnings"]),
            *(_at(answer, path) for path in self._answer_paths),
            *stored[len(STORED) :],
            *(_at(answer, path) for path in LATER_COSTS),
        ]


def _at(answer: Any, path: tuple[str, ...]) -> object:
    """None where an older answer, or one from before an asset was added, has nothing."""
    for key in path:
        answer = answer.get(key) if answer else None
    return answer


def _site_files(connection: sa.Connection, site: str) -> list[dict[str, Any]]:
    """Every file that the site has been served under, that of its latest decision first."""
    definition = site_snapshots.c.definition
    latest = connection.scalar(
        sa.select(definition)
        .join_from(decisions, site_snapshots, _column.site_hash == site_snapshots.c.hash)
        .where(_column.site == site)
        .order_by(_column.time_ms.desc(), _column.seq.desc())
        .limit(1)
    )
    if latest is None:
        return []
    first, every = json.loads(latest), map(json.loads, connection.scalars(sa.select(definition)))
    return [first, *(file for file in every if file["name"] == first["name"])]


def _lines(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
