"""Who may call what."""

import hashlib
import hmac
import re
from collections.abc import Mapping, Sequence
from enum import Enum

from endcap.errors import InputError
from endcap_service.problems import HTTPError

LOOPBACK = re.compile(rb"(localhost|127\.\d+\.\d+\.\d+|\[::1\])(:\d+)?", re.IGNORECASE)
FOREIGN_ORIGIN = "Pages of this Origin may not call the service. Allow it with --cors-origin."


class Role(Enum):
    """The key that a route needs, which it declares as its tag. Each key includes those before it."""

    OPEN = "public"  # no key
    SIGNED = "signature"  # no key: the route checks its sender's signature
    PUBLIC = "public key"  # no route's tag, and in no other key: public/policy.py lists what it may call
    READ = "read key"
    WRITE = "write key"
    ADMIN = "admin key"


LEVELS = {role: level for level, role in enumerate(Role)}

VARIABLES = {
    Role.PUBLIC: "ENDCAP_PUBLIC_KEY",
    Role.READ: "ENDCAP_READ_KEY",
    Role.WRITE: "ENDCAP_WRITE_KEY",
    Role.ADMIN: "ENDCAP_ADMIN_KEY",
}


def role_of(tags: Sequence[str | Enum]) -> Role:
    """The strictest role among a route's tags. A route that names none needs the admin key."""
    named = [role for role in Role if role in tags or role.value in tags]
    return named[-1] if named else Role.ADMIN


def read_secret(environment: Mapping[str, str], variable: str) -> str | None:
    if variable not in environment:
        return None
    secret = environment[variable].strip()
    # An empty variable is usually a secret that failed to load, and must not leave the service open.
    if not secret:
        raise InputError(f"{variable} is set but empty. Give it a value, or unset it.")
    public_variable = VARIABLES[Role.PUBLIC]
    if variable != public_variable and secret == environment.get(public_variable, "").strip():
        raise InputError(f"{variable} must differ from {public_variable}, which every visitor can read.")
    return secret


def read_keys(environment: Mapping[str, str]) -> dict[Role, str]:
    keys = {role: read_secret(environment, variable) for role, variable in VARIABLES.items()}
    return {role: key for role, key in keys.items() if key}


def _digest(key: bytes) -> bytes:
    """Keys are compared as digests, so that the time taken doesn't tell their length either."""
    return hashlib.sha256(key).digest()


class Authenticator:
    def __init__(self, keys: Mapping[Role, str], cors_origins: Sequence[str]) -> None:
        self._digests = [(role, _digest(keys[role].encode())) for role in reversed(Role) if role in keys]
        self._origins = {origin.encode() for origin in cors_origins}

    def check(self, headers: Mapping[bytes, bytes], needed: Role, takes_public_key: bool = False) -> Role:
        """Returns the caller's role. Without keys, every caller is the admin."""
        if needed is Role.SIGNED:
            return Role.SIGNED
        if not self._digests:
            self._check_site(headers.get(b"host", b"localhost"), headers.get(b"origin"))
            return Role.ADMIN
        if needed is Role.OPEN:
            return Role.OPEN
        role = self._role_of_key(headers.get(b"authorization", b""))
        if role is Role.PUBLIC and takes_public_key:
            if b"origin" in headers:
                self._check_origin(headers[b"origin"])
        elif role is Role.PUBLIC or LEVELS[role] < LEVELS[needed]:
            raise HTTPError(403, f"This route needs the {needed.value}.")
        return role

    def _check_site(self, host: bytes, origin: bytes | None) -> None:
        """Any page that the operator opens can make their browser call loopback."""
        if not LOOPBACK.fullmatch(host):
            raise HTTPError(403, "Without keys, the Host must be localhost or 127.0.0.1. Set ENDCAP_READ_KEY.")
        if origin is not None and origin != b"http://" + host and origin not in self._origins:
            raise HTTPError(403, FOREIGN_ORIGIN)

    def _check_origin(self, origin: bytes) -> None:
        if origin not in self._origins and b"*" not in self._origins:
            raise HTTPError(403, FOREIGN_ORIGIN)

    def _role_of_key(self, authorization: bytes) -> Role:
        scheme, _, key = authorization.partition(b" ")
        given = _digest(key.strip())
        if scheme.lower() == b"bearer":
            for role, digest in self._digests:
                if hmac.compare_digest(given, digest):
                    return role
        raise HTTPError(401, "Send a valid key as `Authorization: Bearer KEY`.", {"www-authenticate": "Bearer"})
