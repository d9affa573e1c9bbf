"""What the service says of a site: its file, and the last request that it stored."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from gridhelm.assets.readings import ON_SHARE_OF_RATING
from gridhelm.connect.paths import Json

Asset = tuple[str, str]
"""Its kind and its name, such as ("batteries", "ess")."""


@dataclass(frozen=True)
class SiteFacts:
    definition: Json
    last_request: Json = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.definition["name"])

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.definition["timezone"])

    @property
    def grid(self) -> Json:
        """Empty for an islanded site."""
        return self.definition.get("grid") or {}

    @cached_property
    def assets(self) -> dict[Asset, Json]:
        tables = {kind: units for kind, units in self.definition.items() if isinstance(units, list)}
        return {
            (kind, unit["name"]): unit for kind, units in tables.items() for unit in units if "name" in unit
        }

    def last_sent(self, asset: Asset) -> Json:
        sent: Json = self.last_request.get(asset[0], {}).get(asset[1], {})
        return sent

    @property
    def last_sent_at(self) -> datetime:
        return datetime.fromisoformat(self.last_request["timestamp"])


def is_on(unit: Json, on: bool | None, power_kw: float) -> bool:
    """As the service judges it."""
    return bool(power_kw > ON_SHARE_OF_RATING * unit["max_kw"]) if on is None else on
