"""What holds for any route that is added, fast or ordinary."""

import asyncio
import gzip
import json
from typing import Annotated

import httpx
import pytest
from fastapi import APIRouter, Depends, HTTPException, Query
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from endcap.errors import EndcapError, ReleaseError, StoreError
from endcap_service import parsing
from endcap_service.access import Authenticator, Role
from endcap_service.api import API, StrictRoute
from endcap_service.fast_routes import FastRoute
from endcap_service.gateway import Gateway
from endcap_service.problems import HTTPError


class LateStoreError(StoreError):
    pass


ERRORS = {
    "release": (ReleaseError("It is damaged."), 409, "It is damaged."),
    "subclass": (LateStoreError("It is late."), 503, "It is late."),
    "base": (EndcapError("It failed."), 500, "It failed."),
    "fastapi": (HTTPException(410, "It is gone."), 410, "It is gone."),
    "bug": (KeyError("a secret"), 500, "See the log."),
}
FLAG = b'{"flag": true}'


class Flag(BaseModel, extra="forbid"):
    flag: bool


class Page(BaseModel, extra="forbid"):
    k: int = 10
    tag: tuple[str, ...] = ()


def example_router(route_class):
    router = APIRouter(route_class=route_class)

    @router.get("/things/{name}", tags=[Role.READ])
    async def read_thing(name: str, parameters: Annotated[Page, Query()]) -> dict:
        return {"name": name, **parameters.model_dump()}

    @router.get("/things/{name}/parts/{part}", tags=[Role.READ])
    async def read_part(name: str, part: int) -> dict:
        return {"name": name, "part": part}

    @router.post("/flag", tags=[Role.WRITE])
    async def set_flag(body: Flag) -> dict:
        return {"flag": body.flag}

    @router.get("/fail/{name}", tags=[Role.READ])
    async def fail(name: str) -> dict:
        raise ERRORS[name][0]

    @router.get("/untagged")
    async def untagged() -> dict:
        return {}

    return router


def caller(api):
    keys = {Role.READ: "read", Role.WRITE: "write", Role.ADMIN: "admin"}
    transport = httpx.ASGITransport(
        Gateway(api, Authenticator(keys, []), lambda: None, access_log=False, public_policy=None)
    )

    async def request(method, path, key="admin", body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["authorization"] = f"Bearer {key}"
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.request(method, path, content=body, headers=headers)

    return lambda *arguments, **options: asyncio.run(request(*arguments, **options))


@pytest.fixture(scope="module", params=[FastRoute, StrictRoute])
def call(request):
    api = API()
    api.include_router(example_router(request.param), prefix="/v2")
    return caller(api)


def problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    assert len(response.headers["x-request-id"]) == 16
    return response.status_code, response.json()["detail"]


def test_nested_routes_each_get_their_own_requests(call):
    response = call("GET", "/v2/things/a?k=2&tag=x&tag=y")
    assert response.json() == {"name": "a", "k": 2, "tag": ["x", "y"]}
    assert len(response.headers["x-request-id"]) == 16
    assert call("GET", "/v2/things/a/parts/7").json() == {"name": "a", "part": 7}


def test_a_route_that_names_no_key_needs_the_admin_key(call):
    statuses = [call("GET", "/v2/untagged", key).status_code for key in ("none", "read", "write", "admin")]
    assert statuses == [401, 403, 403, 200]


def test_a_wrong_method_is_told_the_right_ones_only_with_a_key(call):
    assert call("PUT", "/v2/things/a").headers["allow"] == "GET, HEAD"
    assert call("PUT", "/v2/things/a", "none").status_code == 401


@pytest.mark.parametrize("name", ERRORS)
def test_every_error_is_a_problem_document_and_only_a_bug_is_logged(call, caplog, name):
    assert problem(call("GET", f"/v2/fail/{name}")) == ERRORS[name][1:]
    assert ("a secret" in caplog.text) == (name == "bug")


@pytest.mark.parametrize(
    ("path", "detail"),
    [
        ("a?kk=1", "kk: Unknown parameter."),
        ("a/parts/1?k=1", "k: Unknown parameter."),
        ("a?k=1&k=2", "k: Give it only once."),
        ("a?k=x", "k: Input should be a valid integer"),
        ("a/parts/x", "part: Input should be a valid integer"),
        ("a?tag=%FF", "The query string must be UTF-8"),
    ],
)
def test_wrong_parameters_are_named(call, path, detail):
    status, found = problem(call("GET", f"/v2/things/{path}"))
    assert (status, found[: len(detail)]) == (422, detail)


def test_a_body_is_strict_json_whatever_it_is_called(call):
    assert call("POST", "/v2/flag", body=FLAG, content_type="text/plain").json() == {"flag": True}
    assert problem(call("POST", "/v2/flag", body=b'{"flag": "no"}')) == (422, "flag: Input should be a valid boolean.")
    assert "Invalid JSON" in problem(call("POST", "/v2/flag"))[1]


def test_gzip_is_read_within_the_limit_and_other_encodings_are_refused_by_name(call):
    def post(body, encoding="gzip"):
        return call("POST", "/v2/flag", body=body, content_encoding=encoding)

    assert post(gzip.compress(FLAG), "GZIP").json() == {"flag": True}
    assert post(gzip.compress(FLAG.ljust(8_000_001), compresslevel=1)).status_code == 413
    for broken in (FLAG, gzip.compress(FLAG)[:-4], gzip.compress(FLAG) + b"more"):
        status, detail = problem(post(broken))
        assert (status, "gzip" in detail) == (400, True)
    status, detail = problem(post(FLAG, "br"))
    assert (status, "'br'" in detail) == (415, True)


def test_fastapis_own_features_work_on_ordinary_routes():
    api = API()

    async def doubled(number: Annotated[list[int] | None, Query()] = None) -> int:
        return 2 * sum(number)

    @api.get("/double", tags=[Role.READ])
    async def double(result: Annotated[int, Depends(doubled)]) -> int:
        return result

    @api.middleware("http")
    async def mark(request, call_next):
        response = await call_next(request)
        response.headers["marked"] = "yes"
        return response

    response = caller(api)("GET", "/double?number=3&number=1", "read")
    assert (response.json(), response.headers["marked"]) == (8, "yes")
    operation = api.openapi()["paths"]["/double"]["get"]
    assert (operation["operationId"], operation["tags"], operation["security"]) == (
        "double",
        ["read key"],
        [{"key": []}],
    )


def test_a_fast_route_cant_be_given_a_dependency_that_would_never_run():
    api = API()
    api.include_router(example_router(FastRoute), dependencies=[Depends(lambda: None)])
    with pytest.raises(TypeError, match="fast route"):
        caller(api)


@given(st.lists(st.text(',[{"\\a'), min_size=2))
def test_only_values_count_towards_the_limit_never_the_characters_of_a_text(texts):
    body = json.dumps(texts).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parsing, "MAX_BODY_VALUES", len(texts))
        parsing.check_value_count(body)
        patch.setattr(parsing, "MAX_BODY_VALUES", len(texts) - 1)
        with pytest.raises(HTTPError, match="values"):
            parsing.check_value_count(body)
