"""Training every site in a folder. This process reads and writes all files; workers only compute."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

import pandas as pd
import sqlalchemy as sa
from pydantic import BaseModel

from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.plant.site_file import parse_site, read_site, read_site_text
from gridhelm.registry.files import write_atomically
from gridhelm.registry.store import Registry
from gridhelm_training import pipeline
from gridhelm_training.fleet_workers import TrainingPool
from gridhelm_training.history import read_history
from gridhelm_training.inspection import job_warnings, read_trainable_history, require_trainable
from gridhelm_training.jobs import read_jobs
from gridhelm_training.learner import Learner
from gridhelm_training.learners import choose_learner
from gridhelm_training.pipeline import Trained
from gridhelm_training.promotion import Contest, Promotion, Verdict, doubts
from gridhelm_training.sent_history import NothingSentError, read_sent_history
from gridhelm_training.sent_jobs import read_sent_jobs

SITE_FILE, HISTORY_FILE, JOBS_FILE = "site.toml", "history.csv", "jobs.csv"
RECEIPTS = ".train-fleet"

Done = TypeVar("Done")


class Recipe(BaseModel):
    """How every site is trained."""

    algorithm: str
    preset: str
    changes: dict[str, str]
    seed: int

    def learner(self) -> Learner:
        return choose_learner(self.algorithm, self.preset, self.changes)


@dataclass(frozen=True)
class SiteReport:
    folder: str
    outcome: Literal["activated", "not activated", "up to date", "failed"]
    lines: list[str]


@dataclass(frozen=True)
class SiteTraining:
    """All that a worker needs, and no path."""

    history: pd.DataFrame
    recipe: Recipe
    contest: Contest
    past_jobs: pd.DataFrame | None = None

    def __call__(self) -> tuple[Trained, Verdict] | str:
        """Text is why it failed, which reads better than an exception that has crossed machines."""
        try:
            learner, site = self.recipe.learner(), self.contest.site
            trained = pipeline.train(
                site, self.history, learner, jobs=self.past_jobs, seed=self.recipe.seed, workers=1
            )
            return trained, self.contest.judge(self.history, trained, self.past_jobs)
        except Exception as error:
            return _explained(error)


@dataclass(frozen=True)
class _Started:
    folder: Path
    job: SiteTraining
    promotion: Promotion
    digest: str
    warnings: list[str]


class FleetTraining:
    def __init__(
        self,
        root: Path,
        registry: Registry,
        recipe: Recipe,
        *,
        force: bool = False,
        database: sa.URL | None = None,
    ) -> None:
        recipe.learner()
        self._registry, self._recipe, self._force = registry, recipe, force
        self._database = database
        self._folders = _site_folders(root)
        self._name_counts = Counter(_site_name(folder) for folder in self._folders)

    def run(self, workers: TrainingPool) -> Iterator[SiteReport]:
        """As they finish. Only the histories being trained on are in memory."""
        waiting, free = self._folders[::-1], list(range(workers.slots))
        running: dict[Future[tuple[Trained, Verdict] | str], tuple[int, _Started]] = {}
        while waiting or running:
            if waiting and free:
                folder = waiting.pop()
                started = _guarded(folder, partial(self._start, folder))
                if isinstance(started, SiteReport):
                    yield started
                else:
                    slot = free.pop()
                    running[workers.submit(slot, started.job)] = slot, started
                continue
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, started = running.pop(future)
                free.append(slot)
                yield _guarded(started.folder, partial(self._finish, started, future))

    def _start(self, folder: Path) -> _Started | SiteReport:
        text = read_site_text(folder / SITE_FILE)
        site = parse_site(text, str(folder / SITE_FILE))
        if self._name_counts[site.name] > 1:
            raise InputError(f"another folder's site is also named '{site.name}'")
        sent = self._read_with_database(site, folder, self._database) if self._database else None
        digest = self._digest(site, folder, sent or ())
        if version := self._finished_version(site.name, digest):
            return SiteReport(folder.name, "up to date", [f"{version} came from these files and options."])
        promotion = Promotion(self._registry, site, text, force=self._force)
        if sent:
            history, past_jobs = sent
            warnings = require_trainable(site, history, "the database")
        else:
            history, warnings = read_trainable_history(folder / HISTORY_FILE, site)
            past_jobs = _read_jobs(site, folder)
        if past_jobs is not None:
            warnings += job_warnings(site, past_jobs, history)
        return _Started(
            folder,
            SiteTraining(history, self._recipe, promotion.contest(), past_jobs),
            promotion,
            digest,
            warnings,
        )

    def _read_with_database(
        self, site: Site, folder: Path, url: sa.URL
    ) -> tuple[pd.DataFrame, pd.DataFrame | None] | None:
        """The history and the jobs. None for a site that has sent nothing yet, but has a history file."""
        earlier = read_history(folder / HISTORY_FILE, site) if (folder / HISTORY_FILE).exists() else None
        try:
            history = read_sent_history(url, site, earlier)
        except NothingSentError:
            if earlier is None:
                raise
            return None
        return history, read_sent_jobs(url, site, _read_jobs(site, folder)) if site.flexible_loads else None

    def _finish(self, started: _Started, future: Future[tuple[Trained, Verdict] | str]) -> SiteReport:
        if isinstance(answer := future.result(), str):
            raise InputError(answer)
        trained, verdict = answer
        if (contest := started.promotion.contest()) != started.job.contest:
            verdict = contest.judge(started.job.history, trained, started.job.past_jobs)
        version = self._registry.publish(trained.training, trained.weights).version
        lines = started.promotion.conclude(version, verdict)
        receipt = self._receipt(contest.site.name)
        receipt.parent.mkdir(exist_ok=True)
        write_atomically(receipt, f"{started.digest} {version}".encode())
        return SiteReport(
            started.folder.name,
            "activated" if verdict.promote else "not activated",
            [*(f"warning: {warning}" for warning in (*started.warnings, *doubts(trained))), *lines],
        )

    def _digest(self, site: Site, folder: Path, sent: Sequence[pd.DataFrame | None]) -> str:
        """Of all that the model depends on. What was `sent` includes the history file."""
        if sent:
            digest = hashlib.sha256("".join(each.to_csv() for each in sent if each is not None).encode())
        else:
            with (folder / HISTORY_FILE).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        if (folder / JOBS_FILE).exists():
            digest.update((folder / JOBS_FILE).read_bytes())
        digest.update(site.model_dump_json(exclude_defaults=True).encode())
        digest.update(json.dumps(self._recipe.model_dump(), sort_keys=True).encode())
        return digest.hexdigest()

    def _finished_version(self, site: str, digest: str) -> str | None:
        """Of the site's latest run, if that had the same input. With --force it must be active too."""
        with suppress(FileNotFoundError, ValueError, InputError):
            finished, version = self._receipt(site).read_text().split()
            self._registry.weights(site, version)
            if finished == digest and (not self._force or self._registry.active_version(site) == version):
                return version
        return None

    def _receipt(self, site: str) -> Path:
        """It is written last, so a site that was interrupted is trained again."""
        return self._registry.root / RECEIPTS / site


def _read_jobs(site: Site, folder: Path) -> pd.DataFrame | None:
    return read_jobs(site, folder / JOBS_FILE) if (folder / JOBS_FILE).exists() else None


def _site_folders(root: Path) -> list[Path]:
    folders = [
        folder
        for folder in sorted(root.iterdir())
        if not folder.name.startswith(".") and folder.is_dir() and not _holds_no_site(folder)
    ]
    if not folders:
        raise InputError(f"{root} has no folder with a {SITE_FILE} and a {HISTORY_FILE} in it")
    return folders


def _holds_no_site(folder: Path) -> bool:
    """One that cannot be looked into may hold a site, and must be reported rather than passed over."""
    with suppress(OSError):
        return not any(path.name in (SITE_FILE, HISTORY_FILE) for path in folder.iterdir())
    return False


def _site_name(folder: Path) -> str | None:
    with suppress(InputError):
        return read_site(folder / SITE_FILE).name
    return None


def _guarded(folder: Path, work: Callable[[], Done]) -> Done | SiteReport:
    """Whatever goes wrong with one site, the others go on."""
    try:
        return work()
    except Exception as error:
        return SiteReport(folder.name, "failed", _explained(error).splitlines())


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
