"""The command that joins a site's sensors and equipment to a running service."""

import math
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import SplitResult, unquote, urlsplit

import typer
from typer import Argument, Option

from gridhelm.errors import InputError

if TYPE_CHECKING:
    from gridhelm.connect.adapter import Adapter
    from gridhelm.connect.loop import Connector
    from gridhelm.connect.mapping import Mapping
    from gridhelm.connect.mqtt import Broker

API_KEY, TOKEN = "GRIDHELM_API_KEY", "GRIDHELM_HOME_ASSISTANT_TOKEN"
MQTT_USERNAME, MQTT_PASSWORD = "GRIDHELM_MQTT_USERNAME", "GRIDHELM_MQTT_PASSWORD"
MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883}
LONGEST_USUAL_REPEAT_S = 30.0
"""Inverters commonly drop a forced mode after a minute."""
SHORTEST_LISTEN_S = 2.0


def connect(
    site: Annotated[str, Argument(metavar="SITE", help="The name of a site that the service serves.")],
    url: Annotated[str, Option(help=f"The service. A key goes in {API_KEY}.")] = "http://127.0.0.1:8000",
    mqtt: Annotated[
        str | None,
        Option(
            metavar="mqtt[s]://HOST:PORT",
            help=f"The broker. A login goes in {MQTT_USERNAME} and {MQTT_PASSWORD}.",
        ),
    ] = None,
    home_assistant: Annotated[
        str | None, Option(metavar="URL", help=f"Home Assistant. Its token goes in {TOKEN}.")
    ] = None,
    mapping: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Topics or entities of readings and orders.")
    ] = None,
    every: Annotated[float, Option(metavar="SECONDS", min=0.1, max=3600, help="Between calls.")] = 60,
    repeat: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            min=0.1,
            help="Between writes of an unchanged order. Default: --every, at most 30.",
        ),
    ] = None,
    write: Annotated[bool, Option("--write", help="Write the mapping's orders to the equipment.")] = False,
    check: Annotated[
        bool, Option("--check", help="Show the readings, the request and the answer once, and write nothing.")
    ] = False,
) -> None:
    """Send a site's readings to the service, and its orders back, over MQTT or through Home Assistant."""
    from concurrent.futures import ThreadPoolExecutor
    from contextlib import closing

    from gridhelm.client import Client
    from gridhelm.connect.check import Check
    from gridhelm.connect.loop import Connector
    from gridhelm.connect.mapping import Mapping, read_mapping
    from gridhelm.connect.service import Service
    from gridhelm.connect.writer import Writer

    if not re.fullmatch(r"[\w.-]{1,64}", site):
        raise InputError(f"{site!r} is not the name of a site")
    if bool(mqtt) == bool(home_assistant):
        raise InputError("give either --mqtt or --home-assistant")
    if home_assistant and not mapping:
        raise InputError("--home-assistant needs a --mapping file that names the entities")
    if math.isnan(every + (repeat or 0)):
        raise InputError("--every and --repeat take a number of seconds")
    mapped = read_mapping(mapping, "topic" if mqtt else "entity") if mapping else Mapping()
    if write and not mapped.orders:
        raise InputError("--write needs a --mapping file with [[orders]]")
    writes = write and not check
    # One attempt: the loop tries again with new readings.
    client = Client(_web_url("--url", url, API_KEY), _token(API_KEY), attempts=1)
    adapter: Adapter
    if mqtt:
        from gridhelm.connect.mqtt import MqttAdapter

        adapter = MqttAdapter(_broker(mqtt), site, mapped, every, publishes=not check, writes=writes)
    else:
        adapter = _home_assistant(str(home_assistant), site, mapped, every)
    with client, closing(adapter):
        service = Service(client, site)
        if check:
            checked = Check(service, adapter, mapped.orders, max(every, SHORTEST_LISTEN_S) if mqtt else 0)
            for line in checked.lines():
                typer.echo(line)
            raise typer.Exit(1 if checked.problems else 0)
        writer = Writer(
            adapter, mapped.orders if writes else [], repeat or min(every, LONGEST_USUAL_REPEAT_S)
        )
        doing = "writing orders to the equipment" if writes else "watching and publishing only"
        _run(Connector(service, adapter, writer, every, ThreadPoolExecutor(1)), f"site {site}: {doing}")


def _run(connector: "Connector", greeting: str) -> None:
    import logging
    import signal

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logger = logging.getLogger("gridhelm.connect")
    logger.setLevel(logging.INFO)
    logger.info(greeting)
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        # A hang-up that nohup has made harmless stays so.
        if (number := getattr(signal, name, None)) and (
            name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN
        ):
            signal.signal(number, lambda *_: connector.stop())
    connector.run()


def _home_assistant(url: str, site: str, mapping: "Mapping", every_s: float) -> "Adapter":
    from gridhelm.connect.home_assistant.adapter import HomeAssistantAdapter
    from gridhelm.connect.home_assistant.api import Api

    url = _web_url("--home-assistant", url, TOKEN)
    if not (token := _token(TOKEN)):
        raise InputError(f"set {TOKEN} to a long-lived access token of Home Assistant")
    return HomeAssistantAdapter(Api(url, token), site, mapping, every_s)


def _broker(url: str) -> "Broker":
    from gridhelm.connect.mqtt import Broker

    parts = _split("--mqtt", url, tuple(MQTT_PORTS), MQTT_PASSWORD)
    username = os.environ.get(MQTT_USERNAME) or unquote(parts.username or "") or None
    password = os.environ.get(MQTT_PASSWORD) or None
    if password and not username:
        raise InputError(f"{MQTT_PASSWORD} needs {MQTT_USERNAME}")
    port = parts.port or MQTT_PORTS[parts.scheme]
    return Broker(str(parts.hostname), port, parts.scheme == "mqtts", username, password)


def _web_url(option: str, url: str, variable: str) -> str:
    parts = _split(option, url, ("http", "https"), variable)
    if parts.username or parts.query:
        raise InputError(f"{option} takes only a host and a path; a secret goes in {variable}")
    return parts.geturl()


def _split(option: str, url: str, schemes: tuple[str, ...], variable: str) -> SplitResult:
    """No message repeats the URL, as it may hold a password."""
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in schemes and parts.hostname and parts.port != 0
        str(parts.hostname).encode("idna")
    except ValueError:
        is_sound = False
    if not is_sound:
        raise InputError(f"{option} must be such as {' or '.join(f'{each}://HOST:PORT' for each in schemes)}")
    if parts.password is not None:
        raise InputError(f"{option}: other users can read a command line, so put the secret in {variable}")
    return parts


def _token(variable: str) -> str | None:
    """httpx would repeat a bad header, and so the secret, in its error."""
    token = os.environ.get(variable, "").strip()
    if not all("!" <= letter <= "~" for letter in token):
        raise InputError(f"{variable} must be printable ASCII, without spaces")
    return token or None
