"""The repair of actions for a whole batch, in a form that autograd can pass through.

The MIP asks the critic only about actions that keep every limit. A critic that learns from no others,
and is asked about no others, spends nothing on the kinks of clipping, which lie just where the optimum does.
"""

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


class Repair:
    """Tensors have a row for each sample. Powers are in the action's units."""

    def __init__(self, encoding: Encoding, pull: float) -> None:
        self._encoding, self._pull = encoding, pull * encoding.site.step_hours
        self._units, switches = len(encoding.unit_kw), len(encoding.switched)
        self._switched = torch.tensor(encoding.switched)
        self._shares = torch.tensor(encoding.unit_shares, dtype=torch.float32)[:, None]
        self._sizes = [self._units, switches, self._units, switches, switches, switches, switches, 1, 1]
        self.limits_size = sum(self._sizes)

    def limits(self, state: State) -> Array:
        """What the repair needs to know of a state, with switches under which the balance is in reach."""
        encoding, allowed = self._encoding, ActionSet(self._encoding, state)
        all_off = decision_for(encoding, state, np.full(encoding.action_size, -1.0), repair=True)
        sparing = encoding.action(state, all_off)[self._units :]
        low, high = allowed.whole
        return np.concatenate([low[0], high[0], allowed.off, allowed.least_on, sparing, allowed.totals])

    def __call__(self, asked: Tensor, limits: Tensor) -> Tensor:
        """`decision_for(repair=True)` for a batch. Switches that miss the balance yield to the sparing ones.

        A limit or a switch has no slope, so each passes the gradient on as if smooth ("straight through").
        """
        parts = limits.split_with_sizes(self._sizes, dim=1)
        low, lowest_switch, high, highest_switch, off, least_on, sparing, least, most = parts
        asked_powers = asked.detach()[:, : self._units]
        switches = ((asked[:, self._units :] > 0) * 2.0 - 1).clamp(lowest_switch, highest_switch)
        floor, ceiling = self._ends(switches, low, high, off, least_on)
        in_reach = (floor @ self._shares <= most + ROUNDING) & (ceiling @ self._shares >= least - ROUNDING)
        switches = torch.where(in_reach, switches, sparing)
        floor, ceiling = self._ends(switches, low, high, off, least_on)
        powers = asked_powers.clamp(floor, ceiling)

        if asked.requires_grad:
            # These are 0 with a slope of 1. From −1 to 1, a switch adds its generator's power.
            of_powers, of_switches = (asked - asked.detach()).tensor_split([self._units], dim=1)
            added = asked_powers[:, self._switched].clamp(least_on, high[:, self._switched]) - off
            powers = (powers + of_powers).index_add(1, self._switched, of_switches * added / 2)
            switches = switches + of_switches

        # Every unit makes up for what is missing in proportion to the room that it has.
        total = powers @ self._shares
        missing = total.clamp(least, most) - total
        room = (torch.where(missing > 0, ceiling, floor) - powers.detach()).abs()
        return torch.cat([powers + missing * room / (room @ self._shares).clamp(min=ROUNDING), switches], 1)

    def pull_loss(self, asked: Tensor, repaired: Tensor) -> Tensor:
        """pull/2 · ‖asked − repaired‖². A switch that was granted is only drawn, gently, to 0."""
        powers, switches = asked.tensor_split([self._units], dim=1)
        done_powers, done_switches = repaired.tensor_split([self._units], dim=1)
        granted = (switches > 0) == (done_switches > 0)
        apart = torch.where(granted, SWITCH_SHARE_OF_PULL * switches**2, (switches - done_switches) ** 2)
        return self._pull / 2 * (((powers - done_powers) ** 2).sum() + apart.sum()) / len(asked)

    def _ends(
        self, switches: Tensor, low: Tensor, high: Tensor, off: Tensor, least_on: Tensor
    ) -> list[Tensor]:
        """Each unit's least and most power under those switches."""
        ends = ((low, least_on), (high, high[:, self._switched]))
        return [each.index_copy(1, self._switched, torch.where(switches > 0, on, off)) for each, on in ends]
