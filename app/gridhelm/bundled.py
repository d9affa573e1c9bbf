"""Folders that a wheel carries inside the package, and a checkout at its top level."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parents[1]

MIGRATIONS = _ROOT / "migrations"
DEMO_REGISTRY = _ROOT / "models"
