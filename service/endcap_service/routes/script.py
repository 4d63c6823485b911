"""The script that a shop's pages load."""

from pathlib import Path

from fastapi import APIRouter, Response

from endcap_service.access import Role

SCRIPT = (Path(__file__).parent.parent / "public" / "endcap.js").read_bytes()
HEADERS = {
    "cache-control": "public, max-age=3600",
    "cross-origin-resource-policy": "cross-origin",
    "x-content-type-options": "nosniff",
}


class JavaScriptResponse(Response):
    media_type = "text/javascript"


router = APIRouter(tags=[Role.OPEN])


@router.get("/endcap.js", response_class=JavaScriptResponse)
async def read_script() -> JavaScriptResponse:
    """The browser script: it keeps the session, sends events, and draws `<endcap-shelf>`."""
    return JavaScriptResponse(SCRIPT, headers=HEADERS)
