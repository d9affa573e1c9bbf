"""What a sensor said, as a value in gridhelm's units, or the reason why it cannot be used."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from typing import Any

from gridhelm.connect.mapping import Source
from gridhelm.connect.paths import Field, FieldPath, field_at
from gridhelm.connect.units import scale_of

STALE_AFTER_PERIODS = 3
NO_VALUE = ("", "unavailable", "unknown", "none", "null", "nan")
BOOLEANS = dict.fromkeys(("1", "1.0", "true", "on", "yes"), True) | dict.fromkeys(
    ("0", "0.0", "false", "off", "no"), False
)


@dataclass(frozen=True)
class Sample:
    """What an adapter found at one source."""

    raw: Any = None
    age_s: float | None = None
    unit: str | None = None
    fault: str | None = None


@dataclass(frozen=True)
class Reading:
    origin: str
    value: Any = None
    age_s: float | None = None
    fault: str | None = None
    """Its wording stays the same while it lasts, so that it is logged once."""


@dataclass
class Snapshot:
    readings: dict[FieldPath, Reading] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """Those that do not stop a call by themselves."""


def reading_of(
    path: FieldPath, sources: list[Source], sample: Callable[[Source], Sample], now: datetime
) -> Reading:
    """The sum of the sources. `now` is in the site's zone, in which a time without an offset is read."""
    known = field_at(path)
    assert known is not None
    origin = " + ".join(source.address or "the mapping" for source in sources)
    values, ages_s = [], []
    for source in sources:
        found = sample(source) if source.address else Sample(source.value)
        ages_s += [] if found.age_s is None else [found.age_s]
        try:
            values.append(_value(known, source, found, now))
        except ValueError as error:
            fault = f"{source.address or 'the mapping'}: {error}"
            return Reading(origin, None, max(ages_s, default=None), fault)
    return Reading(
        origin, values[0] if len(values) == 1 else round(sum(values), 9), max(ages_s, default=None)
    )


def in_own_unit(name: str, source: Source, number: float, unit: str | None) -> float:
    """The mapping's unit wins over the sensor's. The factor and the fee apply after it."""
    scale = scale_of(name, source.unit or unit)
    return round((number * scale.factor + scale.offset) * source.factor + source.fee, 9) + 0.0


def number_in(raw: Any) -> float | None:
    try:
        number = float(raw)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and not isinstance(raw, bool) else None


def word_for(value: Any) -> str:
    """As a key of a mapping's `words`."""
    return str(value).lower() if isinstance(value, bool) or value is None else str(value).strip()


def _value(known: Field, source: Source, found: Sample, now: datetime) -> Any:
    if found.fault:
        raise ValueError(found.fault)
    if known.type == "list":
        if not isinstance(found.raw, list):
            raise ValueError("not a JSON list")
        return found.raw
    raw = source.words.get(word_for(found.raw), found.raw)
    if word_for(raw).lower() in NO_VALUE:
        if source.if_unavailable is None:
            raise ValueError(f"has no value ({word_for(raw) or 'empty'})")
        raw = source.if_unavailable
    text = word_for(raw)
    if known.type == "boolean":
        if text.lower() not in BOOLEANS:
            raise ValueError(f"{text[:40]!r} is not true or false, on or off, 1 or 0")
        return BOOLEANS[text.lower()]
    if known.type == "time":
        return _moment(text, now).astimezone(UTC).isoformat()
    if (number := number_in(raw)) is None:
        advice = "; name one of its values with `field`" if isinstance(raw, dict) else " such as 1.5"
        raise ValueError(
            f"{'a JSON object' if isinstance(raw, dict) else repr(text[:40])} is not a number{advice}"
        )
    if not math.isfinite(value := in_own_unit(known.name, source, number, found.unit)):
        raise ValueError(f"{text[:40]} is too large")
    return value


def _moment(text: str, now: datetime) -> datetime:
    """A time of day means the next time that the site's clock shows it."""
    try:
        if (seconds := number_in(text)) is not None and seconds > 1e9:
            return datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, UTC)
        if ":" in text[:3]:
            today = datetime.combine(now.date(), time.fromisoformat(text.zfill(5)), now.tzinfo)
            return today if today > now else today + timedelta(days=1)
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or now.tzinfo).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text[:40]!r} is not a time such as 07:00 or 2027-01-22T07:00:00+01:00") from None
