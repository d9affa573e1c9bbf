"""An EMS that follows the first release's manual. It knows gridhelm by HTTP alone."""

import csv
import tomllib
from pathlib import Path

RECORDED = Path(__file__).parent / "recorded"
FILES = RECORDED / "files"
LEARNED_DAYS = 28
"""The history's first days. The week after them is played."""


class Ems:
    """The plant does as it is told, so each answer gives the next request's state."""

    def __init__(self, client, name: str) -> None:
        self.client, self.site = client, tomllib.loads((FILES / f"{name}.toml").read_text())
        self.generators = {each["name"]: {"power_kw": 0} for each in self.site["generators"]}
        self.batteries = {each["name"]: {"soc": 0.5} for each in self.site["batteries"]}
        steps_per_day = 1440 // self.site["step_minutes"]
        with (FILES / "history.csv").open() as file:
            rows = list(csv.DictReader(file))[:: self.site["step_minutes"] // 30]
        self.week = [
            {key: cell if key == "timestamp" else float(cell) for key, cell in row.items()}
            for row in rows[LEARNED_DAYS * steps_per_day :]
        ]

    def request(self, readings: dict) -> dict:
        state = {"generators": self.generators, "batteries": self.batteries}
        return {"site": self.site["name"]} | state | readings

    def call(self, readings: dict, headers: dict | None = None) -> dict:
        response = self.client.post("/dispatch", json=self.request(readings), headers=headers)
        assert response.status_code == 200, response.text
        return response.json()

    def step(self, readings: dict) -> dict:
        answer = self.call(readings)
        self.generators = {
            name: {"on": each["on"], "power_kw": each["power_kw"]}
            for name, each in answer["generators"].items()
        }
        self.batteries = {name: {"soc": each["soc_after"]} for name, each in answer["batteries"].items()}
        return answer

    def cost_of_week(self, version: str) -> float:
        """Less what is left in the batteries, at the week's mean price."""
        self.client.post(f"/models/{self.site['name']}/{version}/activate").raise_for_status()
        answers = [self.step(readings) for readings in self.week]
        assert {(each["model_version"], each["status"]) for each in answers} == {(version, "optimal")}
        price = sum(readings["import_price"] for readings in self.week) / len(self.week)
        left_kwh = sum(b["capacity_kwh"] * self.batteries[b["name"]]["soc"] for b in self.site["batteries"])
        return sum(answer["cost"] for answer in answers) - price * left_kwh
