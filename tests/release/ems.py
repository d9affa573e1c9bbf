"""An EMS that follows a release's manual. It knows gridhelm by HTTP alone."""

import csv
import gzip
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Release:
    name: str
    history_minutes: int
    learned_days: int
    """The history's first days. The week after them is played."""
    first_soc: float

    @property
    def folder(self) -> Path:
        return Path(__file__).parent / "recorded" / self.name

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def costs(self) -> dict:
        return json.loads((self.folder / "costs.json").read_text())

    def unpack(self, name: str) -> bytes:
        return gzip.decompress((self.folder / f"{name}.gz").read_bytes())

    def pack(self, name: str, content: bytes) -> None:
        (self.folder / f"{name}.gz").write_bytes(gzip.compress(content))


FIRST = Release("first", history_minutes=30, learned_days=28, first_soc=0.5)
"""Commit 1c32209: registry format 1 and database revision 0001."""
SECOND = Release("second", history_minutes=60, learned_days=35, first_soc=0.1)
"""Commit 133b953: peaks, jobs and outages, and revision 0002. Its batteries start empty, as in a backtest."""


def table(text: str) -> list[dict]:
    return list(csv.DictReader(text.splitlines()))


def history_file(release: Release, site: str) -> Path:
    own = release.files / f"{site}.csv"
    return own if own.exists() else release.files / "history.csv"


class Ems:
    """The plant does as it is told, so each answer gives the next request's state."""

    def __init__(self, release: Release, client, name: str) -> None:
        self.client, self.site = client, tomllib.loads((release.files / f"{name}.toml").read_text())
        self.generators = {each["name"]: {"power_kw": 0} for each in self.site.get("generators", [])}
        self.batteries = {each["name"]: {"soc": release.first_soc} for each in self.site["batteries"]}
        minutes = self.site["step_minutes"]
        rows = table(history_file(release, name).read_text())[:: minutes // release.history_minutes]
        self.week = [_readings(row) for row in rows[release.learned_days * 1440 // minutes :]]
        jobs = table((release.files / "jobs.csv").read_text()) if "flexible_loads" in self.site else []
        self._coming = [job for job in jobs if job["start"] >= self.week[0]["timestamp"]]
        self.jobs = {}

    def request(self, readings: dict) -> dict:
        state = {"generators": self.generators, "batteries": self.batteries}
        jobs = {"flexible_loads": self.jobs} if self.jobs else {}
        return {"site": self.site["name"]} | state | jobs | readings

    def call(self, readings: dict, headers: dict | None = None, **query) -> dict:
        response = self.client.post("/dispatch", json=self.request(readings), headers=headers, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def step(self, readings: dict) -> dict:
        """Jobs come and go on the step, and their times compare as text."""
        now = readings["timestamp"]
        self.jobs = {name: job for name, job in self.jobs.items() if job["deadline"] > now} | {
            job["name"]: {"energy_kwh": float(job["energy_kwh"]), "deadline": job["deadline"]}
            for job in self._coming
            if job["start"] == now
        }
        answer = self.call(readings)
        self.generators = {
            name: {"on": each["on"], "power_kw": each["power_kw"]}
            for name, each in answer["generators"].items()
        }
        self.batteries = {name: {"soc": each["soc_after"]} for name, each in answer["batteries"].items()}
        for name, job in self.jobs.items():
            given_kwh = answer["flexible_loads"][name]["power_kw"] * self.site["step_minutes"] / 60
            job["energy_kwh"] = max(0.0, job["energy_kwh"] - given_kwh)
        return answer

    def cost_of_week(self, version: str) -> float:
        self.client.post(f"/models/{self.site['name']}/{version}/activate").raise_for_status()
        answers = [self.step(readings) for readings in self.week]
        assert {(each["model_version"], each["status"]) for each in answers} == {(version, "optimal")}
        return sum(answer["cost"] for answer in answers)

    def net_cost_of_week(self, version: str) -> float:
        """Less what is left in the batteries, at the week's mean price."""
        cost = self.cost_of_week(version)
        price = sum(readings["import_price"] for readings in self.week) / len(self.week)
        left_kwh = sum(b["capacity_kwh"] * self.batteries[b["name"]]["soc"] for b in self.site["batteries"])
        return cost - price * left_kwh


def _readings(row: dict) -> dict:
    grid = {"grid": {"available": False}} if row.pop("grid_available", "1") == "0" else {}
    return {key: cell if key == "timestamp" else float(cell) for key, cell in row.items()} | grid
