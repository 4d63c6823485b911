"""Keys, other sites' pages, and limits."""

import gzip
import json
import resource
import socket

import psutil
import pytest

from harness import endcap, serving

KEYS = {"ENDCAP_READ_KEY": "r-secret", "ENDCAP_WRITE_KEY": "w-secret", "ENDCAP_ADMIN_KEY": "a-secret"}
PUBLIC = {"/health", "/ready", "/endcap.js"}


def operations(client):
    document = client.ok("GET", "/openapi.json")
    return [(method.upper(), path) for path, methods in document["paths"].items() for method in methods]


def status(client, method, path, key=None):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    return client.request(method, path.replace("{", "").replace("}", ""), headers=headers).status_code


def test_with_only_a_read_key_nothing_else_is_open(data_dir, store_url, tmp_path):
    with (
        (tmp_path / "log").open("w") as log,
        serving(data_dir, "--store", store_url, stderr=log, ENDCAP_READ_KEY="r-secret") as client,
    ):
        every = [*operations(client), ("GET", "/no/such/route")]
        assert {path for method, path in every if status(client, method, path) != 401} == PUBLIC
        assert {path for method, path in every if status(client, method, path, "w-secret") != 401} == PUBLIC
        closed = {(method, path) for method, path in every if status(client, method, path, "r-secret") == 403}
        assert closed >= {
            ("POST", "/events"),
            ("PATCH", "/items"),
            ("GET", "/users/{user_id}"),
            ("DELETE", "/users/{user_id}"),
        }
        assert all(method in ("GET", "POST") and path != "/events" for method, path in set(every) - closed)
        assert status(client, "GET", "/recommend/u", "r-secret") == status(client, "GET", "/docs") == 200
        assert client.get("/recommend/u?key=r-secret").headers["www-authenticate"] == "Bearer"
    assert "secret" not in (tmp_path / "log").read_text()


def first_line(client, head):
    """The answer to a request whose body is never sent."""
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as connection:
        connection.sendall(head.replace("\n", "\r\n").encode())
        return connection.recv(100).decode().splitlines()[0]


def test_each_key_includes_the_one_before_and_is_checked_before_the_body(data_dir):
    with serving(data_dir, **KEYS) as client:
        calls = [("GET", "/recommend/u"), ("POST", "/events"), ("GET", "/users/u")]
        assert [[status(client, *call, key) for call in calls] for key in KEYS.values()] == [
            [200, 403, 403],
            [200, 422, 403],
            [200, 422, 200],
        ]
        assert "401" in first_line(client, "POST /events HTTP/1.1\nhost: a\ncontent-length: 99\n\n")


def test_without_keys_other_sites_are_turned_away(shared_client):
    for headers in (
        {"host": "shop.example"},
        {"host": "127.0.0.1.example"},
        {"origin": "https://shop.example"},
        {"origin": "null"},
    ):
        response = shared_client.get("/recommend/u", headers=headers)
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    assert shared_client.get("/recommend/u", headers={"origin": str(shared_client.base_url)}).status_code == 200


def test_cors_lets_in_the_configured_site_alone(data_dir):
    with serving(data_dir, "--cors-origin", "https://shop.example", **KEYS) as client:
        asking = {
            "access-control-request-method": "POST",
            "access-control-request-headers": "authorization,content-type",
        }
        allowed = [
            client.options("/events", headers={"origin": origin, **asking}).headers.get("access-control-allow-origin")
            for origin in ("https://shop.example", "https://other.example")
        ]
    assert allowed == ["https://shop.example", None]


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [(["--host", "0.0.0.0"], {}, "--listen-without-keys"), ([], {"ENDCAP_ADMIN_KEY": ""}, "set but empty")],
)
def test_the_service_never_starts_open_by_accident(tmp_path, arguments, variables, message):
    done = endcap("serve", "--dir", tmp_path, *arguments, check=False, **variables)
    assert done.returncode == 1
    assert message in done.stderr


def test_input_past_a_limit_is_refused_under_a_memory_cap(data_dir):
    event = {"user_id": "u", "item_id": "i"}
    refusals = [
        (422, "256", "GET", "/recommend/" + "u" * 257, None),
        (422, "256", "POST", "/events", {"events": [event | {"item_id": "i" * 7_000_000}]}),
        (422, "1000", "POST", "/events", {"events": [event] * 1001}),
        (413, "1000", "POST", "/events", {"events": [event] * 200_000}),
        (422, "1000", "PATCH", "/items", {"items": [{"item_id": "i", "available": True}] * 1001}),
        (422, "5000", "POST", "/rank", {"item_ids": ["i"] * 5001}),
        (422, "4000", "POST", "/rank", {"item_ids": [], "filter": "(" * 7_000_000}),
        (422, "20 levels", "POST", "/rank", {"item_ids": [], "filter": "NOT " * 21 + "price = 1"}),
        (422, "3,000", "GET", "/recommend/u?" + "k&" * 30_000, None),
        (422, "events.0", "POST", "/events", {"events": [{}] * 149_000}),
        (413, "300,000", "POST", "/events", {"events": [[[]]] * 1_500_000}),
        (422, "mistakes", "POST", "/events", {f"{number:x}": 0 for number in range(299_000)}),
        (422, "mistakes", "PATCH", "/items", {f"{number:x}": 0 for number in range(299_000)}),
        (413, "300,000", "PATCH", "/items", {"items": [["\\", '"']] * 400_000}),
        (413, "8 MB", "POST", "/events", {"events": [event] * 300_000}),
    ]
    with serving(data_dir) as client:
        worker = psutil.Process(client.process.pid)
        client.record(event)
        cap = worker.memory_info().data + 300 * 2**20
        worker.rlimit(resource.RLIMIT_DATA, (cap, cap))
        for code, limit, method, path, body in refusals:
            response = client.request(method, path, content=body and json.dumps(body, separators=(",", ":")))
            assert (response.status_code, limit in response.json()["detail"]) == (code, True), response.text
        assert client.post("/events", content=b"[" * 200_000).status_code == 422
        assert client.post("/events", content=(b" " * 100_000 for _ in range(81))).status_code == 413
        bomb = gzip.compress(bytes(50_000_000), compresslevel=1)
        assert client.post("/events", content=bomb, headers={"content-encoding": "gzip"}).status_code == 413
        listing = {"title": 'a, [b], {c}, "d", \\' * 100}
        assert client.change(*({"item_id": f"new-{n}", "attributes": listing} for n in range(600)))["added"] == 600
        assert "413" in first_line(client, "POST /events HTTP/1.1\nhost: localhost\ncontent-length: 9999999999\n\n")
        assert len(client.ok("GET", "/users/u")["events"]) == 1
