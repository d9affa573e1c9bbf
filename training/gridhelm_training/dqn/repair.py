"""The repair of an action for a whole batch, and the actor's slope through it.

The MIP asks the critic only about actions that keep every limit. A critic that learns from no others,
and is asked about no others, spends nothing on the kinks of clipping, which lie just where the optimum does.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.dqn.action_set import ActionSet
from gridhelm.dispatch.dqn.actions import decision_for
from gridhelm.dispatch.dqn.encoding import Encoding
from gridhelm.plant.state import State

ROUNDING = 1e-4
SWITCH_SHARE_OF_PULL = 0.05


class Repaired(NamedTuple):
    """Each tensor has a column for each sample."""

    actions: Tensor
    givers: Tensor
    """How much of a further unit of total power each unit would give; 0 where the grid would."""
    reach: Tensor
    """How far switching each generator on moves its power."""
    overruled: Tensor
    """Switches that were not left as asked."""


class Repair:
    def __init__(self, encoding: Encoding, pull: float) -> None:
        self._encoding, self._pull = encoding, pull * encoding.site.step_hours
        self._units, switches = len(encoding.unit_kw), len(encoding.switched)
        self._switched = torch.tensor(encoding.switched)
        self._shares = torch.tensor(encoding.unit_shares, dtype=torch.float32)[:, None]
        self._sizes = [self._units, switches, self._units, switches, switches, switches, switches, 1, 1]
        self.room_size = sum(self._sizes)

    def room(self, state: State) -> Array:
        """What the repair needs to know of a state, with switches under which the balance is in reach."""
        encoding, allowed = self._encoding, ActionSet(self._encoding, state)
        all_off = decision_for(encoding, state, np.full(encoding.action_size, -1.0), repair=True)
        sparing = encoding.action(state, all_off)[self._units :]
        low, high = allowed.whole
        return np.concatenate([low[0], high[0], allowed.off, allowed.least_on, sparing, allowed.totals])

    def __call__(self, asked: Tensor, rooms: Tensor) -> Repaired:
        """`decision_for(repair=True)` for a batch. Switches that miss the balance yield to the room's."""
        parts = torch.split_with_sizes(rooms, self._sizes)
        low, lowest_switch, high, highest_switch, off, least_on, sparing, least, most = parts
        wished = (asked[self._units :] > 0) * 2.0 - 1
        switches = wished.clamp(lowest_switch, highest_switch)
        floor, ceiling = self._ends(switches, low, high, off, least_on)
        in_reach = (self._total(floor) <= most + ROUNDING) & (self._total(ceiling) >= least - ROUNDING)
        switches = torch.where(in_reach, switches, sparing)
        floor, ceiling = self._ends(switches, low, high, off, least_on)

        powers = asked[: self._units].clamp(floor, ceiling)
        total = self._total(powers)
        missing = total.clamp(least, most) - total
        room = torch.where(missing > 0, ceiling, floor).sub_(powers).abs_()
        givers = room.div_(self._total(room).clamp_(min=ROUNDING)).mul_(missing != 0)
        reach = asked[self._switched].clamp(least_on, high[self._switched]).sub_(off)
        return Repaired(
            torch.cat([powers.addcmul_(givers, missing), switches]), givers, reach, switches != wished
        )

    def slope(self, asked: Tensor, repaired: Repaired, slope: Tensor) -> Tensor:
        """From the loss's slope at the repaired action to that at the asked one, with a pull between the two.

        Power that one unit adds, others give up. Limits and switches pass the slope as if smooth.
        """
        units = self._units
        powers = slope[:units] - self._shares * (slope[:units] * repaired.givers).sum(dim=0)
        switches = slope[units:].addcmul(powers[self._switched], repaired.reach, value=0.5)
        apart = asked - repaired.actions
        apart[units:] = torch.where(repaired.overruled, apart[units:], SWITCH_SHARE_OF_PULL * asked[units:])
        return torch.cat([powers, switches]).add_(apart, alpha=self._pull)

    def _total(self, powers: Tensor) -> Tensor:
        return torch.mm(self._shares.T, powers)

    def _ends(
        self, switches: Tensor, low: Tensor, high: Tensor, off: Tensor, least_on: Tensor
    ) -> list[Tensor]:
        """Each unit's least and most power under those switches."""
        ends = ((low, least_on), (high, high[self._switched]))
        return [each.index_copy(0, self._switched, torch.where(switches > 0, on, off)) for each, on in ends]
