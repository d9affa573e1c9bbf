"""Debian's Mosquitto on loopback, with a login, and a second port for TLS."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress

import paho.mqtt.client as paho

from benchmarks.serving import free_port, wait_until

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
USERNAME, PASSWORD = "ems", "a-secret-of-the-broker"
PATIENT_S = 60


class Mosquitto:
    def __init__(self, folder):
        self.port, self.tls_port, self.certificate = free_port(), free_port(), folder / "certificate.pem"
        self._config, key, passwords = folder / "mosquitto.conf", folder / "key.pem", folder / "passwords"
        for command in (
            f"mosquitto_passwd -c -b {passwords} {USERNAME} {PASSWORD}",
            f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {key} "
            f"-out {self.certificate} -subj /CN=broker -addext subjectAltName=IP:127.0.0.1",
        ):
            subprocess.run(command.split(), check=True, capture_output=True)
        self._config.write_text(
            f"user root\npassword_file {passwords}\nlog_dest none\nlistener {self.port} 127.0.0.1\n"
            f"listener {self.tls_port} 127.0.0.1\ncertfile {self.certificate}\nkeyfile {key}\n"
        )

    def start(self):
        self._process = subprocess.Popen([MOSQUITTO, "-c", self._config])
        wait_until(self._is_listening, PATIENT_S)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class Device:
    """Another client of the broker, which hears every topic."""

    def __init__(self, broker):
        self.heard, self.latest, self.retained = [], {}, {}
        self._client, subscribed = paho.Client(paho.CallbackAPIVersion.VERSION2), threading.Event()
        self._client.username_pw_set(USERNAME, PASSWORD)
        self._client.reconnect_delay_set(0.1, 0.1)
        self._client.on_connect = lambda client, *_: client.subscribe("#")
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.on_message = self._received
        self._client.connect("127.0.0.1", broker.port)
        self._client.loop_start()
        assert subscribed.wait(PATIENT_S)

    def publish(self, topic, payload, retain=False):
        self._client.publish(topic, payload, retain=retain)

    def flush(self):
        """When this returns, the broker has handled all that was published before."""
        self.latest.pop("flush", None)
        self.publish("flush", "1")
        wait_until(lambda: "flush" in self.latest, PATIENT_S)

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()

    def _received(self, _client, _data, message):
        text = message.payload.decode(errors="replace")
        self.heard.append((message.topic, text))
        self.latest[message.topic] = text
        if message.retain:
            self.retained[message.topic] = text
