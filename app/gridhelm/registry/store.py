"""The registry's folder.

SITE/site.toml                               the current site file
SITE/active.json                             which version serves, and which did before it
SITE/versions/VERSION/manifest.json
SITE/versions/VERSION/weights.safetensors
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import safetensors.numpy
from filelock import FileLock
from pydantic import ValidationError

from gridhelm.bundled import BUNDLED
from gridhelm.dispatch.arrays import Weights
from gridhelm.errors import InputError
from gridhelm.plant.site import FOLDER_NAME_PATTERN, Site
from gridhelm.plant.site_file import parse_site, read_site
from gridhelm.registry.files import sync_folder, write_atomically
from gridhelm.registry.manifest import FORMAT_VERSION, FolderName, Manifest, Section, Training

DEMO_REGISTRY = BUNDLED / "models"
DEMO_SITE, DEMO_DEPOT = "demo", "demo-depot"


class NotFoundError(InputError):
    """No such site or version."""


class BadModelError(InputError):
    """A version is corrupt, half-copied or of a newer format."""


class NewerModelError(BadModelError):
    """A version that a later release may well be able to serve."""


class Activations(Section):
    versions: list[FolderName]
    """Oldest first; the last is active."""


class Registry:
    def __init__(self, root: Path) -> None:
        self.root = root

    def site_names(self) -> list[str]:
        return sorted(
            path.parent.name for path in self.root.glob("*/site.toml") if _is_name(path.parent.name)
        )

    def site(self, name: str) -> Site:
        """A site goes by its folder's name, also in a copy whose file still has the old one."""
        path = self._folder(name) / "site.toml"
        if not path.is_file():
            raise NotFoundError(f"the registry has no site '{name}'")
        return read_site(path).model_copy(update={"name": name})

    def versions(self, site: str) -> list[str]:
        """Oldest first."""
        names = [path.name for path in self._folder(site).glob("versions/*/") if _is_name(path.name)]
        return sorted(names, key=lambda name: (len(name), name))

    def active_version(self, site: str) -> str | None:
        return next(reversed(self.activations(site)), None)

    def activations(self, site: str) -> list[str]:
        """The versions that have been active, oldest first."""
        path = self._folder(site) / "active.json"
        try:
            return Activations.model_validate_json(path.read_bytes()).versions
        except FileNotFoundError:
            return []
        except ValidationError:
            raise BadModelError(f"site {site}: active.json is corrupt") from None

    def manifest(self, site: str, version: str) -> Manifest:
        try:
            fields = json.loads(self._read(site, version, "manifest.json"))
            if fields["format_version"] > FORMAT_VERSION:
                raise NewerModelError(f"model {site}/{version} has a newer format; upgrade gridhelm")
            return Manifest.model_validate(fields)
        except (ValueError, KeyError, TypeError):
            raise BadModelError(f"model {site}/{version}: manifest.json is corrupt") from None

    def weights(self, site: str, version: str) -> Weights:
        content = self._read(site, version, "weights.safetensors")
        if hashlib.sha256(content).hexdigest() != self.manifest(site, version).checksum:
            raise BadModelError(f"model {site}/{version}: the weights do not match their checksum")
        return safetensors.numpy.load(content)

    def require_writable(self, site: str) -> None:
        """Raises InputError unless a model of that site could be added. Leaves nothing behind."""
        for target in (self._folder(site), self._folder(site) / "versions"):
            try:
                nearest = next(each for each in (target, *target.absolute().parents) if os.path.lexists(each))
                tempfile.TemporaryDirectory(prefix=".", dir=nearest).cleanup()
            except OSError as error:
                raise InputError(f"the registry cannot be written: {target}: {error.strerror}") from None

    def put_site(self, site_text: str) -> Site:
        """Make this the site's current file."""
        site = parse_site(site_text)
        self._folder(site.name).mkdir(parents=True, exist_ok=True)
        write_atomically(self._folder(site.name) / "site.toml", site_text.encode())
        return site

    def publish(self, training: Training, weights: Weights) -> Manifest:
        """Add a version, whole or not at all. It is not activated."""
        site = training.trained_for.name
        versions = self._folder(site) / "versions"
        versions.mkdir(parents=True, exist_ok=True)
        content = safetensors.numpy.save(
            {name: np.ascontiguousarray(array) for name, array in weights.items()}
        )
        checksum = hashlib.sha256(content).hexdigest()
        with self._lock(site), tempfile.TemporaryDirectory(prefix=".", dir=versions) as scratch:
            numbers = [int(match[1]) for name in self.versions(site) if (match := re.match(r"v(\d+)-", name))]
            # The checksum keeps two registries' models apart in one database of decisions.
            version = f"v{max(numbers, default=0) + 1}-{checksum[:8]}"
            manifest = Manifest(
                **dict(training), site=site, version=version, created_at=datetime.now(UTC), checksum=checksum
            )
            draft = Path(scratch) / version
            draft.mkdir()
            write_atomically(draft / "weights.safetensors", content)
            write_atomically(draft / "manifest.json", manifest.model_dump_json(indent=1).encode())
            draft.rename(versions / version)
            sync_folder(versions)
        return manifest

    def activate(self, site: str, version: str) -> None:
        """This also mends a corrupt active.json."""
        self.weights(site, version)
        with self._lock(site):
            try:
                before = self.activations(site)
            except BadModelError:
                before = []
            if before[-1:] != [version]:
                self._write_activations(site, [*before, version])

    def rollback(self, site: str, check: Callable[[str], object]) -> str:
        """Undo the latest activation, unless `check` raises for the version before it, which is returned."""
        with self._lock(site):
            earlier = self.activations(site)[:-1]
            if not earlier:
                raise InputError(f"site '{site}' has no earlier activation to go back to")
            check(earlier[-1])
            self._write_activations(site, earlier)
        return earlier[-1]

    def _write_activations(self, site: str, versions: list[str]) -> None:
        write_atomically(
            self._folder(site) / "active.json", Activations(versions=versions).model_dump_json().encode()
        )

    def _lock(self, site: str) -> FileLock:
        return FileLock(self._folder(site) / ".lock", mode=0o664)

    def _read(self, site: str, version: str, file: str) -> bytes:
        folder = self._folder(site) / "versions" / _checked(version)
        if not folder.is_dir():
            raise NotFoundError(f"site '{site}' has no model version '{version}'")
        try:
            return (folder / file).read_bytes()
        except OSError as error:
            raise BadModelError(f"model {site}/{version}: {file}: {error.strerror}") from None

    def _folder(self, site: str) -> Path:
        return self.root / _checked(site)


def _is_name(name: str) -> bool:
    return re.fullmatch(FOLDER_NAME_PATTERN, name) is not None


def _checked(name: str) -> str:
    if not _is_name(name):
        raise NotFoundError(f"{name!r} is not the name of a site or version")
    return name
