"""The adapter for an MQTT broker. Nothing is queued or retained, so an old order never arrives late."""

import json
import math
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from gridhelm.connect.adapter import AdapterError, Report
from gridhelm.connect.mapping import Mapping, Source, Target
from gridhelm.connect.paths import FieldPath, field_at, is_job_term, names_under
from gridhelm.connect.readings import STALE_AFTER_PERIODS, Sample, Snapshot, reading_of
from gridhelm.errors import InputError, suggestion

MAX_PAYLOAD_BYTES = 1_000_000
MAX_TOPICS = 10_000
MAX_UNKNOWN_TOPICS_NAMED = 10
KEEPALIVE_S = 10
"""The broker sends the last will when it has heard nothing for one and a half times this."""
LONGEST_RECONNECT_S = 4
FLUSH_S = 2.0


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    uses_tls: bool = False
    username: str | None = None
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Message:
    content: Any
    received_s: float
    is_retained: bool


class Link:
    """One connection, which keeps reconnecting. It can leave one last will."""

    def __init__(
        self, broker: Broker, client_id: str, topics: list[str], will: tuple[str, str, bool] | None
    ) -> None:
        self.connections = 0
        self.fault: str | None = "the broker has not answered yet"
        self.settled = threading.Event()
        self._topics = topics
        self._last_sent: paho.MQTTMessageInfo | None = None
        self.client = client = paho.Client(CallbackAPIVersion.VERSION2, client_id, clean_session=True)
        client.on_connect, client.on_connect_fail = self._connected, self._not_connected
        client.on_disconnect, client.on_subscribe = self._disconnected, self._subscribed
        client.reconnect_delay_set(1, LONGEST_RECONNECT_S)
        if broker.uses_tls:
            client.tls_set()
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        if will:
            client.will_set(will[0], will[1], qos=1, retain=will[2])
        client.connect_async(broker.host, broker.port, KEEPALIVE_S)

    def send(self, topic: str, payload: str, *, retain: bool = False) -> None:
        if not self.client.is_connected() or (sent := self.client.publish(topic, payload, retain=retain)).rc:
            raise AdapterError(self.fault or "the connection to the broker is lost")
        self._last_sent = sent

    def close(self) -> None:
        """A clean goodbye cancels the last will, so what was sent must have left first."""
        with suppress(RuntimeError, ValueError):
            if self._last_sent and self.client.is_connected():
                self._last_sent.wait_for_publish(FLUSH_S)
        self.client.disconnect()

    def _connected(self, client: paho.Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        self.fault = f"the broker refused the connection: {reason}" if reason.is_failure else None
        if not reason.is_failure:
            self.connections += 1
            if self._topics:
                client.subscribe([(topic, 0) for topic in self._topics])
        self.settled.set()

    def _not_connected(self, *_: Any) -> None:
        self.fault = f"the broker cannot be reached: {sys.exception()}"  # paho calls this in its handler
        self.settled.set()

    def _disconnected(self, *_: Any) -> None:
        self.fault = self.fault or "the connection to the broker is lost"

    def _subscribed(self, _: Any, __: Any, ___: Any, reasons: list[ReasonCode], ____: Any) -> None:
        for topic, reason in zip(self._topics, reasons, strict=False):
            if reason.is_failure:
                self.fault = f"the broker does not let this user read {topic}"


class MqttAdapter:
    def __init__(
        self, broker: Broker, site: str, mapping: Mapping, every_s: float, *, publishes: bool, writes: bool
    ) -> None:
        self._in, self._out = f"gridhelm/{site}/in/", f"gridhelm/{site}/out/"
        self._mapping, self._max_age_s = mapping, STALE_AFTER_PERIODS * every_s
        self._mapped = {s.address for sources in mapping.readings.values() for s in sources if s.address}
        if clash := [
            t.address
            for t in mapping.orders
            if t.address in self._mapped or t.address.startswith(f"gridhelm/{site}/")
        ]:
            raise InputError(f"orders: {clash[0]} is a topic that the connector itself reads or publishes")
        self._live: dict[str, Message] = {}
        self._latest: dict[str, Message] = {}
        self._ordered: dict[FieldPath, None] = {}
        # A fixed name makes the broker end a dead connection, and send its will, before the new one begins.
        name, will = (f"gridhelm-{site}", (f"{self._out}control", "local", True)) if publishes else ("", None)
        self._link = Link(broker, name, [f"{self._in}#", *sorted(self._mapped)], will)
        self._link.client.on_message = self._received
        # A connection has only one will, so each device gets its own, which hands it back if we die.
        self._writers = {
            target.address: Link(broker, f"{name}-{n}", [], (target.address, payload_of(target.local), False))
            for n, target in enumerate(mapping.orders if writes else (), 1)
        }
        for link in self._links:
            link.client.loop_start()
        for link in self._links:
            link.settled.wait(FLUSH_S / len(self._links))

    @property
    def connections(self) -> int:
        return sum(link.connections for link in self._links)

    def read(self, now: datetime) -> Snapshot:
        snapshot = Snapshot(problems=[self._link.fault] if self._link.fault else [])
        sources, unknown = dict(self._mapping.readings), []
        for topic in [topic for topic in list(self._latest) if topic not in self._mapped]:
            path = tuple(map(unquote, topic.removeprefix(self._in).split("/")))
            if field_at(path):
                sources.setdefault(path, [Source(address=topic)])
            else:
                unknown.append((topic, path))
        for topic, path in unknown[:MAX_UNKNOWN_TOPICS_NAMED]:
            near = suggestion(path[-1], names_under(path[:-1]))
            snapshot.problems.append(f"{topic[:200]!r} is ignored, as a request has no such reading{near}")
        for path, terms in sources.items():
            is_unheard = all(source.address and source.address not in self._latest for source in terms)
            if not (is_unheard and is_job_term(path)):
                snapshot.readings[path] = reading_of(path, terms, partial(self._sample, path), now)
        return snapshot

    def messages(self, report: Report, now: datetime) -> dict[str, Any]:
        """A value that an order no longer has, such as the band in an outage, is published as null."""
        values = self._ordered | report.order.values if report.order else {}
        self._ordered |= dict.fromkeys(values)
        state = {
            "source": report.order and report.order.source,
            "problem": "; ".join(report.problems) or None,
        }
        extras = {"plan": report.plan, "saving": report.saving}
        named = {"/".join(map(_topic_level, path)): value for path, value in values.items()} | state
        named |= {name: value for name, value in extras.items() if value is not None}
        control = {"control": report.control}
        # Whoever follows `control` must never see it say gridhelm beside the values of an older order.
        in_order = named | control if report.order else control | named
        return {self._out + name: value for name, value in in_order.items()}

    def publish(self, address: str, message: Any) -> None:
        """Only `local` is retained: it is the safe thing for a device that connects later to hear first."""
        self._link.send(
            address, payload_of(message), retain=(address, message) == (f"{self._out}control", "local")
        )

    def unit_of(self, target: Target) -> None:
        return None

    def write(self, target: Target, value: Any) -> None:
        self._writers[target.address].send(target.address, payload_of(value))

    def close(self) -> None:
        for link in self._links:
            link.close()
        for link in self._links:
            link.client.loop_stop()

    @property
    def _links(self) -> list[Link]:
        return [self._link, *self._writers.values()]

    def _received(self, _: Any, __: Any, message: paho.MQTTMessage) -> None:
        topic = message.topic
        if not message.payload:  # withdraws the reading
            self._latest.pop(topic, None)
            self._live.pop(topic, None)
        elif topic in self._latest or topic in self._mapped or len(self._latest) < MAX_TOPICS:
            kept = Message(_content(message.payload), time.monotonic(), bool(message.retain))
            if not kept.is_retained:
                self._live[topic] = kept
            self._latest[topic] = kept

    def _sample(self, path: FieldPath, source: Source) -> Sample:
        topic, known = str(source.address), field_at(path)
        is_dated = known is not None and known.type == "list"
        max_age_s = source.max_age_s or (math.inf if is_dated or is_job_term(path) else self._max_age_s)
        takes_retained = source.max_age_s == math.inf or (is_dated and not source.max_age_s)
        if (message := (self._latest if takes_retained else self._live).get(topic)) is None:
            return Sample(
                fault="has only a retained message, of unknown age"
                if topic in self._latest
                else "no message yet"
            )
        age_s = time.monotonic() - message.received_s
        if age_s > max_age_s:
            return Sample(age_s=age_s, fault=f"stale, with no message for over {max_age_s:g} s")
        content = message.content
        try:
            for key in source.field.split(".") if source.field else ():
                content = content[int(key)] if isinstance(content, list) else content[key]
        except (LookupError, TypeError, ValueError):
            return Sample(age_s=age_s, fault=f"its payload has no field {source.field!r}")
        return Sample(content, None if message.is_retained else age_s)


def payload_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _content(payload: bytes | bytearray) -> Any:
    if len(payload) > MAX_PAYLOAD_BYTES:
        return f"a payload of over {MAX_PAYLOAD_BYTES:,} bytes"
    try:
        return json.loads(payload)
    except (ValueError, RecursionError):
        return payload.decode(errors="replace")


def _topic_level(name: str) -> str:
    """An asset's name may hold characters that have a meaning in a topic."""
    return "".join(quote(letter, safe="") if letter in "%/+#" else letter for letter in name)
