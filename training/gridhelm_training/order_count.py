"""How often an inverter would be written to."""

from gridhelm.dispatch.order import Order
from gridhelm.plant.site import Site

NEW_ORDER_SHARE_OF_RATING = 0.05


class OrderCount:
    """An order is new if it differs from the last new one by over a twentieth of the batteries' power."""

    def __init__(self, site: Site) -> None:
        self._least_kw = NEW_ORDER_SHARE_OF_RATING * sum(b.discharge_limit_kw for b in site.batteries)
        self._written_kw: dict[tuple[str, str], float] = {}

    def is_new(self, order: Order) -> bool:
        told_kw, written_kw = _told_kw(order), self._written_kw
        if told_kw.keys() == written_kw.keys() and all(
            abs(power_kw - written_kw[key]) <= self._least_kw for key, power_kw in told_kw.items()
        ):
            return False
        self._written_kw = told_kw
        return True


def _told_kw(order: Order) -> dict[tuple[str, str], float]:
    """A battery's power does not matter while it follows, or while the band is a single point."""
    band = order.grid_band
    holds = not band or band.low_kw < band.high_kw
    told_kw = {("hold", name): kw * holds for name, kw in order.battery_kw.items() if name != order.follower}
    if band and told_kw:
        told_kw |= {("band", "low"): band.low_kw, ("band", "high"): band.high_kw}
    return told_kw
