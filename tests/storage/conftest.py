import pytest
import sqlalchemy as sa

from gridhelm.storage.database import create_engine, migrate, parse_url
from gridhelm.storage.store import Store
from gridhelm.storage.tables import decisions


@pytest.fixture
def engine(database_url):
    engine = create_engine(parse_url(database_url))
    migrate(engine)
    yield engine
    engine.dispose()


@pytest.fixture
def store(database_url, tmp_path):
    store = Store(parse_url(database_url), tmp_path / "spool.db")
    yield store
    store.close()


def stored_ids(store) -> list[str]:
    with store.engine.connect() as connection:
        return list(connection.scalars(sa.select(decisions.c.id).order_by(decisions.c.seq)))
