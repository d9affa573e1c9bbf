"""What each unit may do in the coming step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeVar

from gridhelm.assets import Kind, kinds_of
from gridhelm.assets.battery import live_battery
from gridhelm.assets.offer import IDLE, ROUNDING_KW, Offer, Span
from gridhelm.plant.allocation import with_dues
from gridhelm.plant.connection import JointLimit, joint_limits
from gridhelm.plant.giving_way import GivenWay, with_soft_limits
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

__all__ = ["IDLE", "ROUNDING_KW", "Limits", "Span", "live_battery", "step_limits"]

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Limits:
    """Units are in the site's order. Positive power feeds the bus."""

    hours: float
    kinds: list[Kind]
    by_kind: dict[str, list[Offer]]
    offers: list[Offer]
    """Of all kinds, one after another."""
    bus_is_formed: bool
    """By the grid or a battery."""
    forming_generators: list[int]
    """One of these must run. Empty if the bus is formed without them, or none can run."""
    joint: list[JointLimit]
    state: State
    """With the limits of all windows under way, as far as they have not given way."""
    given_way: Sequence[GivenWay] = ()

    @property
    def pv(self) -> Span:
        return self.by_kind["pv"][0].running

    @property
    def grid(self) -> Span:
        return self.by_kind["grid"][0].running

    @property
    def is_on_grid(self) -> bool:
        return self.by_kind["grid"][0].forms_grid

    @property
    def batteries(self) -> list[Span]:
        return [offer.running for offer in self.by_kind.get("batteries", ())]

    @property
    def generators(self) -> list[Offer]:
        return self.by_kind.get("generators", [])

    @property
    def switched(self) -> list[Offer]:
        """Generators come first."""
        return [offer for offer in self.offers if offer.switched]

    def with_offers(self, offers: list[Offer]) -> "Limits":
        return replace(self, offers=offers, by_kind=self.cut_by_kind(offers))

    def cut_by_kind(self, each_unit: list[Item]) -> dict[str, list[Item]]:
        """From a list with an item for each of `offers`."""
        items = iter(each_unit)
        return {key: list(islice(items, len(own))) for key, own in self.by_kind.items()}

    def first_of(self, key: str) -> int:
        """The position of a kind's first unit in `offers`."""
        keys = list(self.by_kind)
        return sum(len(self.by_kind[each]) for each in keys[: keys.index(key)])


_latest: list[tuple[Site, State, Limits]] = []


def step_limits(site: Site, state: State, hours: float | None = None) -> Limits:
    """For what is left of the step, or for so many hours.

    The solver, the check and the order ask for one state in turn, so the latest result is kept.
    """
    if hours is not None:
        return _limits(site, state.in_force(), hours)
    for known_site, known_state, limits in _latest[:]:
        if known_site is site and known_state is state:
            return limits
    limits = _limits(site, state.in_force(), state.hours_left(site))
    _latest[:] = [(site, state, limits)]
    return limits


def _limits(site: Site, state: State, hours: float) -> Limits:
    state, given_way = with_soft_limits(site, state, hours, partial(_offered, site))
    return with_dues(_offered(site, state, hours, given_way), state.load_kw)


def _offered(site: Site, state: State, hours: float, given_way: Sequence[GivenWay] = ()) -> Limits:
    kinds = kinds_of(site)
    by_kind = {kind.key: kind.offers(site, state, hours) for kind in kinds}
    offers = [offer for own in by_kind.values() for offer in own]
    formed = any(offer.forms_grid and not offer.switched for offer in offers)
    formers = [] if formed else [g for g, unit in enumerate(by_kind.get("generators", ())) if unit.forms_grid]
    joint = joint_limits(site, state.load_kw, by_kind)
    return Limits(hours, kinds, by_kind, offers, formed, formers, joint, state, given_way)
