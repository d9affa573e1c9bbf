"""Who may do what: Bearer keys, and without keys, this machine's own programs only."""

import hashlib
import hmac
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import ip_address

from starlette.exceptions import HTTPException
from starlette.types import Scope

from gridhelm.errors import InputError, suggestion
from gridhelm.plant.telemetry import FieldError
from gridhelm.registry.store import DEMO_DEPOT, NotFoundError
from gridhelm.runtime.fleet import Fleet, ServedSite

KEY_ENTRY = re.compile(
    r"(?P<key>[!-9;-~]+)(:(?P<role>read|dispatch|admin)(:(?P<sites>[\w.-]+(\+[\w.-]+)*))?)?"
)
LEAST_KEY_LENGTH = 16
PROXY_HEADER = re.compile(rb"forwarded|via|x-forwarded-.*|x-real-ip")
HOST_HEADER = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d+)?")


class Role(IntEnum):
    """Each may do all that those before it may."""

    READ = 1
    DISPATCH = 2
    ADMIN = 3


@dataclass(frozen=True, slots=True)
class Grant:
    role: Role = Role.ADMIN
    sites: frozenset[str] | None = None
    """None is every site."""

    def sees(self, site: str) -> bool:
        return self.sites is None or site in self.sites

    def require(self, site: str, role: Role = Role.READ) -> None:
        if not self.sees(site):
            raise HTTPException(403, f"This key is not for site {site[:64]!r}.")
        if self.role < role:
            raise HTTPException(403, f"This needs a key with the role '{role.name.lower()}'.")


class Keys:
    """From comma-separated entries of the form KEY[:ROLE[:SITE+SITE]]."""

    def __init__(self, entries: str, served_sites: Callable[[], Collection[str]] = tuple) -> None:
        self._served_sites = served_sites
        self._grants: dict[bytes, Grant] = {}
        for number, entry in enumerate(filter(None, map(str.strip, entries.split(","))), start=1):
            parts = KEY_ENTRY.fullmatch(entry)
            if parts is None or _digest(parts["key"]) in self._grants:
                raise InputError(
                    f"GRIDHELM_API_KEYS: entry {number} must be a key of its own, as KEY, KEY:ROLE or "
                    "KEY:ROLE:SITE+SITE, where ROLE is read, dispatch or admin"
                )
            if len(parts["key"]) < LEAST_KEY_LENGTH or self._names_a_site(parts["key"]):
                raise InputError(
                    f"GRIDHELM_API_KEYS: the key of entry {number} must have at least {LEAST_KEY_LENGTH} "
                    "characters, and not be the name of a site or role. A comma starts a new entry; join "
                    "the sites of one key with +"
                )
            sites = frozenset(parts["sites"].split("+")) if parts["sites"] else None
            self._grants[_digest(parts["key"])] = Grant(Role[(parts["role"] or "admin").upper()], sites)

    def __bool__(self) -> bool:
        return bool(self._grants)

    def grant(self, authorization: str | None) -> Grant:
        if not self._grants:
            return Grant()
        scheme, _, key = (authorization or "").partition(" ")
        sent = _digest(key.strip())
        matches = [grant for known, grant in self._grants.items() if hmac.compare_digest(known, sent)]
        if scheme.lower() != "bearer" or not matches or self._names_a_site(key.strip()):
            raise HTTPException(
                401, "Send a valid key as 'Authorization: Bearer KEY'.", {"WWW-Authenticate": "Bearer"}
            )
        return matches[0]

    def _names_a_site(self, key: str) -> bool:
        """As after a comma in place of a +. Asked at each use too, as the site may be added later."""
        sites = self._served_sites()
        return any(part in sites for part in key.split("+"))


def site_for(fleet: Fleet, grant: Grant, name: str | None, role: Role = Role.READ) -> ServedSite:
    """The site of that name, or with no name the only one, if the caller has that role for it."""
    sites = fleet.sites
    if name is None:
        visible = [each for each in sites if grant.sees(each)]
        # The demo's second site is only for show, and must not make the name necessary.
        visible = [each for each in visible if each != DEMO_DEPOT] or visible
        if len(visible) != 1:
            raise FieldError("site", f"is required, as {len(visible)} sites are served")
        name = visible[0]
    grant.require(name, role)
    if name not in sites:
        raise NotFoundError(
            f"site: {name[:64]!r} is not served{suggestion(name[:64], filter(grant.sees, sites))}"
        )
    return sites[name]


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def is_local_request(host: str, origin: str | None) -> bool:
    """A web page can make a browser call loopback, but only with the page's own Origin or Host."""
    name = HOST_HEADER.fullmatch(host)
    return name is not None and is_loopback(name[1] or name[2]) and origin in (None, f"http://{host}")


def is_forwarded(scope: Scope) -> bool:
    """A proxy makes any caller look local. nginx adds no header by default, but speaks HTTP/1.0."""
    return scope["http_version"] == "1.0" or any(PROXY_HEADER.fullmatch(name) for name, _ in scope["headers"])


def _digest(key: str) -> bytes:
    """Of one length, so that comparing shows nothing of a key's."""
    return hashlib.sha256(key.encode()).digest()
