"""What the loop needs of MQTT, Home Assistant or any other way to the equipment."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from gridhelm.connect.mapping import Target
from gridhelm.connect.orders import Order
from gridhelm.connect.paths import Json
from gridhelm.connect.readings import Snapshot


class AdapterError(Exception):
    """The broker or Home Assistant failed or refused. The message holds no secret."""


@dataclass(frozen=True)
class Report:
    """What is published, whether or not equipment is written to."""

    order: Order | None = None
    problems: list[str] = field(default_factory=list)
    plan: list[Json] | None = None
    saving: float | None = None
    """Of the site's day so far."""
    currency: str | None = None

    @property
    def control(self) -> str:
        return "gridhelm" if self.order else "local"


class Adapter(Protocol):
    @property
    def connections(self) -> int:
        """How often it has connected. What was sent before a new connection may be lost."""

    def read(self, now: datetime) -> Snapshot:
        """`now` is in the site's zone."""

    def messages(self, report: Report, now: datetime) -> dict[str, Any]:
        """What to publish, by topic or entity, in the order in which to send it."""

    def publish(self, address: str, message: Any) -> None: ...

    def unit_of(self, target: Target) -> str | None:
        """The unit that the device itself states."""

    def write(self, target: Target, value: Any) -> None: ...

    def close(self) -> None: ...
