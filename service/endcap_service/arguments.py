"""From a request to a handler's arguments, as the handler's signature declares them."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_args, get_origin, get_type_hints
from urllib.parse import unquote_plus

from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.types import Receive

from endcap.errors import InputError
from endcap_service.parameters import MAX_BATCH, MAX_RANKED
from endcap_service.problems import HTTPError, invalid

MAX_BODY = 8_000_000
MAX_VALUES = 300_000
MAX_PARAMETERS = 3000
UNREADABLE = f"The query string must be UTF-8, with at most {MAX_PARAMETERS:,} parameters."


class NoParameters(BaseModel, extra="forbid"):
    pass


class Signature:
    """A handler may take `parameters` from the query string, a JSON `body`, and one id from the path."""

    def __init__(self, handler: Callable[..., object]) -> None:
        hints = get_type_hints(handler, include_extras=True)
        del hints["return"]
        self._takes_parameters = "parameters" in hints
        model = get_args(hints.pop("parameters", Annotated[NoParameters, None]))[0]
        self._validate_parameters = model.__pydantic_validator__.validate_python
        self._lists = {name for name, field in model.model_fields.items() if get_origin(field.annotation) is tuple}
        self._body: type[BaseModel] | None = hints.pop("body", None)
        self._id = next(((name, TypeAdapter(dict[str, hint]).validator) for name, hint in hints.items()), None)  # type: ignore[valid-type]

    async def arguments(
        self, path_id: str, query: bytes, headers: Mapping[bytes, bytes], receive: Receive
    ) -> dict[str, Any]:
        try:
            arguments: dict[str, Any] = self._id[1].validate_python({self._id[0]: path_id}) if self._id else {}
            if self._takes_parameters:
                arguments["parameters"] = self._validate_parameters(self._parsed(query))
            elif query:
                self._validate_parameters(self._parsed(query))
            if self._body:
                text = await _read(headers, receive)
                arguments["body"] = self._body.__pydantic_validator__.validate_json(text, strict=True)
        except ValidationError as error:
            raise invalid(error) from None
        except UnicodeDecodeError:
            raise InputError(UNREADABLE) from None
        return arguments

    def _parsed(self, query: bytes) -> dict[str, Any]:
        """As `parse_qsl` reads it, at a quarter of the cost."""
        text = query.decode()
        pairs, quoted = text.split("&", MAX_PARAMETERS), "%" in text or "+" in text
        if len(pairs) > MAX_PARAMETERS:
            raise InputError(UNREADABLE)
        values: dict[str, Any] = {}
        for pair in filter(None, pairs):
            name, _, value = pair.partition("=")
            if quoted:
                name, value = unquote_plus(name, errors="strict"), unquote_plus(value, errors="strict")
            if name in self._lists:
                values.setdefault(name, []).append(value)
            elif name in values:
                raise InputError(f"{name[:80]}: Give it only once.")
            else:
                values[name] = value
        return values


async def _read(headers: Mapping[bytes, bytes], receive: Receive) -> bytearray:
    body, more, declared = bytearray(), True, int(headers.get(b"content-length", 0))
    while max(declared, len(body)) <= MAX_BODY:
        if not more:
            _check_values(body)
            return body
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HTTPError(400, "The body broke off.")
        body += message["body"]
        more = message["more_body"]
    raise HTTPError(413, f"A body may have at most {MAX_BODY // 1_000_000} MB.")


def _check_values(body: bytearray) -> None:
    """Parsing comes before the limits on lists can, and takes up to 200 bytes of memory for each of these bytes."""
    if len(body) > MAX_VALUES and sum(map(body.count, b",[{")) > MAX_VALUES:
        limits = f"{MAX_BATCH} events or items, or {MAX_RANKED} items to rank"
        raise HTTPError(413, f"A body may hold at most {MAX_VALUES:,} values, and a call at most {limits}.")
