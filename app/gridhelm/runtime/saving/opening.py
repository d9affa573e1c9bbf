"""How every report for an owner opens: the bill, the saving, and apart from them what nobody pays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gridhelm.assets import COST_PARTS

INVERTERS_RULE = "the inverter's own rule"
PARTS = {part.name: part.words for part in COST_PARTS}
"""The parts of `Costs`, in an owner's words."""


@dataclass(frozen=True, slots=True)
class Alternative:
    """What the site would have done without gridhelm."""

    bill: float
    saving: float
    """Its bill less ours, with `stored_value`."""
    stored_value: float
    penalties: float


def opening(
    who: str, currency: str | None, bill: float, penalties: float, alternatives: Mapping[str, Alternative]
) -> Iterator[str]:
    """Sentences. `alternatives` go by their words."""

    def money(amount: float) -> str:
        return f"{amount:z,.2f} {currency or ''}".rstrip()

    yield f"With {who} the bill is {money(bill)}."
    for words, other in alternatives.items():
        share = f" ({100 * abs(other.saving) / other.bill:.1f}%)" if other.bill > 0 else ""
        change = "saves" if round(other.saving, 2) >= 0 else "LOSES"
        sentence = f"It {change} {money(abs(other.saving))}{share} against {words}."
        if round(other.stored_value, 2):
            side = "more" if other.stored_value > 0 else "less"
            sentence += f" That counts {money(abs(other.stored_value))} for {side} energy left in store."
        yield sentence
    if round(penalties, 2) or any(round(other.penalties, 2) for other in alternatives.values()):
        others = "".join(
            f", against {money(each.penalties)} with {words}" for words, each in alternatives.items()
        )
        yield f"Not in the bill: failures such as unserved load are priced at {money(penalties)}{others}."
