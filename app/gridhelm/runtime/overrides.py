"""Every site's overrides, kept in step with the database. A local copy stands in while that is down."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa
from pydantic import TypeAdapter

from gridhelm.errors import FieldError
from gridhelm.registry.files import write_atomically
from gridhelm.registry.store import NotFoundError
from gridhelm.runtime.errors import ConflictError, UnavailableError
from gridhelm.runtime.ledger import PROBE_TIMEOUT_S, Ledger
from gridhelm.runtime.override import Override
from gridhelm.runtime.threads import ThreadPool
from gridhelm.storage import overrides as stored
from gridhelm.storage.database import reason
from gridhelm.storage.queries import newest_positions
from gridhelm.storage.store import FAILURES
from gridhelm.storage.tables import to_ms

FOLLOW_EVERY_S = 0.25
SPREAD_S = 2 * FOLLOW_EVERY_S
"""A change is answered only after this time, in which the other replicas read it."""
MOST_OF_A_SITE = 50

_ONE, _BY_SITE = TypeAdapter(Override), TypeAdapter(dict[str, list[Override]])

logger = logging.getLogger(__name__)


class Overrides:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._copy = ledger, Path(f"{ledger.store.spool.path}-overrides")
        # Its own, so that long summaries cannot hold an override up.
        self._thread = ThreadPool(threads=1)
        self._stamp: object = None
        self._by_site: dict[str, list[Override]] = {}
        try:
            self._by_site = _BY_SITE.validate_json(self._copy.read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, ValueError) as error:
            logger.error("the local copy of the overrides cannot be read: %s", reason(error))

    def joining(self, site: str, timestamp: datetime) -> list[Override]:
        """Those of a request. Its own clock decides, as it does all else."""
        return [each for each in self._by_site.get(site, ()) if timestamp < each["until"]]

    async def standing(self, site: str) -> list[Override]:
        """Those that have not ended."""
        own, now = self._by_site.get(site, []), datetime.now(UTC)
        if self._ledger.database_up and any(each["until"] <= each["set_at"] for each in own):
            with suppress(UnavailableError):
                return await self._ledger.read(
                    lambda connection: [each for each in own if not _has_ended(connection, site, each, now)]
                )
        return [each for each in own if not each["set_at"] < each["until"] <= now]

    async def refuse_ended(self, site: str, override: Override) -> None:
        now = override["set_at"]
        if override["until"] <= now and await self._ledger.read(
            lambda each: _has_ended(each, site, override, now)
        ):
            raise FieldError("until", "has passed")

    async def put(self, site: str, override: Override) -> None:
        """It takes the place of one of that name. Those that have ended make room."""
        name, now = override["name"], override["set_at"]
        others = [each for each in self._by_site.get(site, ()) if each["name"] != name]

        def write(connection: sa.Connection) -> None:
            ended = [each["name"] for each in others if _has_ended(connection, site, each, now)]
            if len(others) - len(ended) >= MOST_OF_A_SITE:
                raise ConflictError(f"A site may have {MOST_OF_A_SITE} overrides; end one first.")
            stored.delete(connection, site, ended)
            stored.put(connection, site, name, _ONE.dump_json(override).decode(), to_ms(now))

        await self._change(write)
        logger.info("override set", extra={"site": site, "override": name, "role": override["set_by"]})

    async def end(self, site: str, name: str, role: str) -> None:
        def write(connection: sa.Connection) -> None:
            if not stored.delete(connection, site, [name]):
                raise NotFoundError(f"name: site {site} has no override {name!r}")

        await self._change(write)
        logger.info("override ended", extra={"site": site, "override": name, "role": role})

    async def follow_database(self) -> None:
        if self._ledger.database_up:
            with suppress(*FAILURES):
                await self._thread.run(self._read, PROBE_TIMEOUT_S)

    async def _change(self, write: Callable[[sa.Connection], None]) -> None:
        """Only through the database: what one replica alone knew would hold for only some calls."""

        def commit() -> None:
            with self._ledger.store.impatient_engine.begin() as connection:
                write(connection)
            self._read()

        try:
            await self._thread.run(commit, PROBE_TIMEOUT_S)
        except FAILURES as error:
            logger.warning("an override could not be changed: %s", reason(error))
            raise UnavailableError(
                "The database does not answer, so the change is not confirmed. Overrides that stand go on."
            ) from None
        await asyncio.sleep(SPREAD_S)

    def _read(self) -> None:
        with self._ledger.store.impatient_engine.connect() as connection:
            if (stamp := stored.stamp(connection)) == self._stamp:
                return
            by_site = defaultdict(list)
            for site, content in stored.of_all_sites(connection):
                by_site[site].append(_ONE.validate_json(content))
        self._by_site, self._stamp = dict(by_site), stamp
        try:
            if by_site:
                write_atomically(self._copy, _BY_SITE.dump_json(by_site))
            else:
                self._copy.unlink(missing_ok=True)
        except OSError as error:
            logger.error("the local copy of the overrides cannot be written: %s", reason(error))


def _has_ended(connection: sa.Connection, site: str, override: Override, now: datetime) -> bool:
    """One that was set for a time already past is for a simulation, and ends when that has gone beyond it."""
    until = override["until"]
    return until <= now and (
        override["set_at"] < until or bool(newest_positions(connection, [site], 1, since_ms=to_ms(until)))
    )
