"""/recommend, /next-item and /events, as a caller sees them."""

import time
from urllib.parse import quote

import psutil
import pytest

import shop
from harness import eventually, serving

IDS = ["007", "7", "a/b", "a/", "é", "9007199254740993", "a b", "50%", "x,y", "?#&"]


def aisles(item_ids):
    return {item_id.split("-")[0] for item_id in item_ids} - {"hit"}


def test_a_reply_says_where_it_came_from(shared_client):
    reply = shared_client.ok(
        "GET", "/recommend/coffee3", k=3, model="lightgcn", fields="aisle,price", exclude=shop.HITS
    )
    assert reply.keys() == {"items", "model", "release", "request_id", "degraded"}
    assert (reply["model"], reply["degraded"]) == ("lightgcn", False)
    assert reply["release"] == shared_client.ok("GET", "/ready")["release"]
    assert [entry["score"] for entry in reply["items"]] == sorted((e["score"] for e in reply["items"]), reverse=True)
    for entry in reply["items"]:
        assert entry["source"] == "lightgcn"
        assert entry["attributes"] == {"aisle": "coffee", "price": int(entry["item_id"].split("-")[1]) + 0.5}


def test_groups_that_share_hits_get_their_own_lists(shared_client):
    for aisle in shop.AISLES:
        assert aisles(shared_client.items(f"/recommend/{aisle}5", k=8)) == {aisle}


def test_a_stranger_gets_bestsellers_until_their_first_events(client):
    reply = client.ok("GET", "/recommend/stranger", k=5)
    assert {(entry["item_id"], entry["source"]) for entry in reply["items"]} == {(hit, "popular") for hit in shop.HITS}
    history = ["camping-1", "camping-2", "unheard of"]
    client.record(*({who: "stranger", "item_id": item} for who in ("user_id", "session_id") for item in history))
    assert aisles(client.items("/recommend/stranger", k=5)) == {"camping"}
    assert aisles(client.items("/recommend", session_id="stranger", k=5)) == {"camping"}
    assert client.items("/next-item", session_id="stranger", k=1) == ["camping-3"]


def test_next_item_takes_a_user_or_items_by_get_or_post(shared_client):
    assert shared_client.items("/next-item", user_id="music9", k=1) == [shop.next_step("music", 9)]
    given = {"item_id": ["garden-7", "unheard of", "garden-8"], "k": 3}
    by_post = [entry["item_id"] for entry in shared_client.ok("POST", "/next-item", given)["items"]]
    assert by_post == shared_client.items("/next-item", **given)
    assert by_post[0] == "garden-9"


def test_a_session_adds_the_current_visit(shared_client):
    shared_client.record(*({"session_id": "visit", "item_id": item} for item in shop.walk("music", 0, 3)))
    assert shared_client.items("/next-item", user_id="coffee3", session_id="visit", k=1) == ["music-3"]


def test_a_late_event_takes_its_place_in_time(shared_client):
    times = {"music-5": "2024-05-01T12:00:00+02:00", "music-4": 1714557599_000, "music-3": 1714557598}
    shared_client.record(*({"user_id": "late", "item_id": item, "timestamp": when} for item, when in times.items()))
    assert [event["timestamp"] for event in shared_client.ok("GET", "/users/late")["events"]] == [
        1714557598,
        1714557599,
        1714557600,
    ]
    assert shared_client.items("/next-item", user_id="late", k=1) == ["music-6"]


def test_everything_bought_stays_hidden_after_trimming_and_the_sessions_end(data_dir, store_url):
    bought = [f"{aisle}-{number}" for aisle in shop.AISLES[:3] for number in range(shop.SHELF)]
    with serving(data_dir, "--store", store_url, "--session-life", "0.1s") as client:
        client.record(
            *({"user_id": "u", "session_id": "s", "item_id": item, "event_type": "purchase"} for item in bought)
        )
        for _ in range(4):
            client.record(*[{"user_id": "u", "item_id": "hit-0", "event_type": "view"}] * 1000)
        eventually(lambda: "coffee-0" in client.items("/recommend", session_id="s", k=500))
        shown = client.items("/recommend/u", k=500)
    assert len(shown) == 205 - 151
    assert not set(shown) & set(bought)


def test_a_write_to_one_worker_is_read_at_once_from_another(data_dir, store_url):
    with serving(data_dir, "--store", store_url) as one, serving(data_dir, "--store", store_url) as other:
        for number in range(1000):
            writer, reader = (one, other) if number % 2 else (other, one)
            event = {"user_id": f"new{number // 4}", "item_id": shop.HITS[number % 4], "event_id": f"e{number}"}
            assert writer.record(event)["accepted"] == 1
            shown = reader.items(f"/recommend/new{number // 4}", model="popular", k=5)
            assert event["item_id"] not in shown
        assert reader.record(event) == {"accepted": 0, "duplicates": 1, "unknown_event_types": []}
        assert len(writer.ok("GET", "/users/new249")["events"]) == 4


def test_a_live_event_that_is_also_in_the_file_counts_once(tmp_path):
    rows = [
        {"user_id": "u", "item_id": f"i{n}", "timestamp": shop.START + n, "event_id": f"e{n}" * (n > 1)}
        for n in range(4)
    ]
    with serving(shop.trained(tmp_path, rows, models=["popular"])) as client:
        client.record(
            {"user_id": "u", "item_id": "i0", "timestamp": shop.START},
            {"user_id": "u", "item_id": "i3", "event_id": "e3"},
        )
        client.record({"user_id": "u", "item_id": "i1", "timestamp": shop.START})
        events = client.ok("GET", "/users/u")["events"]
    assert [event["item_id"] for event in events if event["origin"] == "store"] == ["i1"]


def test_an_impression_is_no_sign_of_interest_and_an_unknown_type_is_reported(shared_client):
    shared_client.record({"user_id": "shown", "item_id": "hit-0", "event_type": "impression"})
    assert shared_client.ok("GET", "/recommend/shown")["items"] == shared_client.ok("GET", "/recommend/nobody")["items"]
    assert shared_client.record({"user_id": "x", "item_id": "hit-0", "event_type": "Sniff"})["unknown_event_types"] == [
        "sniff"
    ]


@pytest.mark.parametrize("model", ["lightgcn", "edgrec", "acf", "neighbours", "spectral", "autoencoder"])
@pytest.mark.parametrize(("bought", "viewed"), [("garden", "music"), ("music", "garden")])
def test_a_purchase_outweighs_a_view(shared_client, model, bought, viewed):
    assert aisles(after_a_purchase_and_a_view(shared_client, model, bought, viewed, k=2)) == {bought}


@pytest.mark.parametrize(("bought", "viewed"), [("garden", "music"), ("music", "garden")])
def test_a_purchase_leads_the_blend(shared_client, bought, viewed):
    """`auto` may draw on SASRec, which follows the last event, so the view can earn a place."""
    items = after_a_purchase_and_a_view(shared_client, "auto", bought, viewed, k=5)
    from_the_purchase = [item.startswith(bought) for item in items]
    assert from_the_purchase[0]
    assert sum(from_the_purchase) >= 3


def after_a_purchase_and_a_view(client, model, bought, viewed, k):
    client.record(
        {"user_id": model + bought, "item_id": f"{bought}-9", "event_type": "purchase"},
        {"user_id": model + bought, "item_id": f"{viewed}-9", "event_type": "view"},
    )
    return client.items(f"/recommend/{model}{bought}", model=model, k=k, exclude=shop.HITS)


@pytest.mark.parametrize("models", [["popular"], ["lightgcn"]])
def test_a_small_catalogue_with_odd_ids_is_served_whole(tmp_path, store_url, models):
    item_ids = [*IDS, *(f"plain{number}" for number in range(10))]
    rows = [
        {"user_id": user, "item_id": item_ids[(n + step) % 20]} for n, user in enumerate(item_ids) for step in range(3)
    ]
    with serving(shop.trained(tmp_path, rows, models=models), "--store", store_url) as client:
        for k in (17, 18, 500):
            assert sorted(client.items("/recommend/stranger", k=k, exclude=item_ids[:3])) == sorted(item_ids[3:])
        for number, text in enumerate(IDS):
            unseen = set(item_ids) - set(item_ids[number : number + 3])
            assert set(client.items(f"/recommend/{quote(text, safe='')}", k=500)) == unseen
            assert client.ok("GET", f"/items/{quote(text, safe='')}")["item_id"] == text
            client.record({"session_id": text, "item_id": text})
            assert set(client.items("/recommend", session_id=text, k=500)) == set(item_ids) - {text}


def test_a_catalogue_without_events_serves_and_collects(tmp_path):
    with serving(shop.trained(tmp_path, items=shop.items()[:10] + shop.items()[60:70])) as client:
        assert {entry["source"] for entry in client.ok("GET", "/recommend/u")["items"]} == {"popular"}
        client.record({"user_id": "u", "item_id": "coffee-11"})
        entries = client.ok("GET", "/recommend/u", k=3)["items"]
    assert {(entry["item_id"].split("-")[0], entry["source"]) for entry in entries} == {("coffee", "content")}


def test_trending_follows_live_events_but_no_single_person(client):
    client.record(*[{"user_id": "bot", "item_id": "music-1"}] * 1000)
    assert set(client.items("/trending", k=5)) == set(shop.HITS)
    client.record(*({"session_id": f"s{n}", "item_id": "garden-2", "timestamp": time.time() - 60} for n in range(300)))
    assert client.items("/trending", k=1) == ["garden-2"]
    assert client.items("/trending", k=1, session_id="s0") != ["garden-2"]


def test_a_worker_loads_no_torch(shared_client):
    libraries = [region.path for region in psutil.Process(shared_client.process.pid).memory_maps()]
    assert any("onnxruntime" in path for path in libraries)
    assert not any("/torch/" in path for path in libraries)
