"""The kinds of asset, one module each. docs/architecture.md shows how to add one."""

from typing import TYPE_CHECKING

from gridhelm.assets.battery import BatteryKind
from gridhelm.assets.demand_charge import DemandChargeKind
from gridhelm.assets.demand_response import DemandResponseKind
from gridhelm.assets.flexible_load import FlexibleLoadKind
from gridhelm.assets.generator import GeneratorKind
from gridhelm.assets.grid import GridKind
from gridhelm.assets.heat.kind import HeatStoreKind
from gridhelm.assets.kind import CostPart, Kind
from gridhelm.assets.pv import PvKind

if TYPE_CHECKING:
    from gridhelm.assets.views import Site

__all__ = ["COST_PARTS", "ENERGIES", "KINDS", "Kind", "kinds_of"]

KINDS: tuple[Kind, ...] = (
    PvKind(),
    BatteryKind(),
    GeneratorKind(),
    GridKind(),
    DemandChargeKind(),
    DemandResponseKind(),
    FlexibleLoadKind(),
    HeatStoreKind(),
)
"""A stored critic reads its state variables in this order, so a new kind goes last."""

UNBALANCE = CostPart(
    "unbalance", "unserved load or surplus", "Penalty for unbalance", is_paid=False, accrues=True
)
COST_PARTS = sorted(
    [UNBALANCE, *(part for kind in KINDS for part in kind.cost_parts)], key=lambda p: not p.is_paid
)
"""Those that are paid come first."""
ENERGIES = [energy for kind in KINDS for energy in kind.energies]


def kinds_of(site: "Site") -> list[Kind]:
    return [kind for kind in KINDS if kind.is_at(site)]
