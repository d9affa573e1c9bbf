"""A stored call over one piece of time: the plant as it was read, and where its order should have led."""

from dataclasses import dataclass

from gridhelm.assets import kinds_of
from gridhelm.assets.kind import Fields
from gridhelm.plant.decision import Decision
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm.runtime.answer import Answer, decided_state, decision_in
from gridhelm.storage.pieces import Piece
from gridhelm.storage.tables import from_ms


@dataclass(frozen=True, slots=True)
class Ordered:
    state: State
    """It covers the piece, and has the piece's mean readings."""
    decision: Decision
    after: State

    @classmethod
    def of(cls, piece: Piece) -> "Ordered":
        site, (state, answer) = piece.site, read_call(piece)
        decision, since = decision_in(site, state, answer), from_ms(piece.since_ms)
        if piece.call_ms < piece.since_ms:
            state = _advanced(site, state.covering(from_ms(piece.call_ms), since), decision)
        state = state.covering(since, from_ms(piece.until_ms)).with_readings(piece.readings)
        return cls(state, decision, _advanced(site, state, decision))


def read_call(piece: Piece) -> tuple[State, Answer]:
    answer = Answer.model_validate_json(piece.answer)
    return decided_state(piece.site, DispatchRequest.model_validate_json(piece.request), answer), answer


def _advanced(site: Site, state: State, decision: Decision) -> State:
    """As `step` leaves it, without the check and the costs, which take most of its time."""
    after: Fields = {}
    for kind in kinds_of(site):
        after |= kind.advance(site, state, decision, state.hours_left(site))
    return state.moved_to(state.end(site), after)
