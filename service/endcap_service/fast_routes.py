"""The routes whose handlers the gateway calls directly: the lists and `/events`.

FastAPI's middleware and dependency machinery costs more than ranking a list does, so these routes skip it. They are
still declared in FastAPI's way, on an `APIRouter(route_class=ListRoute)`, and so are in the OpenAPI document.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, get_args, get_type_hints

from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter, ValidationError

from endcap.errors import invalid
from endcap_service.parsing import parse_body

Reply = Mapping[str, Any]  # sent as it is, without being checked against the route's `response_model`


class FastRoute(APIRoute):
    """Its handler may take a model named `parameters` from the query string, one named `body`, and ids from the path.

    It gets no dependencies, and no middleware runs for it.
    """


class ListRoute(FastRoute):
    """A fast route that queues for the engine, and so is refused under overload before anything is parsed."""


class NoParameters(BaseModel, extra="forbid"):
    pass


class FastHandler:
    """A fast route's handler. `bind` makes the arguments that its annotations declare."""

    def __init__(self, handler: Callable[..., Awaitable[Reply]]) -> None:
        self.call = handler
        hints = get_type_hints(handler, include_extras=True)
        hints.pop("return", None)
        self._takes_parameters = "parameters" in hints
        parameters_model = get_args(hints.pop("parameters", Annotated[NoParameters, None]))[0]
        self._validate_parameters = TypeAdapter(parameters_model).validator.validate_python
        self._body_model: type[BaseModel] | None = hints.pop("body", None)
        # As a dict, so that a message names the id.
        self._id_validators = {
            name: TypeAdapter(dict[str, hint]).validator  # type: ignore[valid-type]
            for name, hint in hints.items()
        }

    def bind(self, path_ids: Mapping[str, str], parameters: dict[str, Any], body: bytes) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        try:
            for name, validator in self._id_validators.items():
                arguments |= validator.validate_python({name: path_ids[name]})
            if self._takes_parameters:
                arguments["parameters"] = self._validate_parameters(parameters)
            elif parameters:
                self._validate_parameters(parameters)
        except ValidationError as error:
            raise invalid(error) from None
        if self._body_model:
            arguments["body"] = parse_body(self._body_model, body)
        return arguments
