"""Where `migrations` and `models` are: inside the package in a wheel, at the top level in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

BUNDLED = _PACKAGE if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parents[1]
