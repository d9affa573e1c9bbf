"""Rows to store, without a service."""

from gridhelm.storage.tables import DecisionRow

ZEROS = {name: kind() for name, kind in DecisionRow.__annotations__.items() if isinstance(kind, type)}
NULLS = dict.fromkeys(DecisionRow.__annotations__)


def row(decision_id: str, **keys) -> DecisionRow:
    """Zeros and nulls, but for the given fields."""
    defaults = {"id": decision_id, "site": "test", "step_minutes": 60, "request": "{}"}
    return DecisionRow(**NULLS | ZEROS | defaults | {"answer": f'{{"id": "{decision_id}"}}'} | keys)
