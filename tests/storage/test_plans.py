"""Paging and summaries stay fast in a large table only while each walks the right index."""

import pytest
import sqlalchemy as sa

from gridhelm.storage import queries
from gridhelm.storage.database import create_engine, migrate, parse_url
from gridhelm.storage.summary import last_end_ms, totals
from gridhelm.storage.writer import Writer
from tests.storage.rows import row

ROWS = 2000
HOUR_MS = 3_600_000


@pytest.fixture
def connection(database_url):
    """One busy site falls silent, and another begins."""
    engine = create_engine(parse_url(database_url))
    migrate(engine)
    rows = [row(str(n), site="early" if n < ROWS * 0.8 else "late", time_ms=n * HOUR_MS) for n in range(ROWS)]
    Writer(engine).add(rows)
    with engine.connect() as connection:
        connection.exec_driver_sql("ANALYZE decisions")
        yield connection
    engine.dispose()


def plan_of(connection, query) -> str:
    sent = []

    def note(_connection, _cursor, statement, parameters, *_):
        sent.append((statement, parameters))

    sa.event.listen(connection, "before_cursor_execute", note)
    query(connection)
    sa.event.remove(connection, "before_cursor_execute", note)
    explain = "EXPLAIN QUERY PLAN" if connection.dialect.name == "sqlite" else "EXPLAIN"
    statement, parameters = sent[-1]
    return str(connection.exec_driver_sql(f"{explain} {statement}", parameters).all())


def test_each_query_walks_the_index_that_holds_only_its_rows(connection):
    middle = queries.Position(ROWS // 2 * HOUR_MS, ROWS // 2)
    for query in (
        lambda c: queries.newest_positions(c, ["early"], 10),
        lambda c: queries.newest_positions(c, ["early"], 10, before=middle),
        lambda c: last_end_ms(c, "early"),
        lambda c: totals(c, "early", 0, 24 * HOUR_MS),
    ):
        assert "decisions_by_site_and_time" in plan_of(connection, query)
    for before in (None, middle):
        plan = plan_of(
            connection, lambda c, before=before: queries.newest_positions(c, None, 10, before=before)
        )
        assert "decisions_by_time" in plan
