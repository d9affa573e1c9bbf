"""Every unit's power under one commitment, moved only in ways that keep the limits."""

from collections.abc import Iterable, Mapping

from gridhelm.plant.connection import JointLimit
from gridhelm.plant.limits import ROUNDING_KW, Limits, Span
from gridhelm.plant.state import State


class Powers:
    """Units go by their position in `limits.offers`."""

    def __init__(
        self, limits: Limits, state: State, spans: list[Span], asked_kw: Mapping[int, float]
    ) -> None:
        """As near to what is asked as the limits allow. The grid and curtailment take up what they can."""
        self._state, self._spans = state, spans
        self._pv, self._grid = limits.first_of("pv"), limits.first_of("grid")
        self.kw = [span.clip(asked_kw.get(at, 0.0)) for at, span in enumerate(spans)]
        self.kw[self._pv] = spans[self._pv].high_kw
        self._joint: list[JointLimit] = []
        for limit in limits.joint:
            # PV gives way first, and a battery charges less before an engine gives more.
            steady = [at for at in limit.members if not limits.offers[at].switched]
            for units in ([self._pv], steady, limit.members):
                self._move(units, limit.span.clip(self._total_kw(limit)) - self._total_kw(limit))
            self._joint.append(limit)
        self._settle_grid_and_pv()

    def balance(self, units: list[int]) -> None:
        """Reach the least unbalance. Each of those units gives the same share of the room that it has."""
        self._move(units, self._missing_kw)
        if self._joint and abs(self._missing_kw) > ROUNDING_KW:
            # Joint limits that overlap can leave room that only one unit after another can take up.
            for unit in (self._grid, self._pv, *units):
                self._move([unit], self._missing_kw)
        self._settle_grid_and_pv()

    @property
    def _missing_kw(self) -> float:
        return self._state.load_kw - sum(self.kw)

    def _total_kw(self, limit: JointLimit) -> float:
        return sum(self.kw[at] for at in limit.members)

    def _move(self, units: Iterable[int], change_kw: float) -> None:
        """Change the units' total by so much, or as far as there is room."""
        if not change_kw:
            return
        end, sign = (1, 1.0) if change_kw > 0 else (0, -1.0)
        rooms_kw = {at: abs(self._spans[at][end] - self.kw[at]) for at in units}
        for limit in self._joint:
            members = rooms_kw.keys() & limit.members
            shared_kw = max(0.0, sign * (limit.span[end] - self._total_kw(limit)))
            if (own_kw := sum(rooms_kw[at] for at in members)) > shared_kw:
                rooms_kw |= {at: rooms_kw[at] * shared_kw / own_kw for at in members}
        share = abs(change_kw) / max(abs(change_kw), sum(rooms_kw.values()))
        for at, room_kw in rooms_kw.items():
            self.kw[at] = self._spans[at].clip(self.kw[at] + sign * share * room_kw)

    def _settle_grid_and_pv(self) -> None:
        """The cheapest split of those with the least unbalance; of equals, the one that curtails least."""
        self.kw[self._pv] = self.kw[self._grid] = 0.0
        needed_kw, pv, grid, state = (
            self._missing_kw,
            self._spans[self._pv],
            self._spans[self._grid],
            self._state,
        )
        for limit in self._joint:
            left = Span(*(end_kw - self._total_kw(limit) for end_kw in limit.span))
            if self._grid in limit.members:
                needed_kw = left.clip(needed_kw)
            else:
                pv = Span(*map(pv.clip, left))
        least_kw, most_kw = (grid.clip(needed_kw - pv_kw) for pv_kw in reversed(pv))
        self.kw[self._grid] = min(
            (least_kw, Span(least_kw, most_kw).clip(0.0), most_kw),
            key=lambda kw: kw * (state.import_price if kw > 0 else state.export_price),
        )
        self.kw[self._pv] = pv.clip(needed_kw - self.kw[self._grid])
