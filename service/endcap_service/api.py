"""A FastAPI application whose own routes are dispatched ahead of its middleware and dependency machinery.

That machinery costs more than ranking does. A route is still declared once, in FastAPI's usual way: the same
signature feeds the OpenAPI document and tells `Signature` what to validate.
"""

import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

import orjson
from fastapi import FastAPI
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from endcap.errors import EndcapError
from endcap_service.access import Authenticator, Role
from endcap_service.arguments import Signature
from endcap_service.metrics import RouteMetrics
from endcap_service.problems import MEDIA_TYPE, HTTPError, Problem, rendered

log = logging.getLogger("endcap")

JSON = (b"content-type", b"application/json")
PROBLEM = {"description": "A problem", "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
NOT_HTTP = {"description": "Refused by the HTTP server, as a URL over 64 KB is", "content": {"text/plain": {}}}
PUBLIC = frozenset({"/health", "/ready", "/docs", "/openapi.json"})

Reply = dict[str, Any]


class Text(NamedTuple):
    """A reply that isn't JSON."""

    media_type: str
    body: bytes


Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Reply | Text]])


def new_request_id() -> str:
    return random.getrandbits(64).to_bytes(8).hex()


class Endpoint:
    def __init__(
        self, handler: Callable[..., Awaitable[Reply | Text]], role: Role, route: str, lists: bool = False
    ) -> None:
        self.lists = lists  # whether it queues for the engine
        self.handler, self.signature = handler, Signature(handler)
        self.role, self.route, self.metrics = role, route, RouteMetrics(route)


async def _no_route() -> Reply:
    raise HTTPError(404, "There is no such route. /docs lists them.")


class API(FastAPI):
    """Every path needs a key unless it is in `public`."""

    def __init__(self, gate: Authenticator, access_log: bool, admit_list: Callable[[], None], **options: Any) -> None:
        super().__init__(redirect_slashes=False, redoc_url=None, swagger_ui_oauth2_redirect_url=None, **options)
        self._gate, self._access_log, self._admit_list = gate, access_log, admit_list
        self.public = set(PUBLIC)
        self._nowhere = Endpoint(_no_route, Role.READ, "other")
        self._endpoints: dict[str, dict[str, Endpoint]] = {}  # by the path up to its id, then by method

    def endpoint(
        self, method: str, path: str, role: Role, reply: type[BaseModel] | None
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            lists = reply is not None and "degraded" in reply.model_fields
            route = f"{method} {path.replace(':path', '')}"
            self._endpoints.setdefault(path.partition("{")[0], {})[method] = Endpoint(handler, role, route, lists)
            self.add_api_route(
                path,
                handler,
                methods=[method],
                response_model=reply,
                response_class=JSONResponse if reply else PlainTextResponse,
                responses={"400": NOT_HTTP, "4XX": PROBLEM, "503": PROBLEM},
                operation_id=handler.__name__,
                tags=[f"{role.name.lower()} key"],
                openapi_extra={"security": [{"key": []}]},
            )
            return handler

        return register

    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["components"]["schemas"]["Problem"] = Problem.model_json_schema()
        return document

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await super().__call__(scope, receive, send)
            return
        started, headers, path = time.perf_counter(), dict(scope["headers"]), scope["path"]
        end = path.find("/", 1) + 1 or len(path)
        methods = self._endpoints.get(path[:end], {})
        endpoint = methods.get(scope["method"], self._nowhere)
        status, fields, request_id, failure = 200, [JSON], None, None
        try:
            # The key is checked before anything else is told or read.
            self._gate.check(headers, None if path in self.public else endpoint.role)
            if endpoint is self._nowhere:
                allowed = ["GET"] if path in self.public else list(methods)
                if scope["method"] in allowed:
                    await super().__call__(scope, receive, send)
                    return
                if allowed:
                    raise HTTPError(405, f"This path takes {' or '.join(allowed)}.", {"allow": ", ".join(allowed)})
                await endpoint.handler()
            if endpoint.lists:
                self._admit_list()
            arguments = await endpoint.signature.arguments(path[end:], scope["query_string"], headers, receive)
            reply = await endpoint.handler(**arguments)
            if isinstance(reply, Text):
                body, fields = reply.body, [(b"content-type", reply.media_type.encode())]
            else:
                body, request_id = orjson.dumps(reply), reply.get("request_id")
        except Exception as error:
            failure = None if isinstance(error, EndcapError) else error
            status, known, body = rendered(error if isinstance(error, EndcapError) else HTTPError(500, "See the log."))
            fields = list(known)
            endpoint.metrics.errors[status // 100].unsaved += 1
        request_id = request_id or new_request_id()
        fields += (b"content-length", b"%d" % len(body)), (b"x-request-id", request_id.encode())
        await send({"type": "http.response.start", "status": status, "headers": fields})
        await send({"type": "http.response.body", "body": body})
        endpoint.metrics.observe(seconds := time.perf_counter() - started)
        if failure or self._access_log:
            facts = {"request_id": request_id, "route": endpoint.route, "status": status, "ms": round(seconds * 1e3, 2)}
            log.log(logging.ERROR if failure else logging.INFO, "request", exc_info=failure, extra={"fields": facts})
