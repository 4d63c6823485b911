"""Who may call what."""

import hashlib
import hmac
import re
from collections.abc import Mapping, Sequence
from enum import Enum

from endcap.errors import InputError
from endcap_service.problems import HTTPError

LOOPBACK = re.compile(rb"(localhost|127\.\d+\.\d+\.\d+|\[::1\])(:\d+)?", re.IGNORECASE)


class Role(Enum):
    """The key that a route needs, which it declares as its tag. Each key includes those before it."""

    PUBLIC = "public"
    READ = "read key"
    WRITE = "write key"
    ADMIN = "admin key"


LEVELS = {role: level for level, role in enumerate(Role)}


def role_of(tags: Sequence[str | Enum]) -> Role:
    """The strictest role among a route's tags. A route that names none needs the admin key."""
    named = [role for role in Role if role in tags or role.value in tags]
    return named[-1] if named else Role.ADMIN


def read_keys(environment: Mapping[str, str]) -> dict[Role, str]:
    keys = {}
    for role in (Role.READ, Role.WRITE, Role.ADMIN):
        variable = f"ENDCAP_{role.name}_KEY"
        if variable not in environment:
            continue
        keys[role] = environment[variable].strip()
        # An empty variable is usually a secret that failed to load, and must not leave the service open.
        if not keys[role]:
            raise InputError(f"{variable} is set but empty. Give it a value, or unset it.")
    return keys


def _digest(key: bytes) -> bytes:
    """Keys are compared as digests, so that the time taken doesn't tell their length either."""
    return hashlib.sha256(key).digest()


class Authenticator:
    def __init__(self, keys: Mapping[Role, str], cors_origins: Sequence[str]) -> None:
        self._keys = [(LEVELS[role], _digest(key.encode())) for role, key in keys.items()]
        self._origins = {origin.encode() for origin in cors_origins}

    def check(self, headers: Mapping[bytes, bytes], needed: Role) -> None:
        if not self._keys:
            self._check_site(headers.get(b"host", b"localhost"), headers.get(b"origin"))
        elif needed is not Role.PUBLIC:
            self._check_key(headers.get(b"authorization", b""), needed)

    def _check_site(self, host: bytes, origin: bytes | None) -> None:
        """Any page that the operator opens can make their browser call loopback."""
        if not LOOPBACK.fullmatch(host):
            raise HTTPError(403, "Without keys, the Host must be localhost or 127.0.0.1. Set ENDCAP_READ_KEY.")
        if origin is not None and origin != b"http://" + host and origin not in self._origins:
            raise HTTPError(403, "Pages of this Origin may not call the service. Allow it with --cors-origin.")

    def _check_key(self, authorization: bytes, needed: Role) -> None:
        scheme, _, key = authorization.partition(b" ")
        given = _digest(key.strip())
        held = max((level for level, digest in self._keys if hmac.compare_digest(given, digest)), default=None)
        if held is None or scheme.lower() != b"bearer":
            raise HTTPError(401, "Send a valid key as `Authorization: Bearer KEY`.", {"www-authenticate": "Bearer"})
        if held < LEVELS[needed]:
            raise HTTPError(403, f"This route needs the {needed.value}.")
