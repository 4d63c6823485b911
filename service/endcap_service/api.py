"""The FastAPI application: its errors are problem documents, and its OpenAPI document says which key a route needs."""

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException

from endcap.errors import EndcapError
from endcap_service.access import Role, role_of
from endcap_service.parsing import parse_body
from endcap_service.problems import MEDIA_TYPE, Problem, problem_response

PROBLEM = {"description": "A problem", "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
NOT_HTTP = {"description": "Refused by the HTTP server, as a URL over 64 KB is", "content": {"text/plain": {}}}


class AnyText(PathConvertor):
    regex = "(?s:.*)"  # Starlette's own stops at a line break, which an id may hold


register_url_convertor("path", AnyText())


class _ParsedRequest(Request):
    parsed_body: BaseModel

    async def json(self) -> BaseModel:
        return self.parsed_body


class StrictRoute(APIRoute):
    """Parses the handler's `body` as the fast routes do. FastAPI alone would take `"no"` or `0` for false."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        model = get_type_hints(self.endpoint).get("body")

        async def parse_and_handle(request: Request) -> Response:
            request = _ParsedRequest(request.scope, request.receive)
            request.parsed_body = await self.parse(model, await request.body())  # type: ignore[arg-type]
            return await handle(request)

        return parse_and_handle if model else handle

    async def parse(self, model: type[BaseModel], body: bytes) -> BaseModel:
        """A route with large bodies overrides it, to let other requests run meanwhile."""
        return parse_body(model, body)


async def _handle_error(_: Request, error: Exception) -> Response:
    return problem_response(error)


class API(FastAPI):
    def __init__(self, **options: Any) -> None:
        errors = (EndcapError, RequestValidationError, HTTPException, Exception)
        super().__init__(
            openapi_url=None,  # routes/docs.py serves it
            redirect_slashes=False,
            responses={"400": NOT_HTTP, "4XX": PROBLEM, "503": PROBLEM},
            generate_unique_id_function=lambda route: route.name,
            exception_handlers=dict.fromkeys(errors, _handle_error),
            # Or it would send requests and tracebacks to any collector that the cluster's variables name.
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
            **options,
        )
        self.router.route_class = StrictRoute

    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        components = document.setdefault("components", {})
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        components.setdefault("schemas", {})["Problem"] = Problem.model_json_schema()
        for operations in document["paths"].values():
            for operation in operations.values():
                role = role_of(operation.get("tags", []))
                operation["tags"] = [role.value]
                if role not in (Role.OPEN, Role.SIGNED):
                    operation["security"] = [{"key": []}]
        return document
