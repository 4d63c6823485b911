"""What any released version stored must open whole. `make_sample.py` says what is in the samples."""

import json
import tarfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import shop
from harness import free_port, redis_server, serving


@pytest.mark.parametrize("store", ["sqlite", "redis"])
@pytest.mark.parametrize("sample", sorted(Path(__file__).parent.glob("format-*.tar.xz")), ids=lambda path: path.name)
def test_a_stored_sample_opens_serves_and_retrains(sample, store, tmp_path, request):
    with tarfile.open(sample) as archive:
        archive.extractall(tmp_path, filter="data")
    with ExitStack() as stack:
        url = ""
        if store == "redis":
            request.getfixturevalue("needs_redis")
            stack.enter_context(redis_server(port := free_port(), "--dir", tmp_path))
            url = f"redis://127.0.0.1:{port}/0"
        client = stack.enter_context(serving(tmp_path, "--store", url))
        for path in tmp_path.glob("replies.json"):  # of what format 1 lacks
            for call, reply in json.loads(path.read_text()).items():
                got = client.get(call).json()
                assert {name: got[name] for name in reply} == reply
        answers = json.loads((tmp_path / "answers.json").read_text())
        assert {call: client.items(call) for call in answers} == answers
        assert client.ok("GET", "/recommend/coffee3")["model"] == "auto"
        assert client.ok("GET", "/explain", pivot="music-5")["groups"]
        assert client.ok("GET", "/experiments")["experiments"][0]["arms"][0]["clicked"] == 1
        for retrain in (False, True):
            if retrain:
                client.await_release(shop.retrained(tmp_path, url))
            histories = {
                user: [e["item_id"] for e in client.ok("GET", f"/users/{user}")["events"]]
                for user in ("ann", "archived", "coffee4")
            }
            assert histories == {"ann": ["music-1", "music-2"], "archived": ["garden-1"], "coffee4": []}
            assert [client.ok("GET", f"/items/hit-{n}")["available"] for n in range(3)] == [False, False, True]
            assert client.ok("GET", "/items/new")["attributes"] == {"price": 3}
        assert client.record({"user_id": "ann", "item_id": "music-2", "event_id": "e"})["duplicates"] == 1
