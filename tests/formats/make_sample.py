"""Save a small release and both stores in today's format. Run it once for each new format, and keep the old samples.

PYTHONPATH=tests python tests/formats/make_sample.py
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import redis

import shop
from endcap.manifest import FORMAT
from endcap.stores import SQLITE_FILE
from endcap_models.registry import MODELS
from harness import free_port, redis_server, serving

os.environ["ENDCAP_TEXT_MODEL"] = "none"  # an encoder is too large to keep

EXPERIMENT = "[experiments.shelf]\nonly = {}\n"
CALLS = [
    *(f"/recommend/coffee3?model={model}&k=3" for model in [*MODELS, "neighbours", "spectral", "content"]),
    "/next-item?user_id=ann&k=1",
    "/similar/music-5?k=3",
    "/recommend/coffee4?k=3",
]


def fill(client):
    client.record({"session_id": "s", "item_id": "music-1"})
    request_id = client.ok("GET", "/recommend/ann", experiment="shelf")["request_id"]
    client.record(
        {"session_id": "s", "user_id": "ann", "item_id": "music-2", "event_id": "e", "request_id": request_id}
    )
    client.change({"item_id": "hit-1", "available": False}, {"item_id": "new", "attributes": {"price": 3}})
    client.ok("DELETE", "/users/coffee4")
    client.ok("PUT", "/scenarios/cheap", {"filter": "price < 1", "k": 2})
    request_id = client.ok("GET", "/recommend/bob", scenario="cheap")["request_id"]
    client.record({"user_id": "bob", "item_id": "garden-2", "event_type": "click", "request_id": request_id})
    client.record({"user_id": "bob", "item_id": "garden-2", "order_id": "o", "quantity": 2, "price": 4.5})


def replies(client):
    results = f"/results?days=1&until={datetime.now(UTC).date()}"
    return {call: client.get(call).json() for call in ("/scenarios/cheap", "/search?q=coffee-4&k=2", results)}


# These keep the sample small.
SETTINGS = {name: {"embedding_size": 8} for name in MODELS}
SETTINGS |= {"neighbours": {"weights_per_item": 10}, "spectral": {"max_rank": 8}}
ITEMS = [
    {name: row.get(name) for name in ("item_id", "aisle", "brand")} | {"price": row["price"] // 25}
    for row in shop.items()
]


def write_sample(scratch, port):
    data_dir = shop.trained(Path(scratch, "home"), items=ITEMS, models=["popular"])
    (data_dir / "endcap.toml").write_text(EXPERIMENT)
    with serving(data_dir) as client:
        client.record({"user_id": "archived", "item_id": "garden-1"})
        client.change({"item_id": "hit-0", "available": False})
    shop.trained(data_dir, shop.events(), ITEMS, settings=SETTINGS)
    shutil.rmtree(min((data_dir / "releases").iterdir()))
    for store in ("", f"redis://127.0.0.1:{port}/0"):
        with serving(data_dir, "--store", store) as client:
            fill(client)
            (data_dir / "answers.json").write_text(json.dumps({call: client.items(call) for call in CALLS}))
            (data_dir / "replies.json").write_text(json.dumps(replies(client)))
            client.process.terminate()
            client.process.wait()
    # What would expire is kept, so that the sample stays whole.
    with closing(sqlite3.connect(data_dir / SQLITE_FILE)) as database, database:
        for table in ("ledgers", "sum_tables"):
            database.execute(f"UPDATE {table} SET expires = 1e12")
    with redis.Redis("127.0.0.1", port) as server:
        for key in server.scan_iter():
            server.persist(key)
        server.save()
    shutil.move(Path(scratch, "dump.rdb"), data_dir)
    for path in data_dir.glob("endcap-metrics-*"):
        shutil.rmtree(path)
    for path in data_dir.glob("*.csv"):
        path.unlink()
    shutil.make_archive(str(Path(__file__).with_name(f"format-{FORMAT}")), "xztar", data_dir)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, redis_server(port := free_port(), "--dir", scratch):
        write_sample(scratch, port)
