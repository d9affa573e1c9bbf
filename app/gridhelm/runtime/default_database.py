"""A registry's default database. It lies in the data folder, so that the registry may be replaced."""

import hashlib
import logging
import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from gridhelm.errors import InputError
from gridhelm.registry.files import sync_folder

FORMER_NAME = "decisions.db"
"""In the registry, where earlier releases kept it."""

logger = logging.getLogger(__name__)


def default_database(registry: Path, data_dir: Path) -> Path:
    """One in the registry counts until `serve` has moved it."""
    path, former = _in_data_dir(registry, data_dir), registry / FORMER_NAME
    return former if former.is_file() and not path.exists() else path


def move_out_of_registry(registry: Path, data_dir: Path) -> None:
    """With its spool. The database goes last, so a move that is cut short is finished at the next start."""
    path, former = _in_data_dir(registry, data_dir), registry / FORMER_NAME
    data_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}-lock"):
        if path.exists():
            if former.exists():
                logger.warning("%s is not used: this registry's database is %s", former, path)
        elif former.is_file():
            _fold_in_log(former)
            for suffix in ("-spool-wal", "-spool", ""):
                with suppress(FileNotFoundError):
                    _move(Path(f"{former}{suffix}"), Path(f"{path}{suffix}"))
            for suffix in ("-spool-shm", "-spool-lock"):
                Path(f"{former}{suffix}").unlink(missing_ok=True)
            logger.warning("the database was moved from %s to %s", former, path)
        elif others := sorted(map(str, data_dir.glob("decisions-*.db"))):
            message = "%s is a new database. If the registry was renamed, its decisions are in one of: %s"
            logger.warning(message, path, ", ".join(others))


def _in_data_dir(registry: Path, data_dir: Path) -> Path:
    """Links are not followed: to point one at a new folder is a way to replace the registry."""
    address = os.fsencode(os.path.normpath(registry.absolute()))
    return data_dir / f"decisions-{hashlib.sha256(address).hexdigest()[:12]}.db"


def _fold_in_log(database: Path) -> None:
    """Leaves all of it in one file. SQLite refuses this while another program has it open."""
    try:
        with closing(sqlite3.connect(database, timeout=0)) as connection:
            connection.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.Error as error:
        raise InputError(
            f"{database} cannot be moved to the data folder: {error}. Stop any program that uses it, "
            f"or leave it there with --database-url sqlite:///{database}"
        ) from None


def _move(source: Path, target: Path) -> None:
    """To any disk. The source stays until a whole copy is there."""
    draft = target.with_name(f".{target.name}.tmp")
    try:
        shutil.copy(source, draft)
        with draft.open("r+b") as file:
            os.fsync(file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(target.parent)
    source.unlink()
