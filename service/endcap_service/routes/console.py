"""The console's static files. They hold no data, so they need no key."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse

from endcap_service.api import API

FOLDER = Path(__file__).parent.parent / "console"
FILES = {f"/console/{file.name}": file for file in FOLDER.iterdir()} | {"/": FOLDER / "index.html"}

NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"
# With Trusted Types required and none allowed, the browser refuses to parse any string as HTML.
PAGE = (
    f"{NOTHING}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
# A training report brings its own styles, which the page's policy would refuse.
REPORT_FRAME = f"{NOTHING}; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"


async def _send(request: Request) -> FileResponse:
    file = FILES[request.scope["path"]]
    headers = {
        "content-security-policy": REPORT_FRAME if file.name == "frame.html" else PAGE,
        "x-content-type-options": "nosniff",
        "cache-control": "no-cache",
    }
    return FileResponse(file, headers=headers)


def add_routes(api: API) -> None:
    for path in FILES:
        api.public.add(path)
        api.add_route(path, _send, include_in_schema=False)
