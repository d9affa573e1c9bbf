"""Joining a stored model to a site's current file."""

from gridhelm.dispatch.algorithms import CRITICS
from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.plant.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.registry.manifest import Training
from gridhelm.registry.store import BadModelError, NewerModelError, Registry


class MisfitError(InputError):
    """The site's assets are no longer those that the model was trained for."""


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
    if reason := misfit(training.trained_for, site):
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
    return Dispatcher(ordered, CRITICS[training.algorithm](ordered, weights))


def load_dispatcher(registry: Registry, site: Site, version: str) -> Dispatcher:
    """A stored model under that site file. Whatever keeps it from serving is an InputError."""
    manifest, weights = registry.manifest(site.name, version), registry.weights(site.name, version)
    try:
        return dispatcher_for(site, manifest, weights)
    except InputError:
        raise
    except Exception as error:
        raise BadModelError(f"model {site.name}/{version} cannot be loaded ({error!r})") from error
