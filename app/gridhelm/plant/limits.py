"""What each unit may do in the coming step."""

from dataclasses import dataclass

from gridhelm.assets import Kind, kinds_of
from gridhelm.assets.battery import live_battery
from gridhelm.assets.offer import IDLE, ROUNDING_KW, Offer, Span
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

__all__ = ["IDLE", "ROUNDING_KW", "Limits", "Span", "live_battery", "step_limits"]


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

    @property
    def pv(self) -> Span:
        return self.by_kind["pv"][0].running

    @property
    def grid(self) -> Span:
        return self.by_kind["grid"][0].running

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

    def first_of(self, key: str) -> int:
        """The position of a kind's first unit in `offers`."""
        keys = list(self.by_kind)
        return sum(len(self.by_kind[each]) for each in keys[: keys.index(key)])


_latest: list[tuple[Site, State, Limits]] = []


def step_limits(site: Site, state: State) -> Limits:
    """The solver, the check and the order ask for one state in turn, so the latest result is kept."""
    for known_site, known_state, limits in _latest[:]:
        if known_site is site and known_state is state:
            return limits
    limits = _limits(site, state)
    _latest[:] = [(site, state, limits)]
    return limits


def _limits(site: Site, state: State) -> Limits:
    hours, kinds = site.step_hours, kinds_of(site)
    by_kind = {kind.key: kind.offers(site, state, hours) for kind in kinds}
    offers = [offer for own in by_kind.values() for offer in own]
    formed = any(offer.forms_grid and not offer.switched for offer in offers)
    formers = [] if formed else [g for g, unit in enumerate(by_kind.get("generators", ())) if unit.forms_grid]
    return Limits(hours, kinds, by_kind, offers, formed, formers)
