import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from benchmarks.postgres import PASSWORD
from gridhelm.errors import InputError
from gridhelm.storage.database import describe, migrate, open_database, parse_url
from gridhelm.storage.store import Store, spool_path
from gridhelm.storage.tables import metadata


def test_migrations_make_the_schema_of_the_tables_and_may_run_again(engine):
    migrate(engine)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_commits_wait_for_the_disk(engine):
    question, answer = {"sqlite": ("PRAGMA synchronous", 2), "postgresql": ("SHOW synchronous_commit", "on")}[
        engine.name
    ]
    with engine.connect() as connection:
        assert connection.scalar(sa.text(question)) == answer


def test_a_schema_from_a_newer_release_is_refused(engine):
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = 'gridhelm_9999'"))
    with pytest.raises(InputError, match="newer gridhelm"):
        migrate(engine)


@pytest.mark.parametrize(
    "text",
    ["s3cret", "mysql://u:s3cret@h/d", "postgresql://u:s3cret", "postgresql://u:a@s3cret@h/d", "sqlite://"],
)
def test_a_bad_url_is_refused_without_being_shown(text):
    with pytest.raises(InputError, match="database URL") as refusal:
        parse_url(text)
    assert "s3cret" not in str(refusal.value)


def test_a_password_is_neither_shown_nor_part_of_the_spools_name(tmp_path):
    urls = [parse_url(text) for text in ("postgres://u:s3cret@h/d", "postgresql://u@h/d?password=s3cret")]
    assert {describe(url) for url in urls} == {"postgresql://u@h/d"}
    assert len({spool_path(url, tmp_path) for url in urls}) == 1
    assert spool_path(urls[0], tmp_path) != spool_path(urls[0].set(database="other"), tmp_path)


def test_a_database_that_has_never_answered_stops_the_start(postgres, tmp_path):
    url = parse_url(postgres.new_database().replace(PASSWORD, "wrong-s3cret"))
    with pytest.raises(InputError, match="authentication failed") as refusal:
        Store(url, tmp_path / "spool.db")
    assert "s3cret" not in str(refusal.value)
    assert list(tmp_path.iterdir()) == []


def test_a_command_does_not_create_the_database_that_it_was_to_read(tmp_path):
    with (
        pytest.raises(InputError, match="no such database"),
        open_database(parse_url(f"sqlite:///{tmp_path}/typo.db")),
    ):
        pass
    assert list(tmp_path.iterdir()) == []
