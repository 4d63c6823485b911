"""HTTP/1.1 as it is on the wire."""

import asyncio
import json
import socket
from contextlib import contextmanager, suppress
from http.client import parse_headers
from urllib.parse import parse_qsl

import pytest
import uvloop
from hypothesis import given
from hypothesis import strategies as st
from uvicorn import Config
from uvicorn.server import ServerState

from endcap.errors import InputError
from endcap_service import connection_limits
from endcap_service.parsing import parse_query
from harness import eventually

BODY = json.dumps({"item_ids": ["hit-0", "hit-1"]}).encode()
LENGTH = f"content-length: {len(BODY)}"


def head(line, *fields, version="1.1"):
    return "\r\n".join((f"{line} HTTP/{version}", "host: localhost", *fields, "", "")).encode()


@contextmanager
def wire(client):
    with socket.create_connection(("127.0.0.1", client.base_url.port), 30) as plug, plug.makefile("rb") as replies:
        yield plug.sendall, replies


def reply(replies, has_body=True):
    status, fields = int(replies.readline().split()[1]), parse_headers(replies)
    return status, fields, replies.read(int(fields["content-length"])) if has_body else b""


def length_of_list(replies):
    status, _, body = reply(replies)
    assert status == 200, body
    return len(json.loads(body)["items"])


def test_pipelined_requests_are_answered_in_order_to_a_late_reader(shared_client):
    sizes = [1 + number % 50 for number in range(400)]
    with wire(shared_client) as (send, replies):
        send(b"".join(head(f"GET /trending?k={k}&fields=title,brand,tags,price") for k in sizes))
        send(head("POST /rank", LENGTH) + BODY)
        assert [length_of_list(replies) for _ in range(401)] == [*sizes, 2]


def test_a_request_may_come_byte_by_byte_and_in_chunks(shared_client):
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in BODY) + b"0\r\norigin: https://other.example\r\n\r\n"
    with wire(shared_client) as (send, replies):
        for byte in head("POST /rank", "Transfer-Encoding: chunked") + chunks + head("GET /trending?k=3"):
            send(bytes([byte]))
        assert (length_of_list(replies), length_of_list(replies)) == (2, 3)


def test_the_body_of_a_refused_request_is_never_taken_for_a_request(shared_client):
    inner = head("GET /trending?k=1")
    with wire(shared_client) as (send, replies):
        send(head("POST /nowhere", f"content-length: {len(inner)}"))
        assert reply(replies)[0] == 404
        send(inner + head("GET /trending?k=3"))
        assert length_of_list(replies) == 3


def test_a_public_route_answers_without_its_body_and_keeps_the_connection(shared_client):
    with wire(shared_client) as (send, replies):
        send(head("GET /?utm_source=mail", LENGTH))
        assert reply(replies)[0] == 200
        send(BODY + head("GET /docs", LENGTH) + BODY + head("GET /trending?k=3"))
        assert reply(replies)[0] == 200
        assert length_of_list(replies) == 3


def test_a_client_is_told_to_continue_only_if_its_body_is_wanted(shared_client):
    with wire(shared_client) as (send, replies):
        send(head("POST /rank", LENGTH, "Expect: 100-continue"))
        assert reply(replies, has_body=False)[0] == 100
        send(BODY)
        assert length_of_list(replies) == 2
        send(head("POST /nowhere", LENGTH, "Expect: 100-continue"))
        status, fields, _ = reply(replies)
        assert (status, fields["connection"]) == (404, "close")


@pytest.mark.parametrize(("path", "size", "status"), [("/nowhere", 6_000_000, 404), ("/events", 20_000_000, 413)])
def test_an_early_refusal_reaches_a_client_that_sends_everything_first(shared_client, path, size, status):
    with wire(shared_client) as (send, replies):
        send(head(f"POST {path}", f"content-length: {size}", "connection: close") + bytes(size))
        assert (reply(replies)[0], replies.read()) == (status, b"")


def test_an_offer_of_http2_is_passed_over(shared_client):
    offer = head("POST /rank", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AA", LENGTH)
    with wire(shared_client) as (send, replies):
        send(offer + BODY)
        assert length_of_list(replies) == 2
        send(offer)
        send(BODY)
        assert length_of_list(replies) == 2


@pytest.mark.parametrize("path", ["/health", "/ready", "/", "/docs", "/items/hit-0", "/similar/hit-0", "/nowhere"])
def test_head_is_get_without_the_body(shared_client, path):
    with wire(shared_client) as (send, replies):
        send(head(f"HEAD {path}") + head(f"GET {path}"))
        status, fields, _ = reply(replies, has_body=False)
        status_of_get, _, body = reply(replies)
    assert (status, int(fields["content-length"])) == (status_of_get, len(body))


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (head("GET /trending", "connection: close") + head("GET /trending"), 200),
        (head("GET /trending", version="1.0"), 200),
        (b"hello\r\n\r\n", 400),
        (head("GET /" + "a" * 70_000), 400),
        (head("POST /rank", LENGTH, "transfer-encoding: chunked"), 400),
        (b"GET / HTTP/1.1\r\nname: ".ljust(200_001, b"a"), 400),
        (head("GET /trending", "name: ".ljust(200_001, "a")), 400),
        (head("GET /trending", "name: ".ljust(9_000_000, "a")), 400),
    ],
    ids=["close", "old", "not-http", "long-url", "two-lengths", "endless-field", "long-field", "huge-field"],
)
def test_the_connection_is_closed_after_one_reply(shared_client, sent, status):
    with wire(shared_client) as (send, replies):
        send(sent)
        found, fields, _ = reply(replies)
        assert (found, fields["connection"], replies.read()) == (status, "close", b"")


def test_an_id_may_hold_a_line_break(shared_client):
    assert shared_client.ok("GET", "/users/coffee3%0A") == {"user_id": "coffee3\n", "events": []}
    assert len(shared_client.items("/recommend/a%0Ab")) == 10


def test_every_request_is_timed_and_every_error_counted(shared_client):
    names = "endcap_request_seconds_count", "endcap_errors_total"
    timed, errors = map(shared_client.metric, names)
    for k in (1, 2, 0):
        shared_client.get("/trending", params={"k": k})
        shared_client.get("/search", params={"k": k})
    assert list(map(shared_client.metric, names)) == [timed + 8, errors + 2]  # two of them are scrapes


@given(st.lists(st.sampled_from(["a", "b", "é", "=", "&", "+", "%", "%26", "%C3%A9", ";"])).map("".join))
def test_query_strings_are_read_as_the_standard_library_reads_them(text):
    pairs = parse_qsl(text, keep_blank_values=True)
    try:
        assert parse_query(text.encode(), ()) == dict(pairs)
    except InputError as error:
        if "UTF-8" in str(error):
            assert "\ufffd" in "".join(map("".join, pairs))
        else:
            assert len(dict(pairs)) < len(pairs)


def test_a_body_that_breaks_off_is_not_acted_on(shared_client):
    body = json.dumps({"events": [{"user_id": "cut-off", "item_id": "unheard-of"}]}).encode()
    before = shared_client.metric("endcap_errors_total")
    with wire(shared_client) as (send, replies):
        send(head("POST /events", f"content-length: {len(body) + 1}", "expect: 100-continue"))
        assert reply(replies, has_body=False)[0] == 100
        send(body)
    eventually(lambda: shared_client.metric("endcap_errors_total") > before)
    assert shared_client.ok("GET", "/users/cut-off")["events"] == []


def test_an_id_that_isnt_utf8_is_refused_rather_than_taken_for_another(shared_client):
    for method, path in [("DELETE", "/users/Jos%E9"), ("GET", "/recommend/%FF"), ("GET", "/items/%C3")]:
        assert "_id: " in shared_client.refusal(422, method, path)


CHUNKED = head("POST /", "transfer-encoding: chunked")


@pytest.mark.parametrize(
    ("first", "again"),
    [
        (b"", b""),
        (b"GET / HTTP/1.1\r\nname: ", b"a"),
        (head("POST /", LENGTH), b""),
        (CHUNKED, b"1\r\na\r\n"),
        (CHUNKED.replace(b"POST", b"PUT"), b"1\r\na\r\n"),
        (head("GET /") * 2, b""),
        (head("GET /", "connection: close"), b""),
    ],
    ids=["silent", "slow-head", "no-body", "slow-body", "endless-refused-body", "unread-replies", "unread-last-reply"],
)
def test_no_client_keeps_a_connection_waiting_for_good(monkeypatch, first, again):
    monkeypatch.setattr(connection_limits, "CLIENT_TIMEOUT", 0.1)

    async def app(scope, receive, send):
        while scope["method"] == "POST" and (await receive()).get("more_body"):
            pass
        body = bytes(30_000_000 * (scope["method"] == "GET"))  # more than the sockets hold
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]})
        await send({"type": "http.response.body", "body": body})

    async def main():
        config, state = Config(app, timeout_keep_alive=0.02, log_config=None, proxy_headers=False), ServerState()
        config.load()
        ours, theirs = socket.socketpair()
        await asyncio.get_running_loop().connect_accepted_socket(
            lambda: connection_limits.LimitedProtocol(config, server_state=state, app_state={}), theirs
        )
        with ours:
            ours.sendall(first)
            async with asyncio.timeout(30):
                while state.connections or state.tasks:
                    with suppress(OSError):
                        ours.sendall(again)
                    await asyncio.sleep(0.002)

    uvloop.run(main())
