"""The demo's own copy of the bundled registry."""

from pathlib import Path

from gridhelm.registry.files import write_atomically
from gridhelm.registry.store import DEMO_DEPOT, DEMO_REGISTRY, DEMO_SITE, Registry


def demo_registry(data_dir: Path) -> Registry:
    """In the data folder, so that an activation outlasts a restart and writes nothing into the package."""
    root = data_dir / "demo-registry"
    for bundled in (file for site in (DEMO_SITE, DEMO_DEPOT) for file in (DEMO_REGISTRY / site).rglob("*.*")):
        copy = root / bundled.relative_to(DEMO_REGISTRY)
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(copy, bundled.read_bytes())
    return Registry(root)
