"""Counting a job down, so that a user need only say once how much energy it needs."""

from dataclasses import dataclass, field
from datetime import datetime

from gridhelm.connect.paths import JOB_TERMS, Json
from gridhelm.connect.readings import Reading


@dataclass
class JobCounter:
    """Of one flexible load."""

    terms: Json = field(default_factory=dict)
    """The last good value of each. A car that sleeps has no readings, but its job stands."""
    owed_kwh: float = 0.0
    power_kw: float = 0.0
    counted_at: datetime | None = None
    restored: Json = field(default_factory=dict)
    """The terms that the service last stored, which stand in for those not heard since the start."""
    restoring_until: datetime | None = None

    @classmethod
    def restore(cls, sent: Json, sent_at: datetime, until: datetime) -> "JobCounter":
        """A reading up to `until` may repeat the job's whole energy, of which a part is delivered."""
        terms = {name: sent[name] for name in JOB_TERMS if name in sent}
        return cls(terms, terms["energy_kwh"], sent.get("power_kw", 0.0), sent_at, dict(terms), until)

    def update(self, readings: dict[str, Reading], power_kw: float, now: datetime) -> None:
        hours = max(0.0, (now - (self.counted_at or now)).total_seconds() / 3600)
        self.owed_kwh = max(0.0, self.owed_kwh - self.power_kw * hours)
        self.power_kw, self.counted_at = max(0.0, power_kw), now
        is_restoring = self.restoring_until is not None and now <= self.restoring_until
        was_over = self.owed_kwh == 0 or self._has_expired(now)
        if was_over and not is_restoring:
            self.restored = {}
        repeats_restored = is_restoring and "energy_kwh" in self.restored
        before, self.terms = self.terms, self._terms_now(readings)
        changed = {name for name in JOB_TERMS if before.get(name) != self.terms.get(name)}
        asked_kwh = max(0.0, self.terms.get("energy_kwh", 0.0))
        was_unplugged = "plugged_in" in changed and before.get("plugged_in") is False
        if repeats_restored and "deadline" not in changed:
            self.owed_kwh = min(self.owed_kwh, asked_kwh)
        elif "energy_kwh" in changed or was_unplugged or ("deadline" in changed and was_over):
            self.owed_kwh = asked_kwh

    def job(self, now: datetime) -> Json | None:
        """A finished job is still sent, with 0 kWh, so that a restart does not begin it again."""
        if not self._is_asked_for or not self._has_an_end or self._has_expired(now):
            return None
        terms = {name: value for name, value in self.terms.items() if name != "plugged_in"}
        return terms | {"energy_kwh": round(self.owed_kwh, 6)}

    @property
    def lacks_deadline(self) -> bool:
        return self._is_asked_for and self.owed_kwh > 0 and not self._has_an_end

    @property
    def _is_asked_for(self) -> bool:
        return "energy_kwh" in self.terms and self.terms.get("plugged_in", True)

    @property
    def _has_an_end(self) -> bool:
        return "deadline" in self.terms or "worth_per_kwh" in self.terms

    def _has_expired(self, now: datetime) -> bool:
        return "deadline" in self.terms and datetime.fromisoformat(self.terms["deadline"]) <= now

    def _terms_now(self, readings: dict[str, Reading]) -> Json:
        terms = {}
        for name in JOB_TERMS:
            if name not in readings:
                terms[name] = self.restored.get(name)
            elif readings[name].fault:
                terms[name] = self.terms.get(name)
            else:
                terms[name] = readings[name].value
                self.restored.pop(name, None)
        return {name: value for name, value in terms.items() if value is not None}
