"""The repair of actions for a whole batch, in a form that autograd can pass through.

The MIP asks the critic only about actions that keep every limit. A critic that learns from no others,
and is asked about no others, spends nothing on the kinks of clipping, which lie just where the optimum does.
"""

import numpy as np
import torch
from torch import Tensor

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.dqn.action_set import ActionSet
from gridhelm.dispatch.dqn.encoding import Encoding
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.plant.connection import rules
from gridhelm.plant.state import State

ROUNDING = 1e-4


class Repair:
    """Tensors have a row for each sample. Powers are in the action's units."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self.units = encoding, len(encoding.unit_kw)
        self._switched, switches = torch.tensor(encoding.switched), len(encoding.switched)
        self._shares = torch.tensor(encoding.unit_shares, dtype=torch.float32)[:, None]
        self._sizes = [self.units, switches] * 3 + [switches, switches, 1, 1]
        self.step_hours = encoding.site.step_hours
        self.limits_size = sum(self._sizes)

    def limits(self, state: State) -> Array:
        """What the repair needs to know of a state. It begins with the merit order's action."""
        encoding, allowed = self._encoding, ActionSet(self._encoding, state)
        by_rule = encoding.action(state, merit_order_decision(encoding.site, state))
        low, high = allowed.whole
        if rules(encoding.site):
            # The batch knows only each unit's range and the total. With one battery, its range says the rest.
            batteries, (narrowed, _) = (
                slice(len(encoding.site.generators), self.units),
                allowed.narrowed(allowed.whole),
            )
            low[:, batteries], high[:, batteries] = narrowed.low[:, batteries], narrowed.high[:, batteries]
        return np.concatenate([by_rule, low[0], high[0], allowed.off, allowed.least_on, allowed.totals])

    def rule_actions(self, limits: Tensor) -> Tensor:
        return limits[:, : self._encoding.action_size]

    def __call__(self, asked: Tensor, limits: Tensor) -> tuple[Tensor, Tensor]:
        """`decision_for(repair=True)` for a batch, and which of the powers were free to move.

        Switches that miss the balance yield to the merit order's.
        """
        parts = limits.split_with_sizes(self._sizes, dim=1)
        _, rule_switches, low, lowest_switch, high, highest_switch, off, least_on, least, most = parts
        asked_powers, asked_switches = asked.tensor_split([self.units], dim=1)
        switches = ((asked_switches > 0) * 2.0 - 1).clamp(lowest_switch, highest_switch)
        floor, ceiling = self._ends(switches, low, high, off, least_on)
        in_reach = (floor @ self._shares <= most + ROUNDING) & (ceiling @ self._shares >= least - ROUNDING)
        switches = torch.where(in_reach, switches, rule_switches)
        floor, ceiling = self._ends(switches, low, high, off, least_on)

        # A clipped power has no slope, so the gradient passes "straight through": the second term is 0.
        free, fixed = ceiling > floor, asked_powers.detach()
        powers = fixed.clamp(floor, ceiling) + free * (asked_powers - fixed)

        # Every unit makes up for what is missing in proportion to the room that it has.
        total = powers @ self._shares
        missing = total.clamp(least, most) - total
        room = (torch.where(missing > 0, ceiling, floor) - powers.detach()).abs()
        powers = powers + missing * room / (room @ self._shares).clamp(min=ROUNDING)
        return torch.cat([powers, switches], dim=1), free

    def _ends(
        self, switches: Tensor, low: Tensor, high: Tensor, off: Tensor, least_on: Tensor
    ) -> list[Tensor]:
        """Each unit's least and most power under those switches."""
        ends = ((low, least_on), (high, high[:, self._switched]))
        return [each.index_copy(1, self._switched, torch.where(switches > 0, on, off)) for each, on in ends]
