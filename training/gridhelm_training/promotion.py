"""Whether a new model takes over: only if it is no worse than the one that serves, on days new to both."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gridhelm.plant.site import Site
from gridhelm.registry.changes import replace_site, stored_site
from gridhelm.registry.loading import MisfitError, dispatcher_for, last_sound_model, misfit
from gridhelm.registry.store import BadModelError, NewerModelError, Registry
from gridhelm_training.closed_loop import model_policy, score
from gridhelm_training.pipeline import Trained
from gridhelm_training.timeline import Timeline


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str

    def about(self, site: str, version: str) -> str:
        return f"{site} {version} is {'active' if self.promote else 'stored, but not active'}: {self.reason}."


@dataclass(frozen=True)
class Incumbent:
    version: str
    remark: str
    """Why it serves though it is not the active one; usually empty."""
    model: Trained = field(compare=False)


Rival = Incumbent | Verdict
"""The model to match, or the outcome where no comparison is called for."""


@dataclass(frozen=True)
class Contest:
    """All that a new model is judged by. It names no file, so it can go to another machine."""

    site: Site
    rival: Rival

    def judge(self, history: pd.DataFrame, new: Trained, jobs: pd.DataFrame | None = None) -> Verdict:
        if reason := misfit(new.training.trained_for, self.site):
            return Verdict(False, f"the site's file changed while it trained, and {reason}")
        if isinstance(self.rival, Verdict):
            return self.rival
        return _compare(Timeline.from_history(self.site, history, jobs), new, self.rival)


class Promotion:
    """Made before training begins, so that it can tell what others changed in the registry meanwhile."""

    def __init__(self, registry: Registry, site: Site, site_text: str, *, force: bool) -> None:
        registry.require_writable(site.name)
        self._registry, self._site, self._site_text, self._force = registry, site, site_text, force
        self._stored_at_start = stored_site(registry, site.name)

    def contest(self) -> Contest:
        """As the registry stands now."""
        site = self._updated_site() or self._site
        forced = Verdict(True, "--force was given, so it was not compared")
        return Contest(site, forced if self._force else _rival(self._registry, site))

    def conclude(self, version: str, verdict: Verdict) -> list[str]:
        """Put the site's file in force, activate the version if it won, and say so, the verdict last."""
        if self._updated_site():
            lines = ["The site's file was updated while this trained; the newer one stays in force."]
        else:
            changes = replace_site(self._registry, self._site_text)
            lines = changes if self._stored_at_start else []
        if verdict.promote:
            self._registry.activate(self._site.name, version)
        return [*lines, verdict.about(self._site.name, version)]

    def _updated_site(self) -> Site | None:
        """A limit that was lowered during training must not be raised again by its end."""
        now = stored_site(self._registry, self._site.name)
        return None if now in (self._stored_at_start, self._site) else now


def doubts(model: Trained) -> list[str]:
    """Warnings about a new model. A site's first has no rival that would keep a poor one from serving."""
    result, dearer = model.training.validation, "on its validation days the model cost more than"
    found = []
    if not _is_no_worse(result.model.cost, result.myopic.cost):
        found.append(f"{dearer} the myopic rule; more history may help")
    # Validation has already weighed a convex model against day one, and would have put that in its place.
    is_unweighed = model.training.algorithm != "convex"
    if is_unweighed and result.day_one and not _is_no_worse(result.model.cost, result.day_one.cost):
        found.append(f"{dearer} the day-one critic, which needs no training; try --algorithm convex")
    return found


def unseen_stretches(timeline: Timeline, *models: Trained) -> list[range]:
    """The rows of which no part lies in a period that one of the models learned from."""
    times, step = timeline.times(), timeline.site.step_length
    unseen = np.ones(len(timeline), bool)
    for model in models:
        for start, end in model.training.data.periods:
            unseen[times.searchsorted(start - step, "right") : times.searchsorted(end)] = False
    return timeline.stretches(np.flatnonzero(unseen))


def _rival(registry: Registry, site: Site) -> Rival:
    """What the service would serve: the latest version to have been active that is sound."""
    try:
        versions = registry.activations(site.name)
    except BadModelError as error:
        return Verdict(True, f"no other model can be found to compare with ({error})")
    model, passed_over = last_sound_model(registry, site, versions)
    for version, why in passed_over.items():
        if isinstance(why, NewerModelError):
            return Verdict(False, f"it cannot be compared with {version} ({why})")
        if isinstance(why, MisfitError):
            return Verdict(True, f"{version} can no longer serve ({why})")
    fault = next((f"{version} cannot be loaded ({why})" for version, why in passed_over.items()), "")
    if model is None:
        return Verdict(True, fault or "the site had no active model")
    remark = fault and f", which serves because {fault}"
    return Incumbent(model.version, remark, Trained(model.manifest, model.weights))


def _compare(timeline: Timeline, new: Trained, old: Incumbent) -> Verdict:
    site, stretches = timeline.site, unseen_stretches(timeline, new, old.model)
    days = sum(map(len, stretches)) / site.steps_per_day
    if days < 1:
        return Verdict(
            False,
            f"less than a day of this history is new to both it and {old.version}{old.remark}, "
            "so they cannot be compared; add later days to the history",
        )
    new_cost, old_cost = (
        score(model_policy(dispatcher_for(site, each.training, each.weights)), timeline, stretches).cost
        for each in (new, old.model)
    )
    no_worse = _is_no_worse(new_cost, old_cost)
    return Verdict(
        no_worse,
        f"on {days:.3g} days that neither trained on it cost {new_cost:,.2f}, "
        f"{'no more' if no_worse else 'more'} than the {old_cost:,.2f} of {old.version}{old.remark}",
    )


def _is_no_worse(cost: float, other_cost: float) -> bool:
    return cost <= other_cost or math.isclose(cost, other_cost)
