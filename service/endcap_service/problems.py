"""Errors as RFC 9457 problem documents."""

from functools import lru_cache
from http import HTTPStatus

from pydantic import BaseModel, ValidationError

from endcap.errors import EndcapError, InputError, NotFoundError, StoreError

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[EndcapError], int] = {InputError: 422, NotFoundError: 404, StoreError: 503}
SHOWN = 5

Fields = tuple[tuple[bytes, bytes], ...]


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


class HTTPError(EndcapError):
    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.headers = status, headers or {}


def rendered(error: EndcapError) -> tuple[int, Fields, bytes]:
    """The status, the header fields and the document."""
    status, headers = (error.status, error.headers) if isinstance(error, HTTPError) else (STATUSES[type(error)], {})
    return status, *_rendered(status, str(error)[:2000], *headers.items())


@lru_cache(64)  # under overload, most replies are the same refusal
def _rendered(status: int, detail: str, *extra: tuple[str, str]) -> tuple[Fields, bytes]:
    headers = [("content-type", MEDIA_TYPE), *extra, *[("retry-after", "1")] * (status == 503)]
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return tuple((name.encode(), value.encode()) for name, value in headers), document.model_dump_json().encode()


def invalid(error: ValidationError) -> InputError:
    """Name the first few mistakes. The input is never echoed: it may be megabytes long."""
    if error.error_count() > 10_000:
        return InputError(f"The request has {error.error_count():,} mistakes; are its field names right?")
    mistakes = []
    for each in error.errors(include_url=False, include_context=False, include_input=False)[:SHOWN]:
        where = ".".join(str(part)[:80] for part in each["loc"])
        what = "Unknown parameter" if each["type"] == "extra_forbidden" else each["msg"].removeprefix("Value error, ")
        mistakes.append(f"{where}: {what}" if where else what)
    more = error.error_count() - SHOWN
    return InputError("; ".join(mistakes) + (f"; and {more} more." if more > 0 else "."))
