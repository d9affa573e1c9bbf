"""The sites being served, each with its model, kept up to date with the registry's folder."""

import hashlib
import logging
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.plant.decision import Notice
from gridhelm.plant.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.plant.telemetry import Plausible
from gridhelm.registry.loading import MisfitError, load_dispatcher
from gridhelm.registry.store import BadModelError, Registry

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
    version: str | None = None
    """The model that decides; None if the plain rule does."""
    active_version: str | None = None
    """The latest sound version to have been activated, whether or not it still fits the site."""
    training_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    """What is wrong in the registry. They go out with every decision."""


class Fleet:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.sites: dict[str, ServedSite] = {}
        self._watched: dict[str, dict[Path, object]] = {}
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Load what has changed on disk. It blocks, while requests go on with what was there."""
        with self._lock:
            names = self.registry.site_names()
            for name in names:
                watched = self._watched.get(name)
                if watched is None or any(_stamp(path) != stamp for path, stamp in watched.items()):
                    self._reload(name)
            self.sites = {name: self.sites[name] for name in names if name in self.sites}
            self._watched = {name: self._watched[name] for name in names}

    def activate(self, name: str, version: str) -> None:
        """Only a version that loads and fits the site."""
        self._load_model(self.registry.site(name), version)
        self.registry.activate(name, version)
        self.refresh()

    def _reload(self, name: str) -> None:
        self._watched[name] = {}
        self._watch(name, "site.toml", "active.json")
        before = self.sites.get(name)
        notices = []
        try:
            site = self.registry.site(name)
        except InputError as error:
            logger.error("the file of site %s is refused: %s", name, error)
            if before is None:
                return
            site = before.site
            notices.append(
                Notice(
                    code="site_file_refused",
                    message="The site's new file is refused; the last good one holds.",
                )
            )
        served = self._with_last_good_model(name, site, before, notices)
        self.sites = {**self.sites, name: replace(served, notices=tuple(notices))}
        for notice in notices:
            logger.error("site %s: %s", name, notice.message)
        logger.info("serving", extra={"fields": {"site": name, "model_version": served.version}})

    def _with_last_good_model(
        self, name: str, site: Site, before: ServedSite | None, notices: list[Notice]
    ) -> ServedSite:
        for version in self._candidates(name, before, notices):
            self._watch(name, f"versions/{version}/manifest.json", f"versions/{version}/weights.safetensors")
            try:
                return self._load_model(site, version)
            except MisfitError as error:
                notices.append(Notice(code="model_misfit", message=f"{version}: {error}. Train a new one."))
                ranges = self.registry.manifest(name, version).data.ranges
                return replace(
                    _without_model(site), active_version=version, plausible=Plausible.of(site, ranges)
                )
            except InputError as error:
                notices.append(Notice(code="model_refused", message=f"{version} is refused: {error}."))
                if before and before.version == version and before.site == site:
                    return before
        return _without_model(site)

    def _candidates(self, name: str, before: ServedSite | None, notices: list[Notice]) -> list[str]:
        """The active version, then those that were active before it."""
        try:
            versions = self.registry.activations(name)[::-1]
        except (BadModelError, OSError):
            notices.append(Notice(code="model_refused", message=f"{name}/active.json cannot be read."))
            versions = []
        return list(dict.fromkeys([*versions, *([before.version] if before and before.version else [])]))

    def _load_model(self, site: Site, version: str) -> ServedSite:
        dispatcher = load_dispatcher(self.registry, site, version)
        ranges = self.registry.manifest(site.name, version).data.ranges
        return replace(
            _without_model(site),
            dispatcher=dispatcher,
            plausible=Plausible.of(site, ranges),
            version=version,
            active_version=version,
            training_ranges=ranges,
        )

    def _watch(self, name: str, *files: str) -> None:
        """Before they are read, so that a change during the read is seen the next time."""
        paths = [self.registry.root / name / file for file in files]
        self._watched[name].update({path: _stamp(path) for path in paths})


def _without_model(site: Site) -> ServedSite:
    definition = site.model_dump_json()
    digest = hashlib.sha256(definition.encode()).hexdigest()[:32]
    return ServedSite(site.name, site, definition, digest, Dispatcher(site, None), Plausible.of(site, {}))


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
