"""Whether a site follows its orders. In a trial beside another controller it does not, and saves nothing."""

from pydantic import BaseModel

from gridhelm.plant.site import Site

HOURS_KEPT = 12
"""Of those in which enough moved to tell."""
WRONG_SHARE = 0.25
LEAST_WRONG_HOURS = 2
POWER_TOLERANCE = 0.5
"""A unit that tapers, or whose rating is wrong, still follows."""
SOC_RESOLUTION = 0.02
SWITCHING_HOURS = 0.2
"""For how long a start or a stop may go unseen in an hour."""


class Following(BaseModel):
    """Each hour, the energy that each kind of asset moved is set against what it was ordered to move."""

    hours: float = 0.0
    ordered_kwh: dict[str, float] = {}
    moved_kwh: dict[str, float] = {}
    drift_kwh: float = 0.0
    """How far load and PV moved between calls, which local control may take up."""
    wrong_hours: list[bool] = []

    @property
    def is_followed(self) -> bool:
        wrong = sum(self.wrong_hours)
        return wrong < LEAST_WRONG_HOURS or wrong <= WRONG_SHARE * len(self.wrong_hours)

    def add(
        self,
        site: Site,
        hours: float,
        ordered_kwh: dict[str, float],
        moved_kwh: dict[str, float],
        drift_kw: float,
    ) -> None:
        """From one call to the next. Energies are by the kind's key."""
        for sums, more in ((self.ordered_kwh, ordered_kwh), (self.moved_kwh, moved_kwh)):
            for kind, energy_kwh in more.items():
                sums[kind] = sums.get(kind, 0.0) + energy_kwh
        self.hours, self.drift_kwh = self.hours + hours, self.drift_kwh + drift_kw * hours
        if round(self.hours, 1) >= 1:
            self._judge_hour(site)

    def _judge_hour(self, site: Site) -> None:
        verdicts = []
        for kind, ordered_kwh in self.ordered_kwh.items():
            moved_kwh, unsure_kwh = self.moved_kwh[kind], self.drift_kwh + _resolution_kwh(site, kind)
            if (larger_kwh := max(abs(ordered_kwh), abs(moved_kwh))) > unsure_kwh:
                verdicts.append(abs(moved_kwh - ordered_kwh) > max(unsure_kwh, POWER_TOLERANCE * larger_kwh))
        if verdicts:
            self.wrong_hours = [*self.wrong_hours, any(verdicts)][-HOURS_KEPT:]
        self.hours, self.drift_kwh, self.ordered_kwh, self.moved_kwh = 0.0, 0.0, {}, {}


def _resolution_kwh(site: Site, kind: str) -> float:
    if kind == "batteries":
        return SOC_RESOLUTION * sum(unit.capacity_kwh for unit in site.batteries)
    return SWITCHING_HOURS * float(max((unit.max_kw for unit in getattr(site, kind)), default=0.0))
