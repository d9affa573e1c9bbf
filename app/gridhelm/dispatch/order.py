"""The standing order: what local control does between calls, when load and PV move."""

import math
from typing import NamedTuple

from pydantic import Field

from gridhelm.assets.battery import Mode as Mode
from gridhelm.plant.state import Record


class GridBand(Record):
    """In the grid's sign. An edge that asks for nothing is the link's limit."""

    low_kw: float = Field(description="Below this, move the batteries to hold the grid here")
    high_kw: float = Field(description="Above this, move the batteries to hold the grid here")
    curtail_below_kw: float = Field(description="Curtail PV to keep the grid at or above this")


class ImportCaps(NamedTuple):
    """Under a demand charge."""

    free_kw: float
    """Up to here import adds nothing to the period's bill."""
    worthwhile_kw: float
    """Up to here a higher peak costs less than the stored energy that it spares."""


NO_CAP = ImportCaps(math.inf, math.inf)


class Order(Record):
    """All of it stands in the answer."""

    battery_kw: dict[str, float]
    """To hold while the grid stays within the band."""
    modes: dict[str, Mode]
    grid_band: GridBand | None
    """None off the grid."""
    follower: str | None
    """Off the grid: the unit that takes up what load and PV do."""
