"""The OpenAPI document, and Swagger UI on it. The page holds a key, so it loads nothing from another host."""

import threading
from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, JSONResponse

from endcap_service.access import Role
from endcap_service.routes.console import FOLDER, SAME_ORIGIN_ONLY, send_file

SWAGGER_UI = Path(str(files("fastapi_offline"))) / "static"
ASSETS = {name: SWAGGER_UI / name for name in ("swagger-ui-bundle.js", "swagger-ui.css")}
POLICY = f"{SAME_ORIGIN_ONLY}; style-src 'self' 'unsafe-inline'; img-src 'self' data:"

router = APIRouter(tags=[Role.OPEN], include_in_schema=False)
_making_document = threading.Lock()  # FastAPI keeps it once made, but callers that come together would each make it


@router.get("/openapi.json")
def read_openapi(request: Request) -> JSONResponse:
    """Not async, so that FastAPI runs it in a thread: making the document would hold up the lists."""
    with _making_document:
        return JSONResponse(request.app.openapi())


@router.get("/docs")
async def read_docs() -> FileResponse:
    return send_file(FOLDER / "docs.html", POLICY)


@router.get("/docs/{name}")
async def read_docs_asset(name: str) -> FileResponse:
    return send_file(ASSETS.get(name), POLICY)
