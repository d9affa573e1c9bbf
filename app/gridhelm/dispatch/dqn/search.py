"""Narrowing where the best action can be, so that few neurons need a binary.

A box of actions is dropped only when a bound proves that nothing in it beats an action that is known
to be feasible. So the MIP over what is left has the same optimum as the MIP over everything.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.dqn.action_set import ActionSet, Boxes
from gridhelm.dispatch.dqn.bounds import bound
from gridhelm.dispatch.dqn.networks import Objective
from gridhelm.dispatch.solver import SolveLimits

FEW_OPEN_NEURONS = 4
FEWEST_BOXES_AT_ONCE = 32
MOST_BOXES_AT_ONCE = 8192
MOST_ROUNDS = 40
MOST_ACTIONS_TO_CUT = 12
"""With more entries in the action, the boxes multiply faster than they shrink."""
Q_TOLERANCE = 1e-9


@dataclass
class Region:
    """Holds the best action. Neurons are those of all hidden layers, one layer after another."""

    action_low: Array
    action_high: Array
    neuron_low: Array
    neuron_high: Array
    known_action: Array
    """The best feasible action that has been seen."""

    @property
    def open_neurons(self) -> np.ndarray:
        return (self.neuron_low < 0) & (self.neuron_high > 0)


def narrow_down(
    objective: Objective,
    actions: ActionSet,
    start: Array,
    is_feasible: Callable[[Array], bool],
    solve_limits: SolveLimits,
) -> Region:
    """`start` must be feasible."""
    known, boxes = start, _allowed(actions, actions.whole)
    for _ in range(MOST_ROUNDS):
        bounds = bound(objective.q.layers, boxes)
        slopes = bounds.slopes + objective.slopes
        corners = actions.best_corners(boxes, slopes)
        known = _better(objective, known, _allowed(actions, Boxes(corners, corners)).low, is_feasible)
        ceilings = bounds.height + (slopes * corners).sum(axis=1)
        hopeful = ceilings > objective(known) + Q_TOLERANCE
        boxes = boxes.where(hopeful)
        region = _around(objective, known, boxes, bounds.low[hopeful], bounds.high[hopeful])
        crowded = 2 * len(boxes.low) > MOST_BOXES_AT_ONCE or len(start) > MOST_ACTIONS_TO_CUT
        if region.open_neurons.sum() <= FEW_OPEN_NEURONS or crowded or not solve_limits.seconds_left:
            break
        boxes = _allowed(actions, _cut(actions, boxes, bounds.blame[hopeful]))
    return region


def _allowed(actions: ActionSet, boxes: Boxes) -> Boxes:
    narrowed, left = actions.narrowed(boxes)
    return narrowed.where(left)


def _better(objective: Objective, known: Array, tried: Array, is_feasible: Callable[[Array], bool]) -> Array:
    both = np.vstack([known, tried])
    values = objective(both.T)
    best: Array = both[values.argmax()]
    return best if values.max() > values[0] + Q_TOLERANCE and is_feasible(best) else known


def _around(objective: Objective, known: Array, boxes: Boxes, low: Array, high: Array) -> Region:
    at_known = np.concatenate(objective.q.sums(known)[:-1])
    return Region(
        np.vstack([known, boxes.low]).min(axis=0),
        np.vstack([known, boxes.high]).max(axis=0),
        np.vstack([at_known, low]).min(axis=0),
        np.vstack([at_known, high]).max(axis=0),
        known,
    )


def _cut(actions: ActionSet, boxes: Boxes, blame: Array) -> Boxes:
    """In halves, across an open switch or else the entry most to blame.

    Bounding a few boxes takes as long as bounding one, so few are halved several times over.
    """
    low, high = boxes
    blame = blame + Q_TOLERANCE * (high - low)
    is_switch = np.arange(low.shape[1]) >= actions.switches.start
    while True:
        across = np.where(is_switch, np.where(low < high, np.inf, -1.0), blame).argmax(axis=1)
        chosen = np.arange(low.shape[1]) == across[:, None]
        middle = (low + high) / 2
        lower_half_ends = np.where(chosen, np.where(is_switch, low, middle), high)
        upper_half_starts = np.where(chosen, np.where(is_switch, high, middle), low)
        low, high = np.vstack([low, upper_half_starts]), np.vstack([lower_half_ends, high])
        blame = np.tile(np.where(chosen, blame / 2, blame), (2, 1))
        if len(low) >= FEWEST_BOXES_AT_ONCE:
            return Boxes(low, high)
