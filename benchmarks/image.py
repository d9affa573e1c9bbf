"""Builds the serving image with no Docker, and runs entry scripts in it: `python -m benchmarks.image`.

It needs root, and Debian's buildah, debootstrap and mosquitto. No registry is asked for an image: a Debian
with Python 3.11 stands in for the base. Containers share this machine's network, and listen on loopback.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import yaml

from benchmarks.serving import free_port, wait_until

ROOT = Path(__file__).parents[1]
BASE, IMAGE = "docker.io/library/python:3.11-slim", "localhost/gridhelm"
BASE_PACKAGES = "python3,python3-venv,ca-certificates"
USER_ID = 10001
MAPPING = """
[readings]
load_kw = 412
pv_kw = 96
import_price = 3.1
batteries.ess.soc = 0.55
generators = { dg1.power_kw = 150, dg2.power_kw = 120, dg3.power_kw = 0 }
grid.power_kw = 46
"""


class Buildah:
    """With a store of its own, so that the stand-in never hides the real base image."""

    def __init__(self, folder: Path) -> None:
        self.command = [
            "buildah",
            f"--root={folder}/store",
            f"--runroot={folder}/run",
            "--storage-driver=vfs",
        ]

    def __call__(self, *words: str | Path) -> str:
        return subprocess.check_output([*self.command, *words], text=True).strip()


def make_base(buildah: Buildah) -> None:
    container = buildah("from", "scratch")
    root = Path(buildah("mount", container))
    debootstrap = ["debootstrap", "--variant=minbase", f"--include={BASE_PACKAGES}", "bookworm", str(root)]
    subprocess.run(debootstrap, check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["chroot", root, "/usr/bin/python3", "-m", "venv", "/opt/python"], check=True)
    variables = ["PATH=/opt/python/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
    if certificate := os.environ.get("PIP_CERT"):
        shutil.copy(certificate, root / "etc/pip.pem")
        variables.append("PIP_CERT=/etc/pip.pem")
    buildah("config", *(f"--env={each}" for each in variables), container)
    buildah("commit", "--quiet", "--rm", container, BASE)


class Compose:
    """Runs a service's entry script, with folders for its volumes."""

    def __init__(self, buildah: Buildah, folder: Path) -> None:
        self._buildah, self._folder = buildah, folder
        self._services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
        self._container = buildah("from", "--pull-never", IMAGE)
        self._image_root = Path(buildah("mount", self._container))

    def volume(self, name: str) -> Path:
        return self._folder / ("project" if name == "." else name)

    def command(self, name: str, variables: dict[str, object], *arguments: str) -> list[str]:
        service, options = self._services[name], ["--isolation=chroot"]
        for volume in service["volumes"]:
            source, _, target = volume.partition(":")
            self._fill(self.volume(source), self._image_root / target.split(":")[0].lstrip("/"))
            options.append(f"--volume={self.volume(source)}:{target}")
        options += [f"--workingdir={service['working_dir']}"] if "working_dir" in service else []
        options += [f"--env={key}={value}" for key, value in variables.items()]
        words = [word.replace("$$", "$") for word in [*service["entrypoint"], *service.get("command", [])]]
        return [*self._buildah.command, "run", *options, self._container, "--", *words, *arguments]

    def _fill(self, volume: Path, in_image: Path) -> None:
        """As Docker does: a new volume takes its content and its owner from the image."""
        if not volume.exists():
            subprocess.run(["cp", "--archive", in_image, volume], check=True)


@contextmanager
def running(command: list[str]) -> Iterator[None]:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait()


def is_ready(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/readyz", trust_env=False).is_success
    return False


def expect(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"failed: {what}")
    print(f"ok: {what}", flush=True)


def run_entry_scripts(compose: Compose) -> None:
    key_file, keys = compose.volume("secrets") / "api_key", set()
    for _ in range(2):
        subprocess.run(compose.command("secrets", {}), check=True)
        keys.add(key_file.read_text().strip())
    expect(len(keys) == 1, "secrets makes a key once, and keeps it")
    expect(
        (key_file.stat().st_uid, key_file.stat().st_mode & 0o077) == (USER_ID, 0), "only its user reads it"
    )

    port, broker_port = free_port(), free_port()
    url, bearer = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {keys.pop()}"}
    service = compose.command("service", {"GRIDHELM_HOST": "127.0.0.1", "GRIDHELM_PORT": port})
    compose.volume(".").mkdir()
    (compose.volume(".") / "connect.toml").write_text(MAPPING)
    options = f"demo --url {url} --mqtt mqtt://127.0.0.1:{broker_port} --mapping connect.toml --every 1"
    with running(service), running(["mosquitto", "-p", str(broker_port)]):
        wait_until(lambda: is_ready(url))
        expect(httpx.get(f"{url}/models", trust_env=False).status_code == 401, "service asks for its key")
        check = subprocess.run(compose.command("connect", {"GRIDHELM_CONNECT": options}, "--check"))
        expect(check.returncode == 0, "connect --check finds no problem")
        with running(compose.command("connect", {"GRIDHELM_CONNECT": options})):

            def decisions() -> list[dict[str, object]]:
                return list(
                    httpx.get(f"{url}/decisions", headers=bearer, trust_env=False).json()["decisions"]
                )

            wait_until(decisions)
            expect(decisions()[0]["site"] == "demo", "connect gets a decision stored")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        buildah = Buildah(folder)
        make_base(buildah)
        buildah(
            "build",
            "--quiet",
            "--isolation=chroot",
            "--pull-never",
            "--format=docker",
            "--target=serve",
            f"--tag={IMAGE}",
            ROOT,
        )
        print("ok: the serving image builds", flush=True)
        run_entry_scripts(Compose(buildah, folder))
    print("All checks passed. buildah reports each container that was stopped as an error.")


if __name__ == "__main__":
    main()
