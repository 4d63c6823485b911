"""Reading a request's query string and body, within their limits. Every route's are read here."""

import zlib
from collections.abc import Container
from typing import Any, TypeVar
from urllib.parse import unquote_plus

import numpy as np
from pydantic import BaseModel, ValidationError

from endcap.errors import InputError, invalid
from endcap.events.event import MAX_BATCH
from endcap.pipeline.parameters import MAX_RANKED
from endcap_service.problems import HTTPError

MAX_BODY_BYTES = 8_000_000
MAX_BODY_VALUES = 300_000
MAX_PARAMETERS = 3000
UNREADABLE_QUERY = f"The query string must be UTF-8, with at most {MAX_PARAMETERS:,} parameters."
GZIP_FORMAT = 16 + zlib.MAX_WBITS

Model = TypeVar("Model", bound=BaseModel)


def parse_query(query: bytes, repeatable: Container[str]) -> dict[str, Any]:
    """As `parse_qsl` reads it, at a quarter of the cost. A `repeatable` parameter gives a list."""
    parameters: dict[str, Any] = {}
    try:
        text = query.decode()
        pairs = text.split("&", MAX_PARAMETERS)
        if len(pairs) > MAX_PARAMETERS:
            raise InputError(UNREADABLE_QUERY)
        is_quoted = "%" in text or "+" in text
        for pair in filter(None, pairs):
            name, _, value = pair.partition("=")
            if is_quoted:
                name = unquote_plus(name, errors="strict")
                value = unquote_plus(value, errors="strict")
            if name in repeatable:
                parameters.setdefault(name, []).append(value)
            elif name in parameters:
                raise InputError(f"{name[:80]}: Give it only once.")
            else:
                parameters[name] = value
    except UnicodeDecodeError:
        raise InputError(UNREADABLE_QUERY) from None
    return parameters


def parse_body(model: type[Model], body: bytes) -> Model:
    """Strictly: the text `"false"` is no flag, and `"1"` no number."""
    try:
        return model.model_validate_json(body, strict=True)
    except ValidationError as error:
        raise invalid(error) from None


def check_body_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise HTTPError(413, f"A body may have at most {max_bytes / 1e6:g} MB, once it is unpacked.")


def decompress(body: bytes, encoding: bytes, max_bytes: int) -> bytes:
    """`encoding` is the request's `Content-Encoding`."""
    name = encoding.decode("latin-1").lower()
    if name in ("", "identity"):
        return body
    if name != "gzip":
        detail = f"Content-Encoding {name[:80]!r} isn't supported. Send the body as it is, or as gzip."
        raise HTTPError(415, detail, {"accept-encoding": "gzip"})
    decompressor = zlib.decompressobj(GZIP_FORMAT)
    not_gzip = HTTPError(400, "Content-Encoding says gzip, but the body isn't one whole gzip stream.")
    try:
        unpacked = decompressor.decompress(body, max_bytes + 1)
    except zlib.error:
        raise not_gzip from None
    check_body_size(len(unpacked), max_bytes)
    if not decompressor.eof or decompressor.unused_data:
        raise not_gzip
    return unpacked


def check_value_count(body: bytes) -> None:
    """Parsing takes up to 200 bytes of memory for each JSON value, and comes before any limit on a list's length."""
    if len(body) <= MAX_BODY_VALUES or _count_separators(body) <= MAX_BODY_VALUES:
        return
    if _count_separators(_without_strings(body)) > MAX_BODY_VALUES:
        limits = f"{MAX_BATCH} events or items, or {MAX_RANKED} items to rank"
        raise HTTPError(413, f"A body may hold at most {MAX_BODY_VALUES:,} values, and a call at most {limits}.")


def _count_separators(json: bytes) -> int:
    """Each value but the outermost follows one of these characters."""
    return sum(map(json.count, b",[{"))


def _without_strings(json: bytes) -> bytes:
    unescaped = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    characters = np.frombuffer(unescaped, np.uint8)
    in_string = np.logical_xor.accumulate(characters == ord('"'))
    return characters[~in_string].tobytes()
