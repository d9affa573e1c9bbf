"""Solving a stored decision again, with the site, model and context that it had."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gridhelm.assets import kinds_of
from gridhelm.dispatch.dispatcher import Dispatch, Dispatcher, Grounds
from gridhelm.dispatch.dqn.critic import VECTOR, DqnCritic
from gridhelm.dispatch.observation import Observation
from gridhelm.errors import InputError
from gridhelm.plant.physics import TOLERANCE_KW
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm.registry.loading import day_one_dispatcher, load_model
from gridhelm.registry.store import DEMO_REGISTRY, Registry
from gridhelm.runtime.answer import Answer, decided_state
from gridhelm.runtime.fleet import ServedSite
from gridhelm.runtime.grounds import unpacked_grounds
from gridhelm.runtime.settings import Settings
from gridhelm.storage import queries
from gridhelm.storage.database import describe, open_database
from gridhelm.storage.tables import DecisionRow


@dataclass(frozen=True, slots=True)
class Comparison:
    """One set-point. A power of None is a generator that is off, or no PV cap."""

    name: str
    stored_kw: float | None
    replayed_kw: float | None

    @property
    def same(self) -> bool:
        if self.stored_kw is None or self.replayed_kw is None:
            return self.stored_kw == self.replayed_kw
        return abs(self.stored_kw - self.replayed_kw) <= TOLERANCE_KW


@dataclass(frozen=True, slots=True)
class Replayed:
    dispatcher: Dispatcher
    request: DispatchRequest
    state: State
    grounds: Grounds
    dispatch: Dispatch


def replay(settings: Settings, decision_id: str) -> tuple[Answer, list[Comparison]]:
    with open_database(settings.database) as engine, engine.connect() as connection:
        row = queries.find(connection, decision_id)
    if row is None:
        raise InputError(f"database {describe(settings.database)} has no decision {decision_id!r}")
    stored = Answer.model_validate_json(row.answer)
    again = decide_again(Registry(settings.registry or DEMO_REGISTRY), row)
    return stored, list(_compare(again.dispatcher.site, stored, again.dispatch))


def decide_again(registry: Registry, row: DecisionRow, served: ServedSite | None = None) -> Replayed:
    """`served` spares loading the model, if that is still the one."""
    site, request = (
        Site.model_validate_json(row.site_definition),
        DispatchRequest.model_validate_json(row.request),
    )
    state = decided_state(site, request, Answer.model_validate_json(row.answer))
    if served and (served.site, served.version) == (site, row.model_version):
        dispatcher = served.dispatcher
    elif row.status == "fallback":
        dispatcher = Dispatcher(site, None)
    elif row.model_version is None:
        dispatcher = day_one_dispatcher(site)
    else:
        dispatcher = load_model(registry, site, row.model_version).dispatcher
    grounds = (
        unpacked_grounds(row.context) if row.standing else _earlier_grounds(dispatcher, state, row.context)
    )
    if row.status == "fallback":
        dispatch = dispatcher.decide_by_rule(state, "as it did then", pv_capped=request.pv_capped)
    else:
        dispatch = dispatcher.decide(state, grounds, pv_capped=request.pv_capped)
    return Replayed(dispatcher, request, state, grounds, dispatch)


def _earlier_grounds(dispatcher: Dispatcher, state: State, context: bytes) -> Grounds:
    """Old decisions hold one vector. MIP-DQN reads it; a look-ahead has only the readings to go by."""
    grounds = dispatcher.grounds(Observation.alone(dispatcher.site, state), state)
    if isinstance(dispatcher.critic, DqnCritic) and context:
        return Grounds({VECTOR: np.frombuffer(context, "<f4")[: len(grounds.context[VECTOR])]})
    return grounds


def _compare(site: Site, stored: Answer, again: Dispatch) -> Iterator[Comparison]:
    for name, then in stored.generators.items():
        now = again.decision.generators[name]
        yield Comparison(name, then.power_kw if then.on else None, now.power_kw if now.on else None)
    for name, battery in stored.batteries.items():
        yield Comparison(name, battery.power_kw, again.decision.battery_kw[name])
    for kind in (kind for kind in kinds_of(site) if kind.draws):
        for unit, (_, power_kw) in zip(
            getattr(site, kind.key), kind.points(site, again.decision), strict=True
        ):
            yield Comparison(unit.name, getattr(stored, kind.key)[unit.name].power_kw, 0.0 - power_kw)
    yield Comparison("grid", stored.grid_kw, again.decision.grid_kw)
    yield Comparison("PV", stored.pv_kw, again.decision.pv_kw)
    yield Comparison("PV cap", stored.pv_limit_kw, again.pv_limit_kw)
