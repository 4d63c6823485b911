"""Who may call what."""

import hashlib
import hmac
import re
from collections.abc import Mapping, Sequence
from enum import IntEnum

from endcap.errors import InputError
from endcap_service.problems import HTTPError

LOOPBACK = re.compile(rb"(localhost|127\.\d+\.\d+\.\d+|\[::1\])(:\d+)?", re.IGNORECASE)


class Role(IntEnum):
    """Each includes the one before it."""

    READ = 1
    WRITE = 2
    ADMIN = 3


def keys_in(environment: Mapping[str, str]) -> dict[Role, str]:
    keys = {role: environment.get(f"ENDCAP_{role.name}_KEY") for role in Role}
    for role, key in keys.items():
        # An empty variable is usually a secret that failed to load, and must not leave the service open.
        if key is not None and not key.strip():
            raise InputError(f"ENDCAP_{role.name}_KEY is set but empty. Give it a value, or unset it.")
    return {role: key.strip() for role, key in keys.items() if key}


def _digest(key: bytes) -> bytes:
    """Keys are compared as digests, so that the time taken doesn't tell their length either."""
    return hashlib.sha256(key).digest()


class Authenticator:
    def __init__(self, keys: Mapping[Role, str], cors_origins: Sequence[str]) -> None:
        self._keys = [(role, _digest(key.encode())) for role, key in keys.items()]
        self._origins = {origin.encode() for origin in cors_origins}

    def check(self, headers: Mapping[bytes, bytes], needed: Role | None) -> None:
        """`needed` is None for a public route."""
        if not self._keys:
            self._check_site(headers.get(b"host", b"localhost"), headers.get(b"origin"))
        elif needed:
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
        held = max(role * hmac.compare_digest(given, digest) for role, digest in self._keys)
        if not held or scheme.lower() != b"bearer":
            raise HTTPError(401, "Send a valid key as `Authorization: Bearer KEY`.", {"www-authenticate": "Bearer"})
        if held < needed:
            raise HTTPError(403, f"This route needs the {needed.name.lower()} key.")
