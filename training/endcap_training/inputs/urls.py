"""URLs, taken apart so that a message can name one without its secrets."""

import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self
from urllib.parse import quote, unquote, urlsplit

from endcap.errors import InputError

if TYPE_CHECKING:
    from endcap.release.s3.bucket import Bucket

S3_URL = re.compile(r"(s3://[\w.-]+)(?:/(.*))?", re.DOTALL)
URL = re.compile(r"([a-z][\w+.:-]*)://", re.IGNORECASE)
VARIABLE = re.compile(r"\$\{(\w+)\}")
SCHEME_ALIASES = {"postgres": "postgresql", "mariadb": "mysql"}
MALFORMED = (
    "A {scheme}:// URL can't be read; it isn't shown, since it may hold a password. It should be like "
    "{scheme}://user:password@host:port/name, with any @ / ? # [ ] in a part percent-encoded, as in %40 for @."
)


@dataclass(frozen=True)
class Url:
    name: str  # the only part for messages: it has no user, password, query or value of a variable
    scheme: str
    host: str  # with its port
    path: str = field(repr=False)  # percent-encoded, as is the query
    query: str = field(repr=False)
    user: str | None = field(repr=False)
    password: str | None = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Each `${NAME}` is replaced by that environment variable."""
        scheme = scheme_of(text) or ""
        try:
            parts = urlsplit(text)
        except ValueError:
            raise InputError(MALFORMED.format(scheme=scheme)) from None
        # A / ? or # in a password ends the host early, and the rest would pass for the path.
        if ":" in parts.netloc and "@" in parts.path + parts.query + parts.fragment:
            raise InputError(MALFORMED.format(scheme=scheme))
        host = parts.netloc.rpartition("@")[2]
        if re.search(r":(?!\d+(,|$)|\$\{)", re.sub(r"\[.*?\]", "", host)):
            raise InputError(MALFORMED.format(scheme=scheme))
        return cls(
            name=f"{scheme}://{host}{parts.path}",
            scheme=scheme,
            host=_expand(host, safe=":[],"),
            path=_expand(parts.path, safe="/"),
            query=_expand(parts.query),
            user=parts.username and unquote(_expand(parts.username)),
            password=parts.password and unquote(_expand(parts.password)),
        )


def scheme_of(text: str) -> str | None:
    """None for a path. SQLAlchemy's `postgresql+psycopg` is `postgresql`."""
    match = URL.match(text)
    if not match:
        return None
    scheme = match[1].lower().partition("+")[0]
    return SCHEME_ALIASES.get(scheme, scheme)


def open_bucket(url: str) -> tuple["Bucket", str]:
    """The URL's bucket, and its key there."""
    from endcap.release.s3.bucket import Bucket

    match = S3_URL.fullmatch(url)
    if not match or ".." in url.split("/"):
        raise InputError(
            "An S3 URL must look like s3://bucket/key. The endpoint and the keys go in AWS_ENDPOINT_URL, "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return Bucket(match[1]), match[2] or ""


def resolve_variable(text: str) -> str:
    """The environment variable, if the whole text is `${NAME}`."""
    match = VARIABLE.fullmatch(text)
    return _variable(match[1]) if match else text


def _expand(text: str, safe: str = "") -> str:
    return VARIABLE.sub(lambda match: quote(_variable(match[1]), safe=safe), text)


def _variable(name: str) -> str:
    if name not in os.environ:
        raise InputError(f"A URL uses ${{{name}}}, but there is no such environment variable.")
    return os.environ[name]
