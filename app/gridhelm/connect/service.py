"""The calls that the connector makes to the HTTP API. Answers stay plain JSON, so that no field is lost."""

from dataclasses import dataclass
from datetime import date
from urllib.parse import quote

from gridhelm.client import Client, GridhelmError, RefusedError
from gridhelm.connect.paths import Json
from gridhelm.connect.site import SiteFacts
from gridhelm.errors import suggestion

REPORT_TIMEOUT_S = 35.0
"""A plan or a summary may take far longer than a decision."""


@dataclass(frozen=True)
class Service:
    client: Client
    site: str

    def facts(self) -> SiteFacts:
        listing = self.client.get_json("/sites")
        sites = {site["name"]: site for site in listing.get("sites", ())}
        if self.site not in sites:
            reasons = [each["reason"] for each in listing.get("refused", ()) if each["name"] == self.site]
            unknown = f"no site {self.site!r} is served to this key{suggestion(self.site, sites)}"
            raise RefusedError(404, reasons[0] if reasons else unknown)
        last = (sites[self.site]["activity"] or {}).get("last_decision") or {}
        return SiteFacts(sites[self.site]["definition"], last.get("request", {}))

    def dispatch(self, body: Json, *, dry_run: bool = False) -> Json:
        return self.client.dispatch_json(body, dry_run=dry_run)

    def plan(self) -> list[Json] | None:
        return self._report("plan").get("plan")

    def saving(self, day: date) -> float | None:
        saving: float | None = self._report("summary", since=day.isoformat()).get("total", {}).get("saving")
        return saving

    def _report(self, name: str, **query: str) -> Json:
        try:
            return self.client.get_json(f"/sites/{quote(self.site, safe='')}/{name}", query, REPORT_TIMEOUT_S)
        except GridhelmError:
            return {}
