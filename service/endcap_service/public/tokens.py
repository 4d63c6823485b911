"""User tokens: JWTs in which the shop's server says who is signed in."""

import time
from collections.abc import Mapping

import jwt

from endcap.errors import InputError
from endcap_service.access import read_secret
from endcap_service.problems import HTTPError

HEADER = "endcap-user-token"
SECRET_VARIABLE = "ENDCAP_TOKEN_SECRET"
MIN_SECRET_BYTES = 32  # anyone with a token can try secrets against it offline
MAX_LIFE_SECONDS = 3600
MAX_CLOCK_SKEW_SECONDS = 60


def read_token_secret(environment: Mapping[str, str]) -> str | None:
    secret = read_secret(environment, SECRET_VARIABLE)
    if secret and len(secret.encode()) < MIN_SECRET_BYTES:
        raise InputError(f"{SECRET_VARIABLE} needs at least {MIN_SECRET_BYTES} characters: `openssl rand -hex 32`.")
    return secret


def verify_user(token: bytes, secret: str | None) -> str:
    """The id of the user whom the token names."""
    if secret is None:
        raise _refusal(f"{SECRET_VARIABLE} isn't set")
    try:
        # `iat` isn't checked: a new token would be refused whenever the shop's clock is a second ahead.
        claims = jwt.decode(token, secret, ["HS256"], options={"require": ["sub", "exp"], "verify_iat": False})
    except jwt.InvalidTokenError as error:
        raise _refusal(str(error).rstrip(".")) from None
    if int(claims["exp"]) > time.time() + MAX_LIFE_SECONDS + MAX_CLOCK_SKEW_SECONDS:
        raise _refusal("`exp` may be an hour away at most")
    return str(claims["sub"])


def _refusal(cause: str) -> HTTPError:
    return HTTPError(401, f"The user token was refused: {cause}.", {"www-authenticate": 'Bearer error="invalid_token"'})
