"""Sending each value when it changes, and again at an interval: many inverters drop an order that is old."""

import math
from datetime import datetime
from typing import Any

from gridhelm.connect.adapter import Adapter, AdapterError, Report
from gridhelm.connect.mapping import Output, Target
from gridhelm.connect.orders import Order
from gridhelm.connect.paths import dotted, parse_path
from gridhelm.connect.readings import number_in, word_for
from gridhelm.connect.units import quantity_of, scale_of
from gridhelm.errors import suggestion

RETRY_S = 5.0
STEP_TOLERANCE = 0.01
"""So that a factor with few digits does not turn 6 A into 5."""


class Writer:
    def __init__(self, adapter: Adapter, targets: list[Target], repeat_s: float) -> None:
        self._adapter, self._targets, self._repeat_s = adapter, targets, repeat_s
        self._published: dict[str, tuple[Any, datetime]] = {}
        self._written: dict[str, tuple[Any, datetime]] = {}
        self._failed: dict[str, str] = {}
        self._connections = adapter.connections

    def write(self, order: Order | None, now: datetime, *, is_last: bool = False) -> list[str]:
        """Returns what went wrong. A `local` value is written once, so that people can then take over."""
        if (connections := self._adapter.connections) != self._connections:
            self._connections, self._published, self._written = connections, {}, {}
        problems = []
        for target in self._targets:
            address = target.address
            try:
                value = value_for(target, order, self._adapter)
            except (ValueError, AdapterError) as error:
                problems.append(f"{address}: {error}")
                value = None
            interval_s = math.inf if value is None else target.repeat_s or self._repeat_s
            if address in self._failed:
                interval_s = 0 if is_last else RETRY_S
            if _is_due(self._written.get(address), value, now, interval_s):
                self._written[address] = value, now
                try:
                    self._adapter.write(target, target.local if value is None else value)
                    self._failed.pop(address, None)
                except AdapterError as error:
                    self._failed[address] = f"{address} was not written: {error}"
        return problems + list(self._failed.values())

    def publish(self, report: Report, now: datetime) -> None:
        messages = self._adapter.messages(report, now)
        self._published = {address: last for address, last in self._published.items() if address in messages}
        for address, message in messages.items():
            if _is_due(self._published.get(address), message, now, self._repeat_s):
                self._adapter.publish(address, message)
                self._published[address] = message, now


def value_for(target: Target, order: Order | None, adapter: Adapter) -> Any:
    """None where the device goes to its `local` value: with no order, or with a null such as 'no cap'."""
    if order is None:
        return None
    if target.output:
        has_quantity = quantity_of(parse_path(target.output.path)[-1])
        unit = target.output.unit or (adapter.unit_of(target) if has_quantity else None)
        return _converted(target.output, order, unit)
    assert isinstance(target.local, dict)
    values = {name: _converted(output, order, output.unit) for name, output in target.fields.items()}
    if all(value is None for value in values.values()):
        return None
    return {name: target.local[name] if value is None else value for name, value in values.items()}


def _converted(output: Output, order: Order, unit: str | None) -> Any:
    path = parse_path(output.path)
    if path not in order.values:
        if order.source == "plan" or order.values.get(path[:1], ...) is None:  # such as no band off the grid
            return None
        raise ValueError(
            f"an answer has no {output.path}{suggestion(output.path, map(dotted, order.values))}"
        )
    value = order.values[path]
    if output.words and (value is not None or "none" in output.words):
        if word_for(value) not in output.words:
            raise ValueError(f"`words` lacks {word_for(value)!r}")
        return output.words[word_for(value)]
    if isinstance(value, str) or (number := number_in(value)) is None:
        return value
    try:
        scale = scale_of(path[-1], unit)
    except ValueError as error:
        raise ValueError(f"{error}; give the `unit` that its `factor` starts from") from None
    number = (number - scale.offset) / scale.factor * output.factor
    if output.step:  # towards 0, so that no limit is passed
        number = output.step * math.trunc(number / output.step + math.copysign(STEP_TOLERANCE, number))
    number = round(number, 6)
    return int(number) if number == int(number) else number


def _is_due(last: tuple[Any, datetime] | None, value: Any, now: datetime, interval_s: float) -> bool:
    """Also when the clock has been set back."""
    return last is None or last[0] != value or not 0 <= (now - last[1]).total_seconds() < interval_s
