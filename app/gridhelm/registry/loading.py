"""Joining a stored model to a site's current file."""

from collections.abc import Iterable
from dataclasses import dataclass

from gridhelm.dispatch.algorithms import CRITICS, unsupported
from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.convex.critic import day_one_critic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.registry.manifest import Manifest, Training
from gridhelm.registry.store import BadModelError, NewerModelError, Registry


class MisfitError(InputError):
    """The site's assets are no longer those that the model was trained for."""


@dataclass(frozen=True, slots=True)
class StoredModel:
    """A version, ready to decide under one site file."""

    version: str
    manifest: Manifest
    weights: Weights
    dispatcher: Dispatcher


def misfit(trained_for: Site, site: Site) -> str | None:
    """Why a model cannot serve the site, if it cannot. Limits and costs may differ freely."""
    if trained_for.step_minutes != site.step_minutes:
        return f"it was trained for steps of {trained_for.step_minutes} minutes"
    if (trained_for.grid is None) != (site.grid is None):
        return f"it was trained {'with' if trained_for.grid else 'without'} a grid"
    for kind in ("generators", "batteries"):
        then, now = (sorted(asset.name for asset in getattr(each, kind)) for each in (trained_for, site))
        if then != now:
            return f"it was trained for the {kind} {then}, and the site has {now}"
    return None


def dispatcher_for(site: Site, training: Training, weights: Weights) -> Dispatcher:
    """The model, under the limits and costs of `site`."""
    if reason := misfit(training.trained_for, site) or unsupported(training.algorithm, site):
        raise MisfitError(f"the model does not fit site '{site.name}': {reason}")
    if training.algorithm not in CRITICS:
        raise NewerModelError(
            f"algorithm '{training.algorithm}' is unknown to this release; upgrade gridhelm"
        )
    # Weights know assets by position, and the site file may list them in another order now.
    generators, batteries = {g.name: g for g in site.generators}, {b.name: b for b in site.batteries}
    ordered = site.model_copy(
        update={
            "generators": [generators[generator.name] for generator in training.trained_for.generators],
            "batteries": [batteries[battery.name] for battery in training.trained_for.batteries],
        }
    )
    return Dispatcher(ordered, CRITICS[training.algorithm](ordered, weights), f"{site!r} {training!r}")


def day_one_dispatcher(site: Site) -> Dispatcher:
    """For a site with no model that fits it."""
    return Dispatcher(site, day_one_critic(site), repr(site))


def load_model(registry: Registry, site: Site, version: str | None = None) -> StoredModel:
    """A version, by default the active one. Whatever keeps it from serving is an InputError."""
    version = version or registry.active_version(site.name)
    if version is None:
        raise InputError(f"{registry.root} has no active model of site '{site.name}'; train one first")
    manifest, weights = registry.manifest(site.name, version), registry.weights(site.name, version)
    try:
        return StoredModel(version, manifest, weights, dispatcher_for(site, manifest, weights))
    except InputError:
        raise
    except Exception as error:
        raise BadModelError(f"model {site.name}/{version} cannot be loaded ({error!r})") from error


def last_sound_model(
    registry: Registry, site: Site, activations: Iterable[str], in_memory: StoredModel | None = None
) -> tuple[StoredModel | None, dict[str, InputError]]:
    """The model to serve, and why each version activated after it was passed over, the latest first.

    A misfit ends the search: older versions were trained for an older site still. `in_memory` stands in
    for its own files, should they have been damaged since.
    """
    passed_over: dict[str, InputError] = {}
    for version in dict.fromkeys(reversed([*activations])):
        try:
            return load_model(registry, site, version), passed_over
        except InputError as error:
            passed_over[version] = error
            if isinstance(error, MisfitError):
                break
            if in_memory and in_memory.version == version:
                return in_memory, passed_over
    return None, passed_over
