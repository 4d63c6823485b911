"""Downloads a file. It uses urllib, which unlike the other clients never logs a URL, whose query may hold a token."""

import base64
import mimetypes
import shutil
import ssl
import string
import time
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException, HTTPMessage, HTTPResponse
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit, urlunsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, Request, build_opener

from endcap.errors import InputError
from endcap_training.data.local_file import LocalFile
from endcap_training.inputs.copies import mark_saved
from endcap_training.inputs.urls import Url
from endcap_training.reading import files

TIMEOUT = 120  # seconds of silence; an export may be made on request
LOOPBACK = ("127.0.0.1", "::1", "localhost")
MAX_NAME_LENGTH = 60


class _Redirects(HTTPRedirectHandler):
    """Follows none that would give up encryption."""

    def __init__(self, url: Url) -> None:
        self.url = url
        self.followed = False

    def redirect_request(
        self, req: Request, fp: IO[bytes], code: int, msg: str, headers: HTTPMessage, newurl: str
    ) -> Request | None:
        if not (newurl.startswith("https://") or (req.type == "http" and _is_loopback(newurl))):
            fp.close()
            raise InputError(f"{self.url.name} redirects to an address that isn't https://, so it wasn't read.")
        self.followed = True
        return super().redirect_request(req, fp, code, msg, headers, newurl)


def download(url: Url, folder: Path) -> LocalFile:
    """The copy counts as saved at the reply's `Last-Modified` or, without one, when it was asked for."""
    asked_at = time.time()
    redirects = _Redirects(url)
    opener = build_opener(redirects, HTTPSHandler(context=ssl.create_default_context()))
    try:
        with opener.open(_request(url), timeout=TIMEOUT) as response:
            copy = folder / _file_name(url, response)
            with copy.open("wb") as file:
                shutil.copyfileobj(response, file)
    except HTTPError as error:
        error.close()
        raise InputError(_refusal(url, error.code, redirects.followed)) from None
    except URLError as error:
        raise InputError(f"{url.name} can't be read: {error.reason}") from None
    except (OSError, HTTPException, ValueError) as error:
        # Only the system's own words are shown: the others can quote the URL.
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise InputError(f"{url.name} can't be read: {cause}.") from None
    if response.length:
        raise InputError(f"{url.name} can't be read: the download ended {response.length:,} bytes early.")
    if response.headers.get_content_type() == "text/html" and _is_web_page(copy):
        raise InputError(f"{url.name} gave a web page, such as a sign-in form. Give the address of the file itself.")
    modified = parsedate_tz(response.headers.get("Last-Modified"))
    mark_saved(copy, min(mktime_tz(modified), asked_at) if modified else asked_at)
    return LocalFile(copy, url.name)


def _request(url: Url) -> Request:
    address = quote(urlunsplit((url.scheme, url.host, url.path, url.query, "")), safe=string.punctuation)
    if url.scheme == "http" and not _is_loopback(address):
        raise InputError(f"{url.name} would be read unencrypted. Use https://.")
    request = Request(address, headers={"User-Agent": "endcap"})
    if url.user or url.password:
        credentials = base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {credentials}")
    return request


def _is_loopback(address: str) -> bool:
    parts = urlsplit(address)
    return parts.scheme == "http" and parts.hostname in LOOPBACK


def _refusal(url: Url, status: int, was_redirected: bool) -> str:
    message = f"{url.name} can't be read: the server answered {status}."
    if status in (401, 403) and was_redirected and (url.user or url.password):
        return f"{message} It redirects, and a password follows no redirect. Give the final address."
    if status == 401:
        return f"{message} Give a user and a password that it takes: https://user:${{PASSWORD}}@host/file."
    return message


def _file_name(url: Url, response: HTTPResponse) -> str:
    """A name whose suffix gives the format. Its stem names the table in a query, so the user's own comes first."""
    given = (unquote(url.path), response.headers.get_filename() or "", unquote(urlsplit(response.url).path))
    names = [PurePosixPath(text).name[-MAX_NAME_LENGTH:] for text in given]
    name = next((name for name in names if files.is_data(Path(name))), None)
    if name is None:
        name = names[0].strip(".") or "download"
        if not Path(name).suffix:
            name += mimetypes.guess_extension(response.headers.get_content_type()) or ""
    if response.headers.get("Content-Encoding") == "gzip" and not name.endswith(".gz"):
        name += ".gz"
    return name


def _is_web_page(copy: Path) -> bool:
    """Scripts often send a CSV file as text/html."""
    with copy.open("rb") as file:
        return file.read(1000).lstrip().lower().startswith((b"<!doctype html", b"<html"))
