"""Replacing a site's file, and saying what that changed."""

from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.plant.site_file import parse_site
from gridhelm.registry.store import Registry


def stored_site(registry: Registry, name: str) -> Site | None:
    """None if the registry has no file of that site, or none that can be read."""
    try:
        return registry.site(name)
    except InputError:
        return None


def replace_site(registry: Registry, site_text: str) -> list[str]:
    """A line for each value that differs from the file before."""
    old = stored_site(registry, parse_site(site_text).name)
    new = registry.put_site(site_text)
    if old is None:
        return [f"Site {new.name} now has this file."]
    return [f"Changed {line}" for line in _differences("", _by_name(old), _by_name(new))]


def _by_name(site: Site) -> dict[str, object]:
    """The order of assets means nothing."""
    keys = site.model_dump()
    return keys | {
        kind: {each["name"]: each for each in keys[kind]}
        for kind in ("generators", "batteries", "heat_stores")
    }


def _differences(key: str, old: object, new: object) -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            line
            for name in old | new
            for line in _differences(f"{key}.{name}" if key else name, old.get(name), new.get(name))
        ]
    if isinstance(old, dict) or isinstance(new, dict):
        return [f"{key}: {'added' if old is None else 'removed'}"]
    return [] if old == new else [f"{key}: {_shown(old)} -> {_shown(new)}"]


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "not set" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
