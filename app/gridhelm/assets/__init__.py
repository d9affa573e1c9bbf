"""The kinds of asset, one module each. docs/architecture.md shows how to add one."""

from typing import TYPE_CHECKING

from gridhelm.assets.battery import BatteryKind
from gridhelm.assets.demand_charge import DemandChargeKind
from gridhelm.assets.flexible_load import FlexibleLoadKind
from gridhelm.assets.generator import GeneratorKind
from gridhelm.assets.grid import GridKind
from gridhelm.assets.kind import Kind
from gridhelm.assets.pv import PvKind

if TYPE_CHECKING:
    from gridhelm.plant.site import Site

__all__ = ["KINDS", "Kind", "kinds_of"]

KINDS: tuple[Kind, ...] = (
    PvKind(),
    BatteryKind(),
    GeneratorKind(),
    GridKind(),
    DemandChargeKind(),
    FlexibleLoadKind(),
)
"""A stored critic reads its state variables in this order, so a new kind goes last."""


def kinds_of(site: "Site") -> list[Kind]:
    return [kind for kind in KINDS if kind.is_at(site)]
