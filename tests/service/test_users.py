"""Export and erasure."""

import shop
from harness import endcap, serving, write_csv


def sources(client, path, **query):
    return {entry["source"] for entry in client.ok("GET", path, **query)["items"]}


def test_export_has_the_release_and_the_store(client):
    client.record({"session_id": "s", "item_id": "music-1", "event_type": "view"})
    client.record({"session_id": "s", "user_id": "coffee3", "item_id": "music-2", "order_id": "o", "quantity": 2})
    *trained, viewed, bought = client.ok("GET", "/users/coffee3")["events"]
    rows = [row for row in shop.events() if row["user_id"] == "coffee3"]
    assert [(e["item_id"], e["timestamp"]) for e in trained] == [(row["item_id"], row["timestamp"]) for row in rows]
    assert (viewed["item_id"], viewed["origin"]) == ("music-1", "store")
    assert bought.items() >= {"event_type": "purchase", "order_id": "o", "quantity": 2, "session_id": "s"}.items()


def test_an_erased_user_stays_erased_through_a_rollback_and_a_retraining(client, data_dir, store_url):
    # The file knows the visit only as a guest's; that it was this user's is known from a live event.
    visit = [{"session_id": "s", "item_id": "only-theirs", "timestamp": shop.START}]
    files = [write_csv(data_dir / "old.csv", shop.events() + visit)]

    def is_erased(client):
        personal = sources(client, "/recommend/coffee3") | sources(client, "/recommend", session_id="s")
        return personal == {"popular"} and client.ok("GET", "/users/coffee3")["events"] == []

    first = client.ok("GET", "/ready")["release"]
    client.await_release(shop.retrained(data_dir, store_url, files, models=["lightgcn"]))
    late = {"user_id": "coffee3", "session_id": "s", "item_id": "music-2", "timestamp": shop.START + 1e6}
    client.record({"session_id": "s", "item_id": "music-1"}, late)
    assert not is_erased(client)
    client.ok("DELETE", "/users/coffee3")
    assert is_erased(client)
    client.record(late)
    assert is_erased(client)
    endcap("releases", "rollback", "--dir", data_dir)
    client.await_release(first)
    assert is_erased(client)
    newest = shop.retrained(data_dir, store_url, files, models=["lightgcn"])
    client.await_release(newest)
    assert is_erased(client)
    assert len(client.ok("GET", "/users/coffee4")["events"]) == 19
    assert client.ok("GET", "/recommend/u", model="popular", filter="item_id = 'only-theirs'")["items"][0]["score"] == 0
    assert not any(b"coffee3coffee30" in path.read_bytes() for path in (data_dir / "releases" / newest).rglob("*.npy"))

    endcap("releases", "use", first, "--dir", data_dir)
    for path in data_dir.glob("store.sqlite*"):
        path.unlink()
    with serving(data_dir) as with_an_empty_store:
        assert is_erased(with_an_empty_store)
        with_an_empty_store.record({"user_id": "coffee3", "item_id": "music-1"})
        assert all(item.startswith("music") for item in with_an_empty_store.items("/recommend/coffee3", k=3))


def test_two_users_of_one_session_get_nothing_of_each_others(client):
    visit = [(None, "music-1"), ("ann", "music-2"), (None, "garden-1"), ("bob", "garden-2"), (None, "garden-3")]
    client.record(*({"session_id": "s", "user_id": user, "item_id": item} for user, item in visit))
    for user, own in [("ann", ["music-1", "music-2", "garden-3"]), ("bob", ["garden-1", "garden-2", "garden-3"])]:
        assert [event["item_id"] for event in client.ok("GET", f"/users/{user}")["events"]] == own
        again = client.ok("GET", f"/recommend/{user}", session_id="s", model="repeat")["items"]
        assert {entry["item_id"] for entry in again if entry["source"] == "repeat"} == set(own)
