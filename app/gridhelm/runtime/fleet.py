"""The sites being served, each with its model, kept up to date with the registry's folder."""

import hashlib
import logging
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.errors import InputError
from gridhelm.plant.decision import Notice
from gridhelm.plant.site import Site
from gridhelm.plant.telemetry import Plausible
from gridhelm.registry.loading import (
    MisfitError,
    StoredModel,
    day_one_dispatcher,
    last_sound_model,
    load_model,
)
from gridhelm.registry.store import BadModelError, Registry
from gridhelm.runtime.errors import ConflictError

MODEL_FILES = ("manifest.json", "weights.safetensors")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ServedSite:
    """Replaced whole on any change, so a request sees one site file and one model throughout."""

    name: str
    site: Site
    definition: str
    definition_hash: str
    dispatcher: Dispatcher
    plausible: Plausible
    model: StoredModel | None = None
    """None while the site has none that fits it."""
    active_version: str | None = None
    """The latest sound version to have been activated, whether or not it still fits the site."""
    training_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    """What is wrong in the registry. They go out with every decision."""

    @property
    def version(self) -> str | None:
        return self.model.version if self.model else None


class Fleet:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.sites: dict[str, ServedSite] = {}
        self.refused: dict[str, str] = {}
        """Why each site that has never had a sound file is not served."""
        self._watched: dict[str, dict[Path, object]] = {}
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Load what has changed on disk. It blocks, while requests go on with what was there."""
        with self._lock:
            names = self.registry.site_names()
            for name in names:
                if self.has_changed(name):
                    self._reload(name)
            self.sites = {name: self.sites[name] for name in names if name in self.sites}
            self.refused = {name: self.refused[name] for name in names if name not in self.sites}
            self._watched = {name: self._watched[name] for name in names}

    def has_changed(self, name: str) -> bool:
        """Whether the site's files are other than those that were loaded."""
        watched = self._watched.get(name)
        return watched is None or any(_stamp(path) != stamp for path, stamp in watched.items())

    def activate(self, name: str, version: str) -> None:
        """Only a version that loads and fits the site. It serves on return."""
        with self._lock:
            load_model(self.registry, self.registry.site(name), version)
            self.registry.activate(name, version)
            # Even if no file has changed: activating again must mend a load that failed.
            self._reload(name)
            served = self.sites.get(name)
        if served is None or served.version != version:
            causes = " ".join(notice.message for notice in served.notices) if served else ""
            raise ConflictError(f"{version} was activated, but does not serve. {causes}".strip())

    def _reload(self, name: str) -> None:
        # Stamped before they are read, so that a change during the read is seen the next time.
        stamps = self._stamps(name, "site.toml", "active.json")
        try:
            self._load(name, stamps)
        finally:
            self._watched[name] = stamps

    def _load(self, name: str, stamps: dict[Path, object]) -> None:
        before = self.sites.get(name)
        notices = []
        try:
            site = self.registry.site(name)
        except InputError as error:
            logger.error("the file of site %s is refused: %s", name, error)
            if before is None:
                # Callers are not told where the registry lies.
                why = str(error).replace(str(self.registry.root / name / "site.toml"), "site.toml")
                self.refused = {**self.refused, name: why}
                return
            site = before.site
            notices.append(
                Notice(
                    code="site_file_refused",
                    message="The site's new file is refused; the last good one holds.",
                )
            )
        activations = self._activations(name, before, notices)
        stamps_by_version = {
            version: self._stamps(name, *(f"versions/{version}/{file}" for file in MODEL_FILES))
            for version in activations
        }
        served, tried = self._with_last_sound_model(site, activations, before, notices)
        for version in tried:
            stamps.update(stamps_by_version[version])
        self.sites = {**self.sites, name: replace(served, notices=tuple(notices))}
        for notice in notices:
            logger.error("site %s: %s", name, notice.message)
        logger.info("serving", extra={"site": name, "model_version": served.version})

    def _with_last_sound_model(
        self, site: Site, activations: list[str], before: ServedSite | None, notices: list[Notice]
    ) -> tuple[ServedSite, list[str]]:
        """Also gives the versions that were tried."""
        in_memory = before.model if before and before.site == site else None
        model, passed_over = last_sound_model(self.registry, site, activations, in_memory)
        active = model.version if model else None
        ranges = model.manifest.data.ranges if model else {}
        for version, error in passed_over.items():
            if isinstance(error, MisfitError):
                notices.append(Notice(code="model_misfit", message=f"{version}: {error}. Train a new one."))
                active, ranges = version, self.registry.manifest(site.name, version).data.ranges
            else:
                notices.append(Notice(code="model_refused", message=f"{version} is refused: {error}."))
        definition = site.model_dump_json()
        served = ServedSite(
            name=site.name,
            site=site,
            definition=definition,
            definition_hash=hashlib.sha256(definition.encode()).hexdigest()[:32],
            dispatcher=model.dispatcher if model else day_one_dispatcher(site),
            plausible=Plausible.of(site, ranges),
            model=model,
            active_version=active,
            training_ranges=ranges if model else {},
        )
        return served, [*passed_over, *([model.version] if model else [])]

    def _activations(self, name: str, before: ServedSite | None, notices: list[Notice]) -> list[str]:
        """Oldest first. The version that serves now is the last resort."""
        serving = [before.version] if before and before.version else []
        try:
            return serving + self.registry.activations(name)
        except (BadModelError, OSError):
            notices.append(Notice(code="model_refused", message=f"{name}/active.json cannot be read."))
            return serving

    def _stamps(self, name: str, *files: str) -> dict[Path, object]:
        paths = [self.registry.root / name / file for file in files]
        return {path: _stamp(path) for path in paths}


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
