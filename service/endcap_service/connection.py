"""One HTTP/1.1 connection, as the protocol that uvicorn serves with. llhttp does the parsing, as in uvicorn's own.

That one spends a task, a timer and two writes on each request, which together cost more than ranking a list. Here a
connection has one task and one timer, and a reply is one write. Every reply must state its length.
"""

import asyncio
import logging
from collections import deque
from dataclasses import dataclass
from http import HTTPStatus
from itertools import chain
from typing import Any, cast
from urllib.parse import unquote

import httptools
from starlette.types import Message, Scope
from uvicorn import Config
from uvicorn.server import ServerState

log = logging.getLogger("endcap")

MAX_HEAD = 200_000  # bytes of a request's URL and header fields
READ_AHEAD = 65_536  # bytes of a body that the application hasn't asked for yet
SLOWEST = 12  # ticks of the idle timer, of 5 s each, for a client to send a request or to take a reply
ASGI = {"version": "3.0", "spec_version": "2.4"}
STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}".encode() for status in HTTPStatus}
CLOSE = b"connection: close"
NOT_HTTP = b"Invalid HTTP request received."


@dataclass(slots=True)
class Request:
    scope: Scope
    keep_alive: bool
    awaits_continue: bool
    body: bytearray  # what has come and wasn't yet received
    complete: bool = False
    received: bool = False


class Connection(asyncio.Protocol):
    def __init__(self, config: Config, server_state: ServerState, **_: Any) -> None:
        self._app, self._patience, self._server = config.loaded_app, config.timeout_keep_alive, server_state
        self._loop = asyncio.get_running_loop()
        self._requests: deque[Request] = deque()  # the first is being answered, and the last may still be arriving
        self._news: asyncio.Future[None] | None = None
        self._begin_parsing()
        self._head, self._head_size = b"", 0  # of the reply, until its body comes; of the request that is arriving
        self._active = self._reading = self._writable = True
        self._waited = 0  # ticks spent waiting for the client since the last reply

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = self._loop.call_later(self._patience, self._tick)
        self._server.connections.add(self)  # type: ignore[arg-type]
        self._server.tasks.add(task := self._loop.create_task(self._serve()))
        task.add_done_callback(self._server.tasks.discard)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        self._timer.cancel()
        del self._parser  # which holds this object
        self._wake()

    def shutdown(self) -> None:
        """uvicorn is stopping. A request that has begun is still answered."""
        if self._requests:
            self._requests[0].keep_alive = False
        else:
            self._transport.close()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._wake()

    def data_received(self, data: bytes) -> None:
        self._active = True
        self._head_size += len(data)
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError:
            self._head_size = MAX_HEAD + 1
        if self._head_size > MAX_HEAD:
            self._refuse()
        elif self._requests:
            if len(self._requests) > 1 or len(self._requests[0].body) > READ_AHEAD:
                self._reading = False
                self._transport.pause_reading()
            self._wake()

    def _refuse(self) -> None:
        """Whole requests that came earlier are answered instead: a 400 would be taken for their reply."""
        if whole := [request for request in self._requests if request.complete]:
            whole[-1].keep_alive = False
            self._transport.pause_reading()
            self._wake()
        else:
            fields = STATUS_LINES[400], b"content-type: text/plain", b"content-length: %d" % len(NOT_HTTP), CLOSE
            self._transport.write(b"\r\n".join((*fields, b"", NOT_HTTP)))
            self._transport.close()

    def _begin_parsing(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)  # which is dropped, rather than refused
        self._url = b""
        self._fields: list[tuple[bytes, bytes]] = []

    def _parse(self, data: bytes) -> bytes:
        """Return what is left to parse."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            # Java's client offers HTTP/2 with each request, and llhttp then skips the body. Read it without the offer.
            line = b"%s %s HTTP/%s" % (self._parser.get_method(), self._url, self._parser.get_http_version().encode())
            fields = [b": ".join(field) for field in self._fields if field[0] != b"upgrade"]
            if len(fields) == len(self._fields):  # a CONNECT
                raise httptools.HttpParserError from offer
            self._begin_parsing()
            return b"\r\n".join((line, *fields, b"", data[offer.args[0] :]))
        return b""

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        parser, fields, url = self._parser, self._fields, httptools.parse_url(self._url)
        if self._head_size > MAX_HEAD and len(self._url) + sum(map(len, chain(*fields))) > MAX_HEAD:
            raise httptools.HttpParserError
        if parser.should_upgrade():
            return
        path, version = url.path.decode("ascii"), parser.get_http_version()
        scope = {
            "type": "http",
            "asgi": ASGI,
            "http_version": version,
            "method": parser.get_method().decode(),
            "path": unquote(path, errors="surrogateescape") if "%" in path else path,  # which no id may hold
            "query_string": url.query or b"",
            "headers": fields,
        }
        keep_alive = version == "1.1" and parser.should_keep_alive()
        self._requests.append(Request(scope, keep_alive, (b"expect", b"100-continue") in fields, bytearray()))
        self._fields, self._head_size = [], 0

    def on_body(self, part: bytes) -> None:
        self._head_size = 0
        if self._requests:  # otherwise it has been refused already
            self._requests[-1].body += part

    def on_message_complete(self) -> None:
        if not self._parser.should_upgrade():
            self._url, self._fields = b"", []  # a chunked body's trailer is no part of the next request
            if self._requests:
                self._requests[-1].complete = True

    async def _serve(self) -> None:
        requests, transport = self._requests, self._transport
        try:
            while not transport.is_closing():
                if requests and self._writable:
                    await self._app(requests[0].scope, self._receive, self._send)
                    self._active, self._waited = True, 0
                    if not requests.popleft().keep_alive:
                        break
                    if requests:
                        await asyncio.sleep(0)  # a long pipeline mustn't keep the other connections waiting
                else:
                    await self._more()
        except Exception:
            log.exception("A reply failed")
        finally:
            transport.close()

    async def _receive(self) -> Message:
        request = self._requests[0]
        while request.received or not (request.body or request.complete):
            if self._transport.is_closing():
                return {"type": "http.disconnect"}
            if request.awaits_continue:
                request.awaits_continue = False
                self._transport.write(STATUS_LINES[100] + b"\r\n\r\n")
            await self._more()
        body, request.received, request.awaits_continue = bytes(request.body), request.complete, False
        request.body.clear()
        return {"type": "http.request", "body": body, "more_body": not request.complete}

    async def _send(self, message: Message) -> None:
        request = self._requests[0]
        if message["type"] == "http.response.start":
            lines = [
                STATUS_LINES[message["status"]],
                *map(b": ".join, self._server.default_headers + message["headers"]),
            ]
            # A client that wasn't told to continue may send its body or not, so nothing after it can be trusted.
            if request.awaits_continue or not request.keep_alive:
                request.keep_alive = False
                lines.append(CLOSE)
            self._head = b"\r\n".join(lines) + b"\r\n\r\n"
        elif not self._transport.is_closing():
            self._transport.write(self._head if request.scope["method"] == "HEAD" else self._head + message["body"])
            self._head = b""

    def _more(self) -> asyncio.Future[None]:
        """Done when more has been read, or the connection can be written to again, or is lost."""
        if not self._reading and self._writable:
            self._reading = True
            self._transport.resume_reading()
        self._news = self._loop.create_future()
        return self._news

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)

    def _tick(self) -> None:
        self._timer = self._loop.call_later(self._patience, self._tick)
        if self._transport.is_closing() or (self._news and not self._news.done()):
            self._waited += 1
        if self._waited > SLOWEST:
            self._transport.abort()  # closing would wait until the client has read everything
        elif not (self._active or self._requests):
            self._transport.close()
        self._active = False
