"""One request and its reply, as ASGI messages."""

import asyncio

from starlette.types import Message, Receive, Scope, Send

from endcap_service.logs import new_request_id
from endcap_service.parsing import MAX_BODY_BYTES, check_body_size, check_value_count, decompress
from endcap_service.problems import HTTPError


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.has_unread_body = self.headers.get(b"content-length", b"0") != b"0" or b"transfer-encoding" in self.headers
        self.body = b""
        self.max_body_bytes = MAX_BODY_BYTES
        self.status = 0  # until the reply starts
        self.request_id: str | None = None
        self._receive = receive
        self._send = send
        self._is_replayed = False

    @property
    def address(self) -> str:
        """The caller's, or the one that a trusted proxy forwarded."""
        client = self.scope.get("client")
        return client[0] if client else ""

    async def read_body(self) -> None:
        """Set `body`, unpacked. One past a limit is refused as early as that is known."""
        check_body_size(int(self.headers.get(b"content-length", 0)), self.max_body_bytes)
        parts = []
        size = 0
        while self.has_unread_body:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise HTTPError(400, "The body broke off.")
            self.has_unread_body = message["more_body"]
            parts.append(message["body"])
            size += len(message["body"])
            check_body_size(size, self.max_body_bytes)
        self.body = b"".join(parts)
        if b"content-encoding" in self.headers:
            self.body = decompress(self.body, self.headers[b"content-encoding"], self.max_body_bytes)
        check_value_count(self.body)

    async def replay_body(self) -> Message:
        """The `receive` of an application that comes after `read_body`."""
        if not self._is_replayed:
            self._is_replayed = True
            return {"type": "http.request", "body": self.body, "more_body": False}
        if self.has_unread_body:
            await asyncio.Future()  # it only listens for a disconnect, and mustn't take what `discard_body` waits for
        return await self._receive()

    async def send(self, message: Message) -> None:
        """While the request has an unread body, the reply is left open for `discard_body` to end."""
        if message["type"] == "http.response.start":
            self.status = message["status"]
            self.request_id = self.request_id or new_request_id()
            message["headers"] = [*message["headers"], (b"x-request-id", self.request_id.encode())]
            if self.has_unread_body and b"expect" in self.headers:
                # The client may now send its body or not, so what follows can't be told from a new request.
                message["headers"].append((b"connection", b"close"))
        elif self.has_unread_body:
            message["more_body"] = True
        await self._send(message)

    async def discard_body(self) -> None:
        """Closing a socket with unread data resets it, and a client that is still sending would lose the reply."""
        while self.has_unread_body:
            message = await self._receive()
            self.has_unread_body = message.get("more_body", False)
        await self._send({"type": "http.response.body", "body": b""})
